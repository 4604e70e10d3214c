//go:build interop

package soak

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/soak/report"
)

func TestMTUShrinks(t *testing.T) {
	const linkMTU, oldMTU, newMTU = 1500, 4096, 1024
	for _, where := range []string{"dialer", "listener", "between"} {
		t.Run(where, func(t *testing.T) {
			onEveryWire(t, func(t *testing.T, wire string) {
				m := startMixed(t, wire, fatalTimeout())
				doomed := working(m.dialer.status().Open)
				if wire != "iwarp" {
					wantMTU(t, doomed, oldMTU)
				}
				if where == "between" {
					m.listener.DropLongerThan(t, linkMTU)
				} else {
					narrow, _ := m.victim(where)
					narrow.SetMTU(t, linkMTU)
				}

				// No ICMP message tells TCP, so the connections stall. New ones agree on the
				// smaller of the two hosts' MTUs, and know nothing of the path between.
				if wire == "iwarp" {
					for _, e := range m.ends() {
						e.awaitEndings(doomed, report.Timeout, report.CutShort)
					}
					if where == "between" {
						m.dialer.SetMTU(t, linkMTU)
						m.listener.SetMTU(t, linkMTU)
					}
					m.wantProgress(3)
					m.finish()
					return
				}

				// The end that could not send must blame the MTU. The other sees it give up.
				causes := []report.Cause{report.TooLarge, report.Timeout, report.CutShort}
				endings := slices.Concat(m.dialer.awaitEndings(doomed, causes...), m.listener.awaitEndings(doomed, causes...))
				for _, c := range doomed {
					if !slices.ContainsFunc(endings, func(e report.Ending) bool { return e.ID == c.ID && strings.Contains(e.Error, "MTU") }) {
						t.Errorf("neither end of connection %d names the MTU: %+v", c.ID, endings)
						break
					}
				}
				m.wantProgress(3)
				wantMTU(t, working(m.dialer.status().Open), newMTU)
				m.finish()
			})
		})
	}
}

func working(conns []report.Conn) []report.Conn {
	return slices.DeleteFunc(conns, func(c report.Conn) bool { return c.Idle })
}

func wantMTU(t *testing.T, conns []report.Conn, want int) {
	t.Helper()
	for _, c := range conns {
		if c.MTU != want {
			t.Errorf("a connection has MTU %d, want %d", c.MTU, want)
		}
	}
}
