//go:build interop

package soak

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestPathDropsTrains(t *testing.T) {
	onEveryWire(t, func(t *testing.T, wire string) {
		m := newMixed(t, wire, defaultTimeout)
		for _, e := range m.ends() {
			e.SetOffload(t, true)
		}
		m.start()
		dropped := m.listener.DropLongerThan(t, testlab.DefaultMTU)
		if wire == "iwarp" { // TCP crawls, as it sends single segments only just after a loss
			m.wantProgress(length(2, 6))
			if dropped() == 0 {
				t.Error("no batch was dropped")
			}
			m.wantNoEndings()
			m.finish()
			return
		}
		m.keepWorking()
		if dropped() == 0 {
			t.Error("no train was dropped")
		}
		// Retransmission alone would get through too, at the cost of many trains in every round.
		const rounds = 100
		before := dropped()
		m.wantProgress(rounds)
		if lost := dropped() - before; lost >= rounds*workers {
			t.Errorf("%d more trains were lost, so the engine has not turned to single packets", lost)
		}
		t.Logf("%d trains dropped", dropped())
		m.wantNoEndings()
		m.finish()
	})
}

// Standard RoCE cannot cross NAT: its ICRC covers addresses and ports.
func TestNAT(t *testing.T) {
	for asked, wire := range map[string]string{"auto": "iwarp", "iwarp": "iwarp", "direct": "direct"} {
		t.Run(asked, func(t *testing.T) {
			t.Parallel()
			m := newMixed(t, asked, defaultTimeout)
			m.wire = wire
			router := lab.NAT(t, m.dialer.Machine, m.listener.Machine)
			m.start()
			m.keepWorking()
			for _, c := range m.listener.status().Open {
				if c.Peer.Addr() != router.IPv4 {
					t.Errorf("the listener's peer is %v, want the router, %v", c.Peer, router.IPv4)
				}
			}
			m.wantNoEndings()
			m.finish()
		})
	}
}

// Every request arrives, and a firewall drops some kinds of reply.
func TestAutoFindsAWayThroughAFirewall(t *testing.T) {
	const directReplies, tcp = "udp sport 7174 drop", "ip protocol tcp tcp flags & (syn | ack) == syn | ack drop"
	for wire, rules := range map[string][]string{"iwarp": {directReplies}, "direct": {tcp, "udp dport 4791 drop"}, "roce": {directReplies, tcp}} {
		t.Run(wire, func(t *testing.T) {
			t.Parallel()
			m := newMixed(t, "auto", defaultTimeout)
			for _, rule := range rules {
				m.dialer.OnPacketsTo(t, rule)
			}
			m.wire = wire
			m.start()
			if failed := m.dialer.status().FailedDials; failed > 0 {
				t.Errorf("%d dials failed", failed)
			}
			m.wantNoEndings()
			m.finish()
		})
	}
}

func TestDelayAndReordering(t *testing.T) {
	onEveryWire(t, func(t *testing.T, wire string) {
		m := startMixed(t, wire, defaultTimeout)
		// The old connections have timed a far shorter round trip. The new one knows only this.
		reordered := lab.Delay(t, m.listener.Machine, 20*time.Millisecond, 2)
		before := m.retransmits()
		m.addConnection()
		m.keepWorking()
		for range 20 {
			if reordered() == 0 {
				m.wantProgress(1)
			}
		}
		if reordered() == 0 {
			t.Error("no packet was overtaken")
		}
		t.Logf("%d packets overtaken", reordered())
		if wire != "iwarp" { // TCP may wait for a late segment
			m.wantRetransmits(before)
		}
		m.wantNoEndings()
		m.finish()
	})
}
