package softwire

import (
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
)

func TestRulesOutDevicesAsTheLibraryDoes(t *testing.T) {
	for _, wire := range append([]verbena.Wire{"", verbena.WireAuto}, All...) {
		if got, want := RulesOutDevices(wire), provider.Wire(wire).SoftOnly(); got != want {
			t.Errorf("wire %q: got %v, want %v", wire, got, want)
		}
	}
}

func TestNeedsUDPForetellsAutosChoice(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*verbena.Config)
		udp    bool
	}{
		"nothing":     {func(*verbena.Config) {}, false},
		"a class":     {func(cfg *verbena.Config) { cfg.TrafficClass = 104 }, false},
		"an MTU":      {func(cfg *verbena.Config) { cfg.MTU = 1024 }, true},
		"a tap":       {func(cfg *verbena.Config) { cfg.Tap = func([]byte) {} }, true},
		"DCQCN off":   {func(cfg *verbena.Config) { cfg.DCQCN.Off = true }, true},
		"a parameter": {func(cfg *verbena.Config) { cfg.DCQCN.Params = map[string]int{"rp_ai_rate": 10} }, true},
		"KeepOnUDP":   {KeepOnUDP, true},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := verbena.Config{Provider: verbena.ProviderSoft, NoRoCE: true}
			ln := expect.Value(cfg.Listen("127.0.0.1:0"))(t)
			defer ln.Close()
			c.change(&cfg)
			conn := expect.Value(cfg.Dial(t.Context(), ln.Addr().String()))(t)
			defer conn.Close()
			if wire := conn.Info().Wire; NeedsUDP(cfg) != c.udp || (wire != verbena.WireIWARP) != c.udp {
				t.Errorf("NeedsUDP is %v and auto took %s; want UDP: %v", NeedsUDP(cfg), wire, c.udp)
			}
		})
	}
}
