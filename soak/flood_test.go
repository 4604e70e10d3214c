//go:build interop

package soak

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/testlab"
	"github.com/verbena-rdma/verbena/soak/report"
)

func TestFlood(t *testing.T) {
	// The listener sets up 256 connections at a time, and the workload gives each 256 KiB, which
	// the garbage collector may double. Without that cap the short flood would take gigabytes.
	const maxResident = 256 << 20
	onEveryWire(t, func(t *testing.T, wire string) {
		program, stranger := lab.Build(t, "./soak/flood"), lab.Host(t)
		m := startMixed(t, wire, fatalTimeout())
		// Go never frees the records of those connections' goroutines, two each, or shrinks its maps.
		m.heapSlack += 256 * (2 << 10)
		target := netip.AddrPortFrom(m.listener.IPv4, verbena.DefaultPort)
		unit, count := "-packets", length(40_000, 400_000)
		switch wire {
		case "roce":
			target = netip.AddrPortFrom(target.Addr(), 4791)
		case "iwarp":
			unit, count = "-connections", length(3000, 20_000)
		}
		flood := stranger.Start(t, testlab.Cmd(program, "-target", target.String(), unit, fmt.Sprint(count)).AsNobody())
		m.listener.await("every kind of unwanted packet", func(s report.Status) bool {
			// On TCP the rest is on sockets that never become connections, which have no counters.
			return s.Requests > 100 && (wire == "iwarp" || s.Malformed > 100 && s.BadChecksum > 100 && s.Stray > 100)
		})
		m.wantProgress(3)
		if result := flood.Wait(t); result.ExitCode != 0 {
			t.Fatalf("the flood: %v", result)
		}

		over := time.Now()
		m.addConnection()
		m.wantProgress(3)
		s := m.listener.status()
		t.Logf("%d malformed, %d damaged, %d stray, %d requests set up; a new connection worked %.1f s afterwards",
			s.Malformed, s.BadChecksum, s.Stray, s.Requests, time.Since(over).Seconds())
		if s.PeakResident > maxResident {
			t.Errorf("the listener grew to %d MiB, want at most %d", s.PeakResident>>20, maxResident>>20)
		}
		m.wantNoEndings()
		m.finish()
	})
}
