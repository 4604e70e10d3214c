package verbena_test

import (
	"bytes"
	"net"
	"net/netip"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestLocalAddrIsTheSource(t *testing.T) {
	keyed := on(verbena.WireAuto)
	keyed.Key = bytes.Repeat([]byte{7}, verbena.KeySize)
	for name, c := range map[string]struct {
		dialer, listener verbena.Config
		want             verbena.Wire
	}{
		"direct":        {direct(), direct(), verbena.WireDirect},
		"roce":          {on(verbena.WireRoCE), on(verbena.WireRoCE), verbena.WireRoCE},
		"iwarp":         {on(verbena.WireIWARP), on(verbena.WireIWARP), verbena.WireIWARP},
		"key":           {keyed, keyed, verbena.WireIWARP},
		"offered port":  {verbena.Config{}, verbena.Config{}, verbena.WireIWARP},
		"TCP after UDP": {on(verbena.WireAuto), on(verbena.WireIWARP), verbena.WireIWARP},
		"UDP stays":     {on(verbena.WireAuto), direct(), verbena.WireDirect},
	} {
		t.Run(name, func(t *testing.T) {
			ln := listen(t, c.listener, ownHost(t)+":0")
			for range 2 { // nothing that one source has learnt or opened may serve the other
				from := netip.MustParseAddr(ownHost(t))
				c.dialer.LocalAddr = from
				client, server := dial(t, c.dialer, ln.Addr().String()), accept(t, ln)
				exchange(t, client, server)
				if own, seen := client.Info(), server.Info(); own.LocalAddr.Addr() != from || seen.RemoteAddr.Addr() != from || own.Wire != c.want {
					t.Errorf("from %v: the dialer has %v on %s, and the listener sees %v", from, own.LocalAddr, own.Wire, seen.RemoteAddr)
				}
			}
		})
	}
}

func TestLocalAddrWithAName(t *testing.T) {
	cfg := direct()
	ln := listen(t, cfg, "127.0.0.1:0")
	cfg.LocalAddr = netip.MustParseAddr("::ffff:127.0.0.1")
	_, port, _ := net.SplitHostPort(ln.Addr().String())
	if got := dial(t, cfg, "localhost:"+port).Info().LocalAddr.Addr(); got != cfg.LocalAddr.Unmap() {
		t.Errorf("dialed from %v", got)
	}
}

func TestBadLocalAddr(t *testing.T) {
	ln := listen(t, direct(), "127.0.0.1:0")
	for local, want := range map[string]string{
		"203.0.113.77": "no interface of this machine",
		"224.0.0.1":    "no interface of this machine",
		"0.0.0.0":      "leave it unset",
		"::1":          "one is IPv4 and the other IPv6",
		"fe80::1":      "needs its interface",
	} {
		cfg := verbena.Config{LocalAddr: netip.MustParseAddr(local)}
		expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), ln.Addr().String())), verbena.ErrInvalid, "LocalAddr "+local, want)
	}
	cfg := verbena.Config{LocalAddr: netip.MustParseAddr("127.0.0.1")}
	expect.Err(t, expect.ErrOf(cfg.Listen(anyPort)), verbena.ErrInvalid, "LocalAddr is for dialing")
}
