package udp

import (
	"net"
	"net/netip"
	"runtime"
	"testing"
	"time"
)

func TestWildcardLearnsTheDestinationAndRepliesFromIt(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		client, server := mustOpen(t, ip, cfg), mustOpen(t, Wildcard(ip), cfg)
		locals := []netip.Addr{ip}
		if ip.Is4() && runtime.GOOS == "linux" {
			locals = append(locals, netip.MustParseAddr("127.0.0.2"), ip) // not the route's choice
		}
		for _, local := range locals {
			dialed := netip.AddrPortFrom(local, server.Addr().Port())
			mustSend(t, client, datagram(dialed, pattern(20)))
			got := collect(t, server, 1)[0]
			if got.Src != client.Addr() || got.Dst != local {
				t.Fatalf("request from %v to %v, want from %v to %v", got.Src, got.Dst, client.Addr(), local)
			}
			// Every control message at once.
			count := min(3, server.Caps().MaxSegments)
			mustSend(t, server, Train{Parts: [][]byte{pattern(20 * count)}, Stride: 20, Src: local, Dst: got.Src, TOS: 0x68})
			if got := collect(t, client, count)[0]; got.Src != dialed || client.Caps().SeesTOS && got.TOS != 0x68 {
				t.Fatalf("reply from %v with TOS %#x, want %v with 0x68", got.Src, got.TOS, dialed)
			}
		}
	})
}

func TestReceiveTellsSendersApart(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		a, b, to := mustOpen(t, ip, cfg), mustOpen(t, ip, cfg), mustOpen(t, ip, cfg)
		if got := to.Receive(); len(got) != 0 {
			t.Fatalf("a new socket received %v", got)
		}
		for _, from := range []Socket{a, a, b, a} {
			wantDelivery(t, from, to, datagram(to.Addr(), pattern(30)))
		}
	})
}

func TestBurstAfterASpinArrives(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		from, to := mustOpen(t, ip, Config{}), mustOpen(t, ip, cfg)
		train := Train{Parts: [][]byte{pattern(250)}, Stride: 100, Dst: to.Addr()}
		if from.Caps().MaxSegments == 1 {
			train.Stride = 250
		}
		for spins := range 5 {
			for range spins {
				to.Receive()
			}
			wantDelivery(t, from, to, train, train, datagram(to.Addr(), pattern(8)))
		}
	})
}

func TestEmptyAndTruncatedDatagramsAreSkipped(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		s := mustOpen(t, ip, cfg)
		peer, err := net.DialUDP(network(ip), nil, net.UDPAddrFromAddrPort(s.Addr()))
		if err != nil {
			t.Fatal(err)
		}
		defer peer.Close()
		sizes := []int{0, 5}
		if runtime.GOOS == "linux" && (cfg.NoGRO || cfg.Portable) {
			sizes = []int{0, jumboSize + 1, 3 * jumboSize, 5}
		}
		for _, size := range sizes {
			if _, err := peer.Write(pattern(size)); err != nil {
				t.Fatal(err)
			}
		}
		if got := collect(t, s, 1); len(got) != 1 || len(got[0].Data) != 5 {
			t.Fatalf("got %d datagrams, the first of %d bytes; want one of 5", len(got), len(got[0].Data))
		}
	})
}

func TestBuffersAreRecycled(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		s := mustOpen(t, ip, cfg)
		for size := 1; size <= 3*readAheadPackets; size++ {
			wantDelivery(t, s, s, datagram(s.Addr(), pattern(size)))
		}
	})
}

func TestReceiveQueueCountsBytesAndOverflow(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux counts drops per socket")
	}
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		cfg.Buffer = 4096
		from, to := mustOpen(t, ip, Config{}), mustOpen(t, ip, cfg)
		if queued, drops := to.ReceiveQueue(); queued != 0 || drops != 0 {
			t.Fatalf("a new socket has %d bytes and %d drops", queued, drops)
		}
		for start := time.Now(); ; {
			if queued, drops := to.ReceiveQueue(); queued >= 1000 && drops > 0 {
				break
			}
			if time.Since(start) > patience {
				t.Fatal("no drop was counted")
			}
			mustSend(t, from, datagram(to.Addr(), pattern(1000)))
		}
		to.Close()
		if _, drops := to.ReceiveQueue(); drops == 0 {
			t.Error("Close lost the count")
		}
	})
}
