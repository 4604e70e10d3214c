package connect

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// No kernel disconnects for a Verbena process that is killed. Two signs show it sooner
// than a timeout does: a new process at its port rejects our ping, or its host answers
// our packets with "port unreachable". Each counts only if it repeats numbers that are
// known to nobody who cannot see the traffic. Silence alone may be a debugger.
const (
	// pingsAfterRefusal must all go unanswered, as a firewall may refuse packets for a moment.
	pingsAfterRefusal = 4
	// idlePingInterval is for [Options.Ping].
	idlePingInterval = 500 * time.Millisecond
)

// A peer is what the handshakes and dials to one remote socket share.
type peer struct {
	*Manager
	addr        netip.AddrPort
	users       int
	handshakes  map[*handshake]struct{}
	attempts    map[*attempt]struct{} // that a "port unreachable" ends
	disconnects *provider.DisconnectWindow

	suspect *handshake // whose packet was refused, until its process answers or is given up
	pinging bool
	pinged  *handshake // whose idle ping is unanswered
}

func (m *Manager) usePeer(addr netip.AddrPort) *peer {
	p := m.peers[addr]
	if p == nil {
		p = &peer{
			Manager: m, addr: addr, disconnects: provider.NewDisconnectWindow(),
			handshakes: make(map[*handshake]struct{}), attempts: make(map[*attempt]struct{}),
		}
		m.peers[addr] = p
	}
	p.users++
	return p
}

func (p *peer) release() {
	if p.users--; p.users == 0 {
		delete(p.peers, p.addr)
	}
}

// answersPings reports whether h is established with a Verbena process.
func (h *handshake) answersPings() bool {
	return h.conn.State() == cm.Established && h.conn.Peer.Extension.Present()
}

// heard applies a message for h to the peer's other connections.
func (p *peer) heard(h *handshake) {
	guid := h.conn.Peer.GUID
	if p.suspect != nil && p.suspect.conn.Peer.GUID == guid {
		p.suspect = nil
	}
	if p.pinged == h {
		p.pinged = nil
	}
	if h.conn.Ending() == cm.Restarted {
		p.lose(guid, cm.Restarted)
	}
}

// lose ends every connection to the process with that GUID.
func (p *peer) lose(guid uint64, why cm.Ending) {
	for h := range p.handshakes {
		if h.conn.Peer.GUID == guid && h.conn.State() != cm.Closed {
			h.lose(why)
		}
	}
}

// portClosed takes the news that one of h's packets found the peer's port closed.
func (h *handshake) portClosed() {
	p := h.peer
	for a := range p.attempts {
		a.unreachable(udp.ErrRefused)
	}
	switch {
	case h.conn.State() == cm.Disconnecting: // there is nobody to tell
		h.lose(cm.Exited)
	case h.answersPings() && p.suspect == nil:
		p.suspect = h
		h.pingSuspect(h.now(), pingsAfterRefusal)
	}
}

// pingSuspect gives up on the process whose port was closed at that time, unless it shows life.
func (h *handshake) pingSuspect(refusedAt mono.Time, left int) {
	heard, roundTrip := h.path.Activity()
	switch p := h.peer; {
	case p.suspect != h:
	// A dead process's last packets left before the refusal, and at most were overtaken by it.
	case heard > refusedAt.Add(roceudp.PingInterval), !h.answersPings():
		p.suspect = nil
	case left == 0:
		p.suspect = nil
		p.lose(h.conn.Peer.GUID, cm.Exited)
	default:
		h.conn.Ping()
		h.nextStep.stop()
		h.nextStep = h.after(max(roceudp.PingInterval, roundTrip/2), func() { h.pingSuspect(refusedAt, left-1) })
	}
}

// startPinging makes sure that pingIdle runs for as long as any connection wants that.
func (p *peer) startPinging() {
	if !p.pinging {
		p.pinging = true
		p.after(idlePingInterval, p.pingIdle)
	}
}

// pingIdle pings one connection for all. If that is unanswered it also knocks, as only
// Linux's fast path hears ICMP errors on the connection's own socket.
func (p *peer) pingIdle() {
	if silent := p.pinged; silent != nil && silent.answersPings() {
		go p.knockFor(silent)
	} else {
		p.pinged = nil
		for h := range p.handshakes {
			if h.pings && h.answersPings() {
				p.pinged = h
				break
			}
		}
	}
	if p.pinging = false; p.pinged != nil {
		p.pinged.conn.Ping()
		p.startPinging()
	}
}

func (p *peer) knockFor(silent *handshake) {
	ctx, cancel := context.WithTimeout(context.Background(), idlePingInterval/2)
	defer cancel()
	if errors.Is(p.ports.Network.Knock(ctx, udp.Source{}, p.addr, 0), udp.ErrRefused) {
		silent.Refused()
	}
}
