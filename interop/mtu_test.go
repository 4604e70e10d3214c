//go:build interop

package interop

import (
	"fmt"
	"testing"
)

func TestSoftToSoftAcrossUnequalMTUs(t *testing.T) {
	for _, mtu := range []struct{ dialer, listener int }{{4200, 1500}, {1500, 4200}} {
		for _, wire := range []string{"auto", "roce", "direct"} {
			for _, ip := range ipVersions {
				t.Run(fmt.Sprintf("%d-to-%d,%s,IPv%d", mtu.dialer, mtu.listener, wire, ip), func(t *testing.T) {
					dialer, listener := lab.Host(t), lab.Host(t)
					dialer.SetMTU(t, mtu.dialer)
					listener.SetMTU(t, mtu.listener)
					startServer(t, listener, soft(t, "serve"))
					wantText(t, dialer.MustRun(t, ping(t, ip.of(listener), 60000, "--wire", wire)), "MTU 1024", allVerified)
				})
			}
		}
	}
}
