package soft

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// A network has sockets that claim the ECN abilities of caps, and notes what they send.
type network struct {
	udp.Network
	caps        udp.Caps
	sentCapable atomic.Bool
}

func (n *network) OpenGroup(addr netip.AddrPort, count int) ([]udp.Socket, error) {
	group, err := n.Network.OpenGroup(addr, count)
	for i := range group {
		group[i] = socket{group[i], n}
	}
	return group, err
}

func (n *network) NewPoller() (udp.Poller, error) {
	p, err := n.Network.NewPoller()
	return poller{p}, err
}

// A poller unwraps sockets, as the system's takes only its own.
type poller struct{ udp.Poller }

func (p poller) Add(s udp.Socket) error { return p.Poller.Add(s.(socket).Socket) }
func (p poller) Remove(s udp.Socket)    { p.Poller.Remove(s.(socket).Socket) }

type socket struct {
	udp.Socket
	network *network
}

func (s socket) Caps() udp.Caps {
	caps := s.Socket.Caps()
	caps.SeesTOS, caps.NoECN = s.network.caps.SeesTOS, s.network.caps.NoECN
	return caps
}

func (s socket) Send(trains []udp.Train) (int, error) {
	if slices.ContainsFunc(trains, func(t udp.Train) bool { return wire.IsCapable(t.TOS) }) {
		s.network.sentCapable.Store(true)
	}
	return s.Socket.Send(trains)
}

func TestPacketsAreECNCapableOnlyIfThePeerSeesMarks(t *testing.T) {
	for name, c := range map[string]struct {
		listener udp.Caps
		want     bool
	}{
		"as on Linux":   {udp.Caps{SeesTOS: true}, true},
		"as on Windows": {udp.Caps{}, false},
		"with noecn":    {udp.Caps{SeesTOS: true, NoECN: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			onBothWires(t, &network{Network: udp.System(udp.Config{}), caps: c.listener}, func(t *testing.T, ln *udpListener) {
				own := &network{Network: udp.System(udp.Config{})}
				client, server := dial(t, newProvider(t, own, mono.System), ln)
				client.writeAll(t, server, func() {})
				if got := own.sentCapable.Load(); got != c.want {
					t.Errorf("the dialer's packets are ECN-capable: %v", got)
				}
			})
		})
	}
}
