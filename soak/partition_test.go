//go:build interop

package soak

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/soak/report"
)

func TestPartitionThatHeals(t *testing.T) {
	onEveryWire(t, func(t *testing.T, wire string) {
		m := startMixed(t, wire, defaultTimeout)
		for range length(1, 3) {
			before := m.retransmits()
			heal := m.listener.DropPercent(t, 100)
			time.Sleep(length(2*time.Second, defaultTimeout/2))
			heal()
			m.wantProgress(3)
			m.wantRetransmits(before)
		}
		m.wantNoEndings()
		m.finish()
	})
}

func TestPartitionThatLasts(t *testing.T) {
	onEveryWire(t, func(t *testing.T, wire string) {
		timeout := fatalTimeout()
		m := startMixed(t, wire, timeout)
		doomed := m.dialer.status().Open
		// An idle connection's silence may have begun a keepalive's interval before the cut.
		earliest := time.Now().Add(timeout / 2)
		heal := m.listener.DropPercent(t, 100)
		cut := time.Now()
		latest := cut.Add(timeout + 5*time.Second) // allows for a loaded machine
		for _, e := range m.ends() {
			endings := e.awaitEndings(doomed, report.Timeout)
			first, last := endings[0].At, endings[len(endings)-1].At
			t.Logf("the %s gave up after %.1f to %.1f s", e.name, first.Sub(cut).Seconds(), last.Sub(cut).Seconds())
			if first.Before(earliest) || last.After(latest) {
				t.Errorf("want about %v", timeout)
			}
		}
		heal()
		m.wantProgress(3)
		m.finish()
	})
}
