//go:build linux

// Ceiling measures the most that any RDMA engine on sockets could do on this machine. Two spinning
// ends talk with framing and a CRC, but no protocol. It shares no code with the engine, whose faults
// would lower it too. It prints one JSON object.
//
// The ceiling of RoCEv2 on UDP is two threads on loopback, with a window and one placement copy
// per packet. It needs root for its socket buffers.
//
//	ceiling             bandwidth at RoCE MTU 4096
//	ceiling -mtu 64     the rate of small messages
//	ceiling -latency    half the round trip of 8 bytes
//
// The ceiling of iWARP on TCP is two processes, which must be given the same -size or -latency.
//
//	ceiling -listen 127.0.0.1:9000 -size 5000
//	ceiling -dial 127.0.0.1:9000 -size 5000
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

var (
	mtu      = flag.Int("mtu", 4096, "payload bytes in a UDP packet")
	listen   = flag.String("listen", "", "be the far end on TCP, at this IPv4 `address`")
	dial     = flag.String("dial", "", "measure on TCP, against the far end at this `address`")
	size     = flag.Int("size", 1<<20, "bytes in a message on TCP")
	latency  = flag.Bool("latency", false, "measure latency, not bandwidth")
	duration = flag.Duration("duration", time.Second, "how long to measure")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("ceiling: ")
	flag.Parse()
	if *mtu < 1 || *mtu > 4096 || *size < 1 || *size > 1<<30 || *duration <= 0 {
		log.Fatal("-mtu must be from 1 to 4096, -size from 1 to 2^30, and -duration positive")
	}

	runtime.LockOSThread()
	switch {
	case *listen != "" && *latency:
		echoFrames(acceptTCP(*listen))
	case *listen != "":
		absorbFrames(acceptTCP(*listen), *size)
	case *dial != "" && *latency:
		printLatency(tcpRoundTrip(dialTCP(*dial), *duration))
	case *dial != "":
		printRate(tcpMessageRate(dialTCP(*dial), *size, *duration), *size)
	case *latency:
		near, far := socketPair()
		printLatency(medianRoundTrip(near, far, *duration))
	default:
		near, far := socketPair()
		printRate(packetRate(near, far, *mtu, *duration), *mtu)
	}
}

func printLatency(roundTrip time.Duration) {
	printFigures(map[string]float64{"p50_us": float64(roundTrip) / 2 / 1e3})
}

func printRate(perSecond float64, bytesEach int) {
	printFigures(map[string]float64{"msg_per_s": perSecond, "gbps": perSecond * float64(bytesEach) * 8 / 1e9})
}

func printFigures(figures map[string]float64) {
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
