package udp

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"
)

// refusingPort returns a port that refuses datagrams, yet that no other process
// can take meanwhile: a socket connected elsewhere holds it.
func refusingPort(t *testing.T, ip netip.Addr) netip.AddrPort {
	t.Helper()
	conn, err := net.DialUDP(network(ip), nil, net.UDPAddrFromAddrPort(mustOpen(t, ip, Config{}).Addr()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return localAddr(conn)
}

func TestKnockReportsTheObjection(t *testing.T) {
	eachFamily(t, func(t *testing.T, ip netip.Addr) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		dst := refusingPort(t, ip)
		for size, want := range map[int]error{0: ErrRefused, 1200: ErrRefused, 1<<16 - 1: ErrTooBig, 1 << 30: ErrTooBig} {
			if err := Knock(ctx, dst, size); !errors.Is(err, want) {
				t.Errorf("%d bytes: got %v, want %v", size, err, want)
			}
		}
		if err := Knock(ctx, dst, -1); err == nil || errors.Is(err, ErrRefused) {
			t.Errorf("negative size: got %v", err)
		}
	})
}

func TestKnockRepeatsUntilCancelled(t *testing.T) {
	eachFamily(t, func(t *testing.T, ip netip.Addr) {
		t.Parallel()
		listener := mustOpen(t, ip, Config{})
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- Knock(ctx, listener.Addr(), 100) }()
		for range 2 {
			got := collect(t, listener, 1)[0]
			if !bytes.Equal(got.Data, make([]byte, 100)) {
				t.Errorf("the knock is %x", got.Data)
			}
			mustSend(t, listener, datagram(got.Src, pattern(2000))) // a reply is no objection
		}
		cancel()
		select {
		case err := <-result:
			if !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the context's error", err)
			}
		case <-time.After(patience):
			t.Fatal("Knock outlived its context")
		}
	})
}

func TestRefusalDoesNotFailTheNextSend(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		s := mustOpen(t, ip, cfg)
		mustSend(t, s, datagram(refusingPort(t, ip), pattern(8)))
		wantDelivery(t, s, s, datagram(s.Addr(), pattern(8)))
	})
}
