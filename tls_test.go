package verbena_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/secure/securetest"
)

func withKey(fill byte) verbena.Config {
	cfg := auto()
	cfg.Key, cfg.Warn = bytes.Repeat([]byte{fill}, verbena.KeySize), func(string) {}
	return cfg
}

func withTLS(c *tls.Config) verbena.Config {
	cfg := auto()
	cfg.TLS, cfg.Warn = c, func(string) {}
	return cfg
}

func TestInfoTellsOfProtection(t *testing.T) {
	for encrypted, cfg := range map[bool]verbena.Config{false: auto(), true: withKey(1)} {
		client, server := pair(t, cfg, cfg)
		wantWire(t, verbena.WireIWARP, client, server)
		for _, info := range []verbena.Info{client.Info(), server.Info()} {
			if info.Encrypted != encrypted || info.TLS != nil {
				t.Errorf("Encrypted is %v and TLS %v, want %v and none", info.Encrypted, info.TLS, encrypted)
			}
		}
	}
}

func TestHookKnowsThePeersIdentity(t *testing.T) {
	ca := securetest.NewAuthority(t)
	name := func(c *verbena.Conn) string { return c.Info().TLS.VerifiedChains[0][0].Subject.CommonName }
	chosen := ca.Config("server", time.Hour)
	cfg := withTLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return chosen, nil }})
	cfg.Setup = func(c *verbena.Conn) error {
		if name(c) != "alice" {
			return &verbena.RejectedError{Reason: "not " + name(c)}
		}
		return nil
	}
	ln := listen(t, cfg, anyPort)
	wantRejection(t, expect.ErrOf(withTLS(ca.Config("bob", time.Hour)).Dial(t.Context(), ln.Addr().String())), "not bob")
	client := dial(t, withTLS(ca.Config("alice", time.Hour)), ln.Addr().String())
	if exchange(t, client, accept(t, ln)); name(client) != "server" || client.Info().TLS.Version != tls.VersionTLS13 {
		t.Errorf("the dialer sees %+v", client.Info().TLS)
	}
}

// Nothing here waits for a timeout: that is an hour, and the context ends first.
func TestEndsThatDoNotAcceptEachOther(t *testing.T) {
	ca := securetest.NewAuthority(t)
	good, expired := withTLS(ca.Config("good", time.Hour)), withTLS(ca.Config("old", -time.Hour))
	anonymous, misnamed := withTLS(good.TLS.Clone()), withTLS(good.TLS.Clone())
	anonymous.TLS.Certificates, misnamed.TLS.ServerName = nil, "elsewhere"
	for name, c := range map[string]struct {
		dialer, listener verbena.Config
		want             error // nil for a rejection
		mention          string
	}{
		"wrong key":                {withKey(1), withKey(2), verbena.ErrAuth, "different keys"},
		"key at the listener":      {auto(), withKey(1), nil, "the dialer has none"},
		"key at the dialer":        {withKey(1), autoWithTCP(), verbena.ErrAuth, "the listener has no key"},
		"key, and only UDP there":  {withKey(1), auto(), verbena.ErrRefused, "with a key or certificate too"},
		"key, and a certificate":   {withKey(1), good, verbena.ErrAuth, "the peer has a certificate"},
		"certificate, and a key":   {good, withKey(1), verbena.ErrAuth, "the peer has a key"},
		"expired at the listener":  {good, expired, verbena.ErrAuth, "has expired"},
		"expired at the dialer":    {expired, good, verbena.ErrAuth, "expired certificate"},
		"another authority":        {withTLS(securetest.NewAuthority(t).Config("other", time.Hour)), good, verbena.ErrAuth, "unknown authority"},
		"no client's certificate":  {anonymous, good, verbena.ErrAuth, "certificate required"},
		"certificate of elsewhere": {misnamed, good, verbena.ErrAuth, "elsewhere"},
	} {
		t.Run(name, func(t *testing.T) {
			hooks := countHooks(&c.listener, 0)
			c.dialer.PeerTimeout = time.Hour
			ln := listen(t, c.listener, ownHost(t)+":7174")
			if c.dialer.TLS != nil && c.dialer.TLS.ServerName == "" {
				c.dialer.TLS = c.dialer.TLS.Clone()
				c.dialer.TLS.ServerName = "127.0.0.1"
			}
			ctx := expect.Within(t, patience)
			_, err := c.dialer.Dial(ctx, ln.Addr().String())
			if expect.ErrText(t, err, c.mention); c.want != nil {
				expect.Err(t, err, c.want)
			}
			if ctx.Err() != nil || hooks.Load() > 0 || strings.Contains(err.Error(), "\n") {
				t.Errorf("the dial waited, or the hook ran %d times, for %q", hooks.Load(), err)
			}
		})
	}
}

func TestListenerWithAKeyHasNoPlainWire(t *testing.T) {
	ln := listen(t, withKey(1), ownHost(t)+":7174")
	for _, wire := range []verbena.Wire{verbena.WireDirect, verbena.WireRoCE} {
		expect.Err(t, expect.ErrOf(on(wire).Dial(t.Context(), ln.Addr().String())), verbena.ErrRefused)
	}
	wantNoAccept(t, ln)
}

func TestConfigThatCannotProtect(t *testing.T) {
	for mention, change := range map[string]func(*verbena.Config){
		"has 0 bytes":         func(c *verbena.Config) { c.Key = []byte("") },
		"has 65 bytes":        func(c *verbena.Config) { c.Key = []byte(keyDigits + "\n") },
		"not both":            func(c *verbena.Config) { c.TLS = new(tls.Config) },
		"direct wire cannot":  func(c *verbena.Config) { c.Wire = verbena.WireDirect },
		"roce wire cannot":    func(c *verbena.Config) { c.Wire = verbena.WireRoCE },
		"device cannot":       func(c *verbena.Config) { c.Provider = verbena.ProviderVerbs },
		"an RDMA device":      func(c *verbena.Config) { c.Provider, c.Device = "", "mlx5_0" },
		"no RDMA MTU":         func(c *verbena.Config) { c.MTU = 1024 },
		"needs TLS 1.3":       func(c *verbena.Config) { c.Key, c.TLS = nil, &tls.Config{MaxVersion: tls.VersionTLS12} },
		"needs a certificate": func(c *verbena.Config) { c.Key, c.TLS = nil, new(tls.Config) },
	} {
		cfg := withKey(1)
		change(&cfg)
		expect.Err(t, expect.ErrOf(cfg.Listen(anyPort)), verbena.ErrInvalid, mention)
	}
}

// They come from the holder's own address, and outnumber every queue but the kernel's.
func TestStrangersWhoStallKeepNoHolderOut(t *testing.T) {
	ln := listen(t, withKey(1), anyPort)
	for i := range 2500 {
		conn := expect.Value(net.Dial("tcp", ln.Addr().String()))(t)
		defer conn.Close()
		expect.Value(io.WriteString(conn, []string{"", "\x16", "\x16\x03\x01\x02\x00\x01\x00\x01", iwarp.Magic}[i%4]))(t)
	}
	cfg := withKey(1)
	cfg.PeerTimeout = 4 * time.Second // less than the strangers may stay
	exchange(t, dial(t, cfg, ln.Addr().String()), accept(t, ln))
}
