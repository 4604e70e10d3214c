//go:build linux

// Ceiling measures the most that any RoCEv2 engine on UDP sockets could do on this machine. Two
// spinning threads talk over loopback with framing, one CRC and one placement copy per packet, and
// a window, but no protocol. It shares no code with the engine, whose faults would lower it too.
//
//	ceiling             bandwidth at RoCE MTU 4096
//	ceiling -mtu 64     the rate of small messages
//	ceiling -latency    half the round trip of 8 bytes
//
// It prints one JSON object, and needs root for its socket buffers.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"runtime"
	"time"
)

const warmUpTime = 100 * time.Millisecond

func main() {
	log.SetFlags(0)
	log.SetPrefix("ceiling: ")
	mtu := flag.Int("mtu", 4096, "payload bytes in a packet")
	latency := flag.Bool("latency", false, "measure latency, not bandwidth")
	duration := flag.Duration("duration", time.Second, "how long to measure")
	flag.Parse()
	if *mtu < 1 || *mtu > 4096 || *duration <= 0 {
		log.Fatal("-mtu must be from 1 to 4096, and -duration positive")
	}

	runtime.LockOSThread()
	near, far := socketPair()
	figures := map[string]float64{}
	if *latency {
		figures["p50_us"] = float64(medianRoundTrip(near, far, *duration)) / 2 / 1e3
	} else {
		rate := packetRate(near, far, *mtu, *duration)
		figures["msg_per_s"], figures["gbps"] = rate, rate*float64(*mtu)*8/1e9
	}
	check("print", json.NewEncoder(os.Stdout).Encode(figures))
}

// onOwnThread runs the far end until the process exits.
func onOwnThread(loop func()) {
	go func() {
		runtime.LockOSThread()
		loop()
	}()
}

func check(doing string, err error) {
	if err != nil {
		log.Fatalf("%s: %v", doing, err)
	}
}
