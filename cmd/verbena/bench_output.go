package main

import (
	"fmt"
	"io"
	"strconv"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

// The widths are fixed, so that each row can be printed as soon as it is measured.
const (
	bandwidthRow = "%-6v %9v %10s %11s %12s"
	latencyRow   = "%-6v %9v %10s %11s %12s %11s %12s"
)

// A benchTable prints results under a heading for each mode.
type benchTable struct {
	w    io.Writer
	opts bench.Options
	mode bench.Mode // of the last row
}

func (t *benchTable) print(r bench.Result) {
	if r.Mode != t.mode {
		t.mode = r.Mode
		t.printHeading()
	}
	retransmits, verified := "-", "-"
	if r.Retransmits != nil {
		retransmits = strconv.FormatUint(*r.Retransmits, 10)
	}
	if r.Verified != nil {
		verified = map[bool]string{true: "yes", false: "FAILED"}[*r.Verified]
	}
	if r.Mode == bench.Bandwidth {
		t.printRow(verified, bandwidthRow, r.Op, size.Bytes(r.Size),
			figure(*r.Gbps), messageRate(*r.MsgPerSecond), retransmits)
		return
	}
	trip := "whole"
	if r.Op.HalvesLatency() {
		trip = "half"
	}
	t.printRow(verified, latencyRow, r.Op, size.Bytes(r.Size),
		figure(*r.P50), figure(*r.P99), figure(*r.P999), trip, retransmits)
}

func (t *benchTable) printHeading() {
	if t.mode == bench.Latency {
		fmt.Fprint(t.w, "\nlatency, by perftest's convention\n")
		t.printRow("verified", latencyRow, "op", "size", "p50 µs", "p99 µs", "p99.9 µs", "round trip", "retransmits")
		return
	}
	fmt.Fprint(t.w, "\nbandwidth")
	if t.opts.Conns > 1 {
		fmt.Fprintf(t.w, " of %d connections", t.opts.Conns)
	}
	if t.opts.Bidirectional {
		fmt.Fprint(t.w, ", both directions added")
	}
	fmt.Fprintln(t.w)
	t.printRow("verified", bandwidthRow, "op", "size", "Gb/s", "msg/s", "retransmits")
}

func (t *benchTable) printRow(verified, format string, cells ...any) {
	fmt.Fprintf(t.w, format, cells...)
	if t.opts.Verify {
		fmt.Fprintf(t.w, " %9s", verified)
	}
	fmt.Fprintln(t.w)
}

// figure gives two decimals, or as many as a small number needs for two digits.
func figure(x float64) string {
	decimals := 2
	for least := 0.1; x > 0 && x < least && decimals < 8; least /= 10 {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

func messageRate(perSecond float64) string {
	if perSecond < 100 {
		return figure(perSecond)
	}
	return strconv.FormatFloat(perSecond, 'f', 0, 64)
}

type benchDocument struct {
	Version   string           `json:"version"`
	Peer      string           `json:"peer"`
	Provider  verbena.Provider `json:"provider"`
	Device    string           `json:"device"`
	LinkLayer string           `json:"link_layer"`
	Wire      *verbena.Wire    `json:"wire"` // only the soft provider has one
	MTU       int              `json:"mtu"`
	Results   []bench.Result   `json:"results"`
}

func newBenchDocument(outcome bench.Outcome) benchDocument {
	info := outcome.Info
	document := benchDocument{
		Version: version(), Peer: info.RemoteAddr.String(), Provider: info.Provider, Device: info.Device,
		LinkLayer: info.LinkLayer, MTU: info.MTU, Results: outcome.Results,
	}
	if info.Wire != "" {
		document.Wire = &info.Wire
	}
	return document
}
