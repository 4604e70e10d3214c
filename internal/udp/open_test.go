package udp

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestOpenReportsATakenPort(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		if s, err := Open(mustOpen(t, ip, cfg).Addr(), cfg); s != nil || !errors.Is(err, ErrInUse) {
			t.Fatalf("second Open = %v, %v; want ErrInUse", s, err)
		}
	})
}

func TestIPv6WildcardLeavesIPv4Alone(t *testing.T) {
	needIPv6(t)
	for name, cfg := range configs {
		// Another process may hold any one port on IPv6, but not all that we draw.
		var err error
		for range 10 {
			port := mustOpen(t, loopback4, cfg).Addr().Port()
			var s Socket
			if s, err = Open(netip.AddrPortFrom(netip.IPv6Unspecified(), port), cfg); err == nil {
				s.Close()
				break
			}
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOpenUnmapsItsAddress(t *testing.T) {
	for name, cfg := range configs {
		if got := mustOpen(t, netip.MustParseAddr("::ffff:127.0.0.1"), cfg).Addr(); got.Addr() != loopback4 || got.Port() == 0 {
			t.Errorf("%s: bound to %v", name, got)
		}
	}
}

func TestCapsFollowTheConfig(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		cfg.Buffer = 64 << 10
		caps := mustOpen(t, ip, cfg).Caps()
		if caps.MaxSegments < 1 || (cfg.NoGSO || cfg.Portable) && caps.MaxSegments != 1 {
			t.Errorf("MaxSegments = %d", caps.MaxSegments)
		}
		if want := ip.Is6() || runtime.GOOS == "linux"; caps.KnownHeader != want {
			t.Errorf("KnownHeader = %v, want %v", caps.KnownHeader, want)
		}
		if caps.ReceiveBuffer < cfg.Buffer || caps.ReceiveBuffer > 2*cfg.Buffer {
			t.Errorf("asked for %d bytes of buffer, got %d", cfg.Buffer, caps.ReceiveBuffer)
		}
	})
}

func TestClosedSocketIsHarmless(t *testing.T) {
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		s := mustOpen(t, ip, cfg)
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		heir := mustOpen(t, ip, cfg) // likely to get the same descriptor
		mustSend(t, heir, datagram(heir.Addr(), pattern(8)))

		if got := s.Receive(); len(got) != 0 {
			t.Errorf("Receive = %v", got)
		}
		if _, err := s.Send([]Train{datagram(heir.Addr(), pattern(8))}); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Send: %v", err)
		}
		if err := s.Close(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("second Close: %v", err)
		}
		collect(t, heir, 1)
	})
}

func TestConfigFromEnv(t *testing.T) {
	for list, want := range map[string]Config{
		"":                       {},
		"nogso":                  {NoGSO: true},
		"nogro, portable,":       {NoGRO: true, Portable: true},
		"buffer=1,buffer=212992": {Buffer: 212992},
	} {
		t.Setenv(envName, list)
		if got, err := ConfigFromEnv(); got != want || err != nil {
			t.Errorf("%q: got %+v, %v; want %+v", list, got, err, want)
		}
	}
	for list, hint := range map[string]string{
		"nogso,fast":        "nogso, nogro, noecn, portable and buffer=BYTES",
		"buffer":            "buffer=BYTES",
		"buffer=":           "number of bytes",
		"buffer=0":          "number of bytes",
		"buffer=9999999999": "number of bytes",
	} {
		t.Setenv(envName, list)
		if _, err := ConfigFromEnv(); err == nil || !strings.Contains(err.Error(), hint) || !strings.Contains(err.Error(), envName) {
			t.Errorf("%q: got %v, want an error with %s and %q", list, err, envName, hint)
		}
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add("nogso,nogro,portable,buffer=4096")
	f.Add("buffer=-1,\x1b[2J")
	f.Fuzz(func(t *testing.T, list string) {
		cfg, err := parseConfig(list)
		if cfg.Buffer < 0 || cfg.Buffer > maxBuffer || err != nil && cfg != (Config{}) {
			t.Errorf("got %+v, %v", cfg, err)
		}
	})
}

func TestABufferIsLimitedOnlyIfLinuxGrantedLessThanWasNeeded(t *testing.T) {
	const stock = 2 * 212992
	for _, c := range []struct {
		asked, granted int
		want           bool
	}{
		{0, stock, runtime.GOOS == "linux"},
		{0, 2 * DefaultBuffer, false},
		{stock / 2, stock, false},
		{4 * DefaultBuffer, 2 * DefaultBuffer, false},
	} {
		if got := (Config{Buffer: c.asked}).limitedBy(c.granted); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
