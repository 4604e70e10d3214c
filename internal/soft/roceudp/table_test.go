package roceudp

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

// wantServed checks that the background goroutines read the sockets at s's address.
func wantServed(t *testing.T, s *Socket) {
	t.Helper()
	before := s.Drops().Malformed
	for range 8 { // from several ports, which the kernel spreads over the sockets
		expect.Value(listenUDP(t, s.Addr.Addr(), 0).WriteToUDPAddrPort([]byte{0}, s.Addr))(t)
	}
	expect.Eventually(t, "the datagrams are read", func() bool { return s.Drops().Malformed == before+8 })
}

// wantSharedShards runs with each of the two ports that open gives as the first to close.
func wantSharedShards(t *testing.T, open func(*testing.T, *Table) [2]Lease) {
	for closed, name := range []string{"the first closes", "the second closes"} {
		t.Run(name, func(t *testing.T) {
			held := open(t, newTable(t))
			defer held[1-closed].Release()
			if !slices.EqualFunc(held[0].port.sockets, held[1].port.sockets, func(a, b *Socket) bool { return a != b && a.shard == b.shard }) {
				t.Error("the ports do not share their shards")
			}
			wantServed(t, held[0].Socket)
			wantServed(t, held[1].Socket)
			held[closed].Release()
			wantServed(t, held[1-closed].Socket)
		})
	}
}

func TestAProcessPortOnTwoAddressesHasOneShard(t *testing.T) {
	needManyLoopbacks(t)
	wantSharedShards(t, func(t *testing.T, table *Table) [2]Lease {
		addr := udptest.OwnLoopback(t)
		q := expect.Value(table.NewQPNOnPort(0, []netip.Addr{addr, addr.Next()}))(t)
		defer q.Close()
		for _, held := range q.leases {
			held.Retain()
		}
		return [2]Lease(q.leases)
	})
}

func TestADualStackListenerSharesItsShards(t *testing.T) {
	wantSharedShards(t, func(t *testing.T, table *Table) [2]Lease {
		for {
			v6, err := table.ListenerPort(netip.AddrPortFrom(netip.IPv6Loopback(), 0), nil)
			if err != nil {
				t.Skip("no IPv6:", err)
			}
			v4, err := table.ListenerPort(netip.AddrPortFrom(udptest.OwnLoopback(t), v6.Addr.Port()), nil)
			if !errors.Is(err, provider.ErrAddrInUse) {
				expect.OK(t, err)
				return [2]Lease{v6, v4}
			}
			v6.Release()
		}
	})
}
