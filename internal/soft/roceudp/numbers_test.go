package roceudp

import (
	"net/netip"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

// A crowdedNetwork has some ports taken by other processes.
type crowdedNetwork struct {
	udp.Network
	taken func(port uint16) bool
}

func (n crowdedNetwork) OpenGroup(addr netip.AddrPort, count int) ([]udp.Socket, error) {
	if n.taken(addr.Port()) {
		return nil, udp.ErrInUse
	}
	return n.Network.OpenGroup(addr, count)
}

func isSpare(port uint16) bool { return port >= 0xf100-64 }

func TestAFurtherCoreTakesOneOfTheLastPorts(t *testing.T) {
	for range 20 { // the choice is random
		t.Run("", func(t *testing.T) {
			table, addr := newTable(t), udptest.OwnLoopback(t)
			var qps [4]*QPN
			for core := range qps {
				qps[core] = newQPN(t, table, core, addr)
			}
			first, further := qps[0].leases[0], qps[1].leases[0]
			if isSpare(first.Addr.Port()) || !isSpare(further.Addr.Port()) || first.shard == further.shard {
				t.Errorf("the ports are %v and %v, or they share a shard", first.Addr, further.Addr)
			}
			for core, q := range qps {
				if want := qps[core%2].leases[0]; q.leases[0].Socket != want.Socket || portOf(q.Number) != want.Addr.Port() {
					t.Errorf("queue pair %#x for core %d of 2 is at %v, want %v", q.Number, core, q.leases[0].Addr, want.Addr)
				}
			}
		})
	}
}

func TestCoresShareAPortWhenTheLastOnesAreTaken(t *testing.T) {
	table, addr := newTable(t), udptest.OwnLoopback(t)
	table.Network = crowdedNetwork{table.Network, isSpare}
	first, second := newQPN(t, table, 0, addr), newQPN(t, table, 1, addr)
	if portOf(first.Number) != portOf(second.Number) || len(table.ports) != 1 {
		t.Errorf("queue pairs %#x and %#x have %d ports", first.Number, second.Number, len(table.ports))
	}
}

func TestAProcessTakesAnyPortThatIsLeft(t *testing.T) {
	table, addr := newTable(t), udptest.OwnLoopback(t)
	system := table.Network
	table.Network = crowdedNetwork{system, func(uint16) bool { return true }}
	expect.Err(t, expect.ErrOf(table.NewQPNOnPort(0, []netip.Addr{addr})), provider.ErrAddrInUse, "61440 to 61695")
	table.Network = crowdedNetwork{system, func(port uint16) bool { return !isSpare(port) }}
	if port := portOf(newQPN(t, table, 0, addr).Number); !isSpare(port) {
		t.Errorf("got port %d, which is taken", port)
	}
}
