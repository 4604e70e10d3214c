//go:build interop

package interop

import (
	"fmt"
	"testing"
)

func TestSoftToSoftAcrossUnequalMTUs(t *testing.T) {
	for _, mtu := range []struct{ dialer, listener int }{{4200, 1500}, {1500, 4200}} {
		for _, wire := range []string{"auto", "iwarp", "roce", "direct"} {
			for _, ip := range ipVersions {
				t.Run(fmt.Sprintf("%d-to-%d,%s,IPv%d", mtu.dialer, mtu.listener, wire, ip), func(t *testing.T) {
					dialer, listener := lab.Host(t), lab.Host(t)
					dialer.SetMTU(t, mtu.dialer)
					listener.SetMTU(t, mtu.listener)
					startServer(t, listener, soft(t, "serve"))
					want := "MTU 1024"
					if wire == "auto" || wire == "iwarp" {
						want = "wire iwarp"
					}
					wantText(t, dialer.MustRun(t, ping(t, ip.of(listener), 60000, "--wire", wire)), want, allVerified)
				})
			}
		}
	}
}

func TestAutoFindsTheMTUWhereOnlyUDPIsOpen(t *testing.T) {
	for _, mtu := range []struct{ dialer, listener int }{{4200, 1500}, {1500, 4200}} {
		dialer, listener := lab.Host(t), lab.Host(t)
		dialer.SetMTU(t, mtu.dialer)
		listener.SetMTU(t, mtu.listener)
		listener.OnPacketsTo(t, "meta l4proto tcp drop")
		startServer(t, listener, soft(t, "serve"))
		for _, ip := range ipVersions {
			wantText(t, dialer.MustRun(t, ping(t, ip.of(listener), 60000)), "MTU 1024", allVerified)
		}
	}
}
