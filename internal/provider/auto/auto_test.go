package auto

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// A fake is a provider that opens nothing, and notes how it was used.
type fake struct {
	ports    []ibv.Port
	serves   bool
	unusable error

	asked    netip.Addr // of Serving
	used     *provider.Options
	requests chan provider.Endpoint
}

func (f *fake) Ports() []ibv.Port  { return f.ports }
func (*fake) Providers() []string  { return nil }
func (*fake) Addr() netip.AddrPort { return netip.AddrPort{} }

// Serving takes the first port for the one that has the address.
func (f *fake) Serving(local netip.Addr) ([]ibv.Port, error) {
	f.asked = local
	if !f.serves && f.unusable == nil {
		return nil, nil
	}
	return f.ports[:1], f.unusable
}

func (f *fake) Resolve(_ context.Context, _ netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	f.used = &opts
	return nil, f.unusable
}

func (f *fake) Listen(_ netip.AddrPort, opts provider.Options) (provider.Listener, error) {
	if f.unusable != nil {
		return nil, f.unusable
	}
	f.used, f.requests = &opts, make(chan provider.Endpoint)
	return f, nil
}

func (f *fake) Next() (provider.Endpoint, error) {
	if request, ok := <-f.requests; ok {
		return request, nil
	}
	return nil, net.ErrClosed
}

func (f *fake) Close() error {
	close(f.requests)
	return nil
}

var (
	rxe       = []ibv.Port{{Device: "rxe0", Number: 1, Active: true}}
	bareCard  = []ibv.Port{{Device: "mlx5_0", Number: 1, Active: true, Hardware: true}}
	card      = []ibv.Port{{Device: "mlx5_0", Number: 1, Active: true, Hardware: true, Addrs: []netip.Addr{cardAddr}}}
	cardAddr  = netip.MustParseAddr("192.0.2.1")
	errBroken = errors.New("no library")
)

// cards returns an active port of each transport. Only the first has an address.
func cards(transports ...ibv.Transport) (ports []ibv.Port) {
	for i, transport := range transports {
		ports = append(ports, ibv.Port{Device: fmt.Sprint("card", i), Number: 1, Active: true, Hardware: true, Transport: transport})
	}
	ports[0].Addrs = []netip.Addr{cardAddr}
	return ports
}

// An outcome is which providers were used, the soft one with its wire form, and
// what the user was told.
type outcome struct{ used, warning, err string }

func check(t *testing.T, name string, verbs fake, wire provider.Wire, want outcome, use func(*Provider, provider.Options) error) {
	t.Helper()
	var soft fake
	var got outcome
	opts := provider.Options{Wire: wire, Warn: func(message string) { got.warning += message }}
	if err := use(&Provider{Soft: &soft, Verbs: &verbs}, opts); err != nil {
		got.err = err.Error()
	}
	if soft.used != nil {
		got.used = "soft/" + string(soft.used.Wire)
		if soft.used.NoRoCE {
			got.used += "-roce"
		}
	}
	if verbs.used != nil {
		got.used = strings.TrimSpace(got.used + " verbs")
	}
	has := func(text, part string) bool { return strings.Contains(text, part) && (text == "") == (part == "") }
	if got.used != want.used || !has(got.warning, want.warning) || !has(got.err, want.err) {
		t.Errorf("%s: got %+v, want %+v", name, got, want)
	}
}

func TestDial(t *testing.T) {
	for name, c := range map[string]struct {
		verbs fake
		wire  provider.Wire
		want  outcome
	}{
		"no device":           {fake{}, "auto", outcome{used: "soft/auto"}},
		"a device on the way": {fake{ports: card, serves: true}, "auto", outcome{used: "verbs"}},
		"direct is soft's":    {fake{ports: card, serves: true}, "direct", outcome{used: "soft/direct"}},
		"and so is iwarp":     {fake{ports: card, serves: true}, "iwarp", outcome{used: "soft/iwarp"}},
		"rxe elsewhere":       {fake{ports: rxe}, "auto", outcome{used: "soft/auto"}},
		"a card elsewhere":    {fake{ports: card}, "auto", outcome{used: "soft/auto", warning: "network of 192.0.2.1"}},
		"a card without IP":   {fake{ports: bareCard}, "auto", outcome{used: "soft/auto", warning: "-d mlx5_0:1"}},
		"iWARP without IP":    {fake{ports: cards(ibv.RoCEv2, ibv.IWARP)[1:]}, "auto", outcome{used: "soft/auto"}},
		"iWARP beside a card": {
			fake{ports: cards(ibv.IWARP, ibv.InfiniBand), serves: true}, "auto", outcome{used: "verbs", warning: "for card1:1, which is active, use -d"},
		},
		"an unusable device": {fake{ports: card, unusable: errBroken}, "auto", outcome{err: "no library; to do without"}},
	} {
		check(t, name, c.verbs, c.wire, c.want, func(p *Provider, opts provider.Options) error {
			_, err := p.Resolve(t.Context(), netip.MustParseAddrPort("127.0.0.1:7174"), opts)
			return err
		})
	}
}

func TestDialChoosesByTheSource(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs a second loopback address")
	}
	from := netip.MustParseAddr("127.0.0.2")
	for serves, used := range map[bool]string{true: "verbs", false: "soft/auto"} {
		check(t, used, fake{ports: card, serves: serves}, "auto", outcome{used: used}, func(p *Provider, opts provider.Options) error {
			opts.Source = udp.Source{Addr: from}
			_, err := p.Resolve(t.Context(), netip.MustParseAddrPort("127.0.0.1:7174"), opts)
			if asked := p.Verbs.(*fake).asked; asked != from {
				t.Errorf("looked for the device of %v", asked)
			}
			return err
		})
	}
}

func TestListen(t *testing.T) {
	serving, broken := fake{ports: card, serves: true}, fake{ports: card, unusable: errBroken}
	for name, c := range map[string]struct {
		verbs fake
		addr  string
		wire  provider.Wire
		want  outcome
	}{
		"no device":              {fake{}, "::", "auto", outcome{used: "soft/auto"}},
		"loopback":               {serving, "127.0.0.1", "auto", outcome{used: "soft/auto"}},
		"4791 is the device's":   {serving, "::", "auto", outcome{used: "soft/auto-roce verbs"}},
		"and so is roce":         {serving, "::", "roce", outcome{used: "verbs"}},
		"direct is soft's":       {serving, "::", "direct", outcome{used: "soft/direct"}},
		"and so is iwarp":        {serving, "::", "iwarp", outcome{used: "soft/iwarp"}},
		"a card without IP":      {fake{ports: bareCard}, "::", "auto", outcome{used: "soft/auto verbs"}},
		"an unusable device":     {broken, "::", "auto", outcome{used: "soft/auto-roce", warning: "soft provider only: no library"}},
		"IPoIB leaves 4791":      {fake{ports: cards(ibv.InfiniBand, ibv.RoCEv2), serves: true}, "::", "roce", outcome{used: "soft/roce verbs"}},
		"and so does RoCE v1":    {fake{ports: cards(ibv.RoCEv1), serves: true}, "::", "auto", outcome{used: "soft/auto verbs"}},
		"and iWARP":              {fake{ports: cards(ibv.IWARP), serves: true}, "::", "auto", outcome{used: "soft/auto verbs"}},
		"and at its own address": {broken, "192.0.2.1", "auto", outcome{err: "no library"}},
	} {
		check(t, name, c.verbs, c.wire, c.want, func(p *Provider, opts provider.Options) error {
			ln, err := p.Listen(netip.AddrPortFrom(netip.MustParseAddr(c.addr), 7174), opts)
			if err != nil {
				return err
			}
			return ln.Close()
		})
	}
}

func TestEncryptionSaysThatItCostsTheCard(t *testing.T) {
	for verbs, warning := range map[*fake]string{{ports: card, serves: true}: "costs the hardware path", {ports: card}: "", {}: ""} {
		want := outcome{used: "soft/iwarp", warning: warning}
		check(t, "dial", *verbs, "iwarp", want, func(p *Provider, opts provider.Options) error {
			opts.TLS = new(tls.Config)
			_, err := p.Resolve(t.Context(), netip.MustParseAddrPort("127.0.0.1:7174"), opts)
			return err
		})
		check(t, "listen", *verbs, "iwarp", want, func(p *Provider, opts provider.Options) error {
			opts.TLS = new(tls.Config)
			_, err := p.Listen(netip.MustParseAddrPort("[::]:7174"), opts)
			return err
		})
	}
}
