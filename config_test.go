package verbena_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestWrongConfig(t *testing.T) {
	ln := listen(t, direct(), anyPort)
	for mention, spoil := range map[string]func(*verbena.Config){
		`"hard"`:             func(c *verbena.Config) { c.Provider = "hard" },
		`"tcp"`:              func(c *verbena.Config) { c.Wire = "tcp" },
		`"mlx5_0"`:           func(c *verbena.Config) { c.Device = "mlx5_0" },
		"soft provider":      func(c *verbena.Config) { c.Provider = verbena.ProviderVerbs },
		"ServiceLevel need":  func(c *verbena.Config) { c.ServiceLevel = 1 },
		"0 to 15":            func(c *verbena.Config) { c.Provider, c.ServiceLevel = "", 16 },
		"names no partition": func(c *verbena.Config) { c.Provider, c.PartitionKey = "", 0x8000 },
		"1500":               func(c *verbena.Config) { c.MTU = 1500 },
		"99ms":               func(c *verbena.Config) { c.PeerTimeout = 99 * time.Millisecond },
		"-1s":                func(c *verbena.Config) { c.PeerTimeout = -time.Second },
		"SendDepth":          func(c *verbena.Config) { c.SendDepth = -1 },
		"RecvDepth":          func(c *verbena.Config) { c.RecvDepth = -1 },
		"65528":              func(c *verbena.Config) { c.SendDepth = math.MaxInt },
		"-1":                 func(c *verbena.Config) { c.MaxMessage = -1 },
		"16777217":           func(c *verbena.Config) { c.MaxMessage = 16<<20 + 1 },
	} {
		cfg := direct()
		spoil(&cfg)
		expect.Err(t, expect.ErrOf(cfg.Listen(anyPort)), verbena.ErrInvalid, mention)
		expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), ln.Addr().String())), verbena.ErrInvalid, mention)
	}
}

func TestDefaults(t *testing.T) {
	cfg := verbena.Config{Wire: verbena.WireDirect}
	client, _ := pair(t, cfg, cfg)
	if info := client.Info(); info.Provider != verbena.ProviderSoft || info.Wire != verbena.WireDirect ||
		info.SendDepth != 64 || info.RecvDepth != 64 || info.MaxMessage != 4096 || !info.Atomics || !info.Immediates {
		t.Errorf("got %+v", info)
	}
}

func TestEitherEndCapsMTU(t *testing.T) {
	capped := direct()
	capped.MTU = 256
	for _, cfgs := range [][2]verbena.Config{{capped, direct()}, {direct(), capped}} {
		client, server := pair(t, cfgs[0], cfgs[1])
		if a, b := client.Info().MTU, server.Info().MTU; a != 256 || b != 256 {
			t.Errorf("the MTUs are %d and %d, want 256", a, b)
		}
		exchange(t, client, server)
	}
}

func TestTheDirectFormCannotUseRoCEsPort(t *testing.T) {
	const address = "127.0.0.1:4791"
	expect.Err(t, expect.ErrOf(direct().Listen(address)), errors.ErrUnsupported, "4791 is standard")
	expect.Err(t, expect.ErrOf(direct().Dial(t.Context(), address)), errors.ErrUnsupported, "4791 is standard")
}

func TestClosedDomain(t *testing.T) {
	cfg := direct()
	cfg.Domain = new(verbena.Domain)
	expect.OK(t, cfg.Domain.Close())
	address := listen(t, direct(), anyPort).Addr().String()
	expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), address)), verbena.ErrInvalid, "Config.Domain")
}

func TestUnequalMaxMessage(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		small := base
		small.MaxMessage = 1
		client, server := pair(t, base, small)
		expect.OK(t, client.Send(t.Context(), []byte("ab")))
		expect.Err(t, ending(t, server), verbena.ErrTooLarge, "MaxMessage")
		expect.Err(t, ending(t, client), verbena.ErrProtocol, "receive buffer")
		expect.Err(t, client.Close(), verbena.ErrProtocol, "not confirmed")

		// The smallest messages still leave room for an atomic's result.
		client, server = pair(t, small, small)
		expect.OK(t, expect.ErrOf(client.FetchAdd(t.Context(), offer(t, server, 8), 1)))
	})
}
