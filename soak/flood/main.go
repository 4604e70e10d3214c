// Flood sends a test's listener a fixed number of unwanted packets over a fixed time: noise, damaged
// packets, packets for no connection, and connection requests that are never followed up.
// On TCP it makes a fixed number of unwanted connections.
package main

import (
	"crypto/rand"
	"flag"
	"log"
	mathrand "math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const (
	burst    = 100
	interval = 5 * time.Millisecond
)

var labNetwork = netip.MustParsePrefix("192.0.2.0/24")

func main() {
	var target netip.AddrPort
	flag.TextVar(&target, "target", target, "the listener's address and port")
	packets := flag.Int("packets", 0, "how many UDP packets to send")
	connections := flag.Int("connections", 0, "how many TCP connections to make instead")
	flag.Parse()
	if !labNetwork.Contains(target.Addr()) {
		log.Fatalf("%v is not a host of the lab", target)
	}
	if *connections > 0 {
		floodTCP(target, *connections)
		return
	}
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(target))
	if err != nil {
		log.Fatal(err)
	}
	form := wire.Direct
	if target.Port() == wire.Port {
		form = wire.RoCE
	}
	flow := wire.NewFlow(form, netip.MustParseAddrPort(socket.LocalAddr().String()), target, 1)
	kinds := []func(*wire.Flow) []byte{noise, damaged, stray, request}
	for i := range *packets {
		if _, err := socket.Write(kinds[i%len(kinds)](&flow)); err != nil {
			log.Fatal(err)
		}
		if i%burst == 0 {
			time.Sleep(interval)
		}
	}
}

func noise(*wire.Flow) []byte {
	b := make([]byte, mathrand.N(1400))
	_, _ = rand.Read(b) // never fails
	return b
}

func damaged(flow *wire.Flow) []byte {
	b := stray(flow)
	b[len(b)-1]++
	return b
}

func stray(flow *wire.Flow) []byte {
	return seal(flow, wire.Packet{Op: wire.SendOnly, DestQP: randomQP(), Payload: make([]byte, 64)})
}

func request(flow *wire.Flow) []byte {
	req := wire.Message{
		Kind: wire.REQ, TransactionID: mathrand.Uint64(), LocalID: mathrand.Uint32(), GUID: mathrand.Uint64(),
		QP: randomQP(), ServiceID: wire.ServiceID(verbena.DefaultPort), Src: flow.Src, Dst: flow.Dst.Addr(),
		MTU: 1024, ResponderResources: 1, InitiatorDepth: 1, Extension: wire.Extension{Version: 1, Window: 1 << 20},
	}
	return seal(flow, req.Packet())
}

func randomQP() uint32 { return 2 + mathrand.N[uint32](wire.MaxQP-2) }

var batch wire.Batch

func seal(flow *wire.Flow, p wire.Packet) []byte {
	batch.Reset()
	batch.AddCopy(flow, 0, &p)
	return slices.Concat(batch.Trains()[0].Parts...)
}
