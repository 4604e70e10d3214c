package soft

import (
	"context"
	"net/netip"
	"testing"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/providertest"
	"github.com/verbena-rdma/verbena/internal/tcp"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

var socketConfigs = map[string]udp.Config{
	"offload": {}, "no-gso": {NoGSO: true}, "no-gro": {NoGRO: true}, "portable": {Portable: true},
}

// oneWire is a provider held to one wire form.
type oneWire struct {
	*Provider
	wire provider.Wire
}

func (p oneWire) Resolve(ctx context.Context, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	opts.Wire = p.wire
	return p.Provider.Resolve(ctx, peer, opts)
}

func (p oneWire) Listen(addr netip.AddrPort, opts provider.Options) (provider.Listener, error) {
	opts.Wire = p.wire
	return p.Provider.Listen(addr, opts)
}

func TestContract(t *testing.T) {
	for family, address := range map[string]func(*testing.T) netip.Addr{"IPv4": udptest.OwnLoopback, "IPv6": udptest.IPv6Loopback} {
		t.Run(family, func(t *testing.T) {
			t.Parallel() // but no finer: ::1 has one UDP 4791
			for name, cfg := range map[string]tcp.Config{"fast": {}, "portable": {Portable: true}} {
				for _, form := range []provider.Wire{provider.WireIWARP, provider.WireAuto} {
					t.Run(name+"/"+string(form), func(t *testing.T) {
						p := mustEndEmpty(t, New(udp.System(udp.Config{}), cfg, mono.System))
						providertest.Run(t, oneWire{p, form}, netip.AddrPortFrom(address(t), 0))
					})
				}
			}
			for name, cfg := range socketConfigs {
				for _, form := range bothWires {
					t.Run(name+"/"+string(form), func(t *testing.T) {
						addr := address(t)
						skipIfUnsupported(t, form, addr)
						providertest.Run(t, oneWire{newProvider(t, udp.System(cfg), mono.System), form}, netip.AddrPortFrom(addr, 0))
					})
				}
			}
		})
	}
}
