// Package output reads what Verbena, its peers and the ceiling print, into common units.
package output

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// The MB of UCX and perftest is 2^20 bytes.
const gigabitsPerMB = (1 << 20) * 8 / 1e9

// Figures are the outcome of one run. Those that a program does not give are zero.
type Figures struct {
	Gbps         float64 `json:"gbps"`      // payload, in 10^9 bits per second
	MsgPerSecond float64 `json:"msg_per_s"` // a ping-pong counts as two
	Micros       float64 `json:"p50_us"`    // the median latency, unless the parser says otherwise
	MiB          float64 `json:"mib"`       // how far resident memory grew
}

// A Path says how a Verbena run reached its server.
type Path struct {
	Provider  string `json:"provider"`
	Wire      string `json:"wire"`
	MTU       int    `json:"mtu"`
	Encrypted bool   `json:"encrypted"`
}

// Verbena reads "verbena bench --json", which must hold one result.
func Verbena(text string) (Figures, Path, error) {
	var document struct {
		Path
		Results []Figures `json:"results"`
	}
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		return Figures{}, Path{}, err
	}
	if len(document.Results) != 1 {
		return Figures{}, Path{}, fmt.Errorf("%d results, want one", len(document.Results))
	}
	return document.Results[0], document.Path, nil
}

// Ceiling reads the ceiling program's output.
func Ceiling(text string) (f Figures, err error) {
	err = json.Unmarshal([]byte(text), &f)
	return f, err
}

// Iperf reads "iperf3 --json". It takes the receiver's rate, as the sender's counts bytes that are
// still in its socket.
func Iperf(text string) (Figures, error) {
	var document struct {
		Error string `json:"error"`
		End   struct {
			Received *struct {
				BitsPerSecond float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		} `json:"end"`
	}
	switch err := json.Unmarshal([]byte(text), &document); {
	case err != nil:
		return Figures{}, err
	case document.Error != "": // it may still exit with status 0
		return Figures{}, errors.New(document.Error)
	case document.End.Received == nil:
		return Figures{}, errors.New("no sum_received")
	}
	return Figures{Gbps: document.End.Received.BitsPerSecond / 1e9}, nil
}

// UCX reads "ucx_perftest -f -v".
func UCX(text string) (Figures, error) {
	v, err := columns(strings.ReplaceAll(text, ",", " "), "50.0_percentile_lat", "overall_bw", "overall_mr")
	if err != nil {
		return Figures{}, err
	}
	return Figures{Micros: v[0], Gbps: v[1] * gigabitsPerMB, MsgPerSecond: v[2]}, nil
}

// Libfabric reads fi_pingpong, whose latency is half a round trip and a mean: it has no median.
func Libfabric(text string) (Figures, error) {
	v, err := columns(text, "usec/xfer")
	if err != nil {
		return Figures{}, err
	}
	return Figures{Micros: v[0], MsgPerSecond: 1e6 / v[0]}, nil
}

// PerftestBandwidth reads ib_write_bw without --report_gbits, which keeps only two digits of an
// emulated link's rate.
func PerftestBandwidth(text string) (Figures, error) {
	v, err := columns(strings.ReplaceAll(text, "BW ", "BW_"), "BW_average[MB/sec]")
	if err != nil {
		return Figures{}, err
	}
	return Figures{Gbps: v[0] * gigabitsPerMB}, nil
}

// PerftestLatency reads ib_send_lat with a count of iterations; with a duration it has no median.
func PerftestLatency(text string) (Figures, error) {
	v, err := columns(text, "t_typical[usec]")
	if err != nil {
		return Figures{}, err
	}
	return Figures{Micros: v[0]}, nil
}

// Gloo reads a rank of the lab's all-reduce. The rate counts each vector once, which is what
// each of two ranks sends.
func Gloo(text string) (Figures, error) {
	var count, bytes, seconds float64
	_, timing, _ := strings.Cut(text, "\n")
	if _, err := fmt.Sscanf(timing, "%f all-reduces of %f bytes in %f s", &count, &bytes, &seconds); err != nil {
		return Figures{}, err
	}
	return Figures{Gbps: count * bytes * 8 / 1e9 / seconds, MsgPerSecond: count / seconds}, nil
}
