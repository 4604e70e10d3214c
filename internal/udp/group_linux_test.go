package udp

import (
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"
)

func TestAGroupSpreadsSendersAndKeepsEachTogether(t *testing.T) {
	group, err := OpenGroup(netip.MustParseAddrPort("127.0.0.1:0"), Config{}, 2)
	if err != nil || len(group) != 2 {
		t.Fatalf("OpenGroup = %d sockets, %v", len(group), err)
	}
	for _, s := range group {
		defer s.Close()
	}
	addr := group[0].Addr()
	if _, err := OpenGroup(addr, Config{}, 2); !errors.Is(err, ErrInUse) {
		t.Fatalf("a second group at the address: %v, want ErrInUse", err)
	}

	const senders, each = 40, 3
	for range senders {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		for range each {
			if _, err := conn.Write([]byte{1}); err != nil {
				t.Fatal(err)
			}
		}
	}
	seen := [2]map[netip.AddrPort]bool{{}, {}}
	for left, end := senders*each, time.Now().Add(10*time.Second); left > 0 && time.Now().Before(end); {
		for i, s := range group {
			for _, a := range s.Receive() {
				seen[i][a.Src] = true
				left -= len(a.Data)
			}
		}
	}
	if a, b := len(seen[0]), len(seen[1]); a == 0 || b == 0 || a+b != senders {
		t.Errorf("the sockets heard %d and %d of %d senders", a, b, senders)
	}
}
