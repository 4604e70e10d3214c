package tcpshare

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestFullLobbyEjectsTheOldestOfTheBusiestSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLobby(maxUnclaimed)
		var ejected []int
		enter := func(number int, from netip.Addr) {
			var v *visitor
			if v = l.enter(from, func() { ejected = append(ejected, number); go v.leave() }); number == 2 {
				v.settle()
			}
		}
		enter(0, netip.MustParseAddr("192.0.2.1"))
		for i := 1; i < maxUnclaimed; i++ { // all in one subnet
			enter(i, netip.AddrFrom16([16]byte{0: 0xfd, 14: byte(i >> 8), 15: byte(i)}))
		}
		start := time.Now()
		for range 3 {
			l.makeRoom(t.Context())
			enter(-1, netip.MustParseAddr("192.0.2.2"))
		}
		if !slices.Equal(ejected, []int{1, 3, 4}) || time.Since(start) != grace {
			t.Errorf("ejected %v after %v", ejected, time.Since(start))
		}
	})
}
