package verbena_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/iwarptcp"
)

// slowHook outlasts every wait after which a dialer tries another way.
const slowHook = 1700 * time.Millisecond

// auto leaves UDP 4791 alone, so that tests can share an address.
func auto() verbena.Config {
	cfg := on(verbena.WireAuto)
	cfg.NoRoCE = true
	return cfg
}

func autoWithTCP() verbena.Config {
	cfg := auto()
	cfg.ListenTCP = true
	return cfg
}

// countHooks gives cfg a Setup hook that takes a while.
func countHooks(cfg *verbena.Config, delay time.Duration) *atomic.Int32 {
	var hooks atomic.Int32
	cfg.Setup = func(*verbena.Conn) error {
		hooks.Add(1)
		time.Sleep(delay)
		return nil
	}
	return &hooks
}

func TestAutoPicksIWARP(t *testing.T) {
	for _, cfg := range []verbena.Config{auto(), autoWithTCP()} {
		ln := listen(t, cfg, anyPort)
		for range 2 { // the second dial remembers the offer
			client, server := dial(t, auto(), ln.Addr().String()), accept(t, ln)
			wantWire(t, verbena.WireIWARP, client, server)
			for _, info := range []verbena.Info{client.Info(), server.Info()} {
				if !info.Atomics || !info.Immediates || !info.Reads || !info.ConfirmsDelivery || !info.WaitsForReceiver {
					t.Errorf("between two Verbena ends, something is missing: %+v", info)
				}
			}
			if ours, theirs := client.Info(), server.Info(); ours.RemoteAddr != ln.Addr() || theirs.LocalAddr != ln.Addr() || ours.LocalAddr != theirs.RemoteAddr {
				t.Errorf("the listener is at %v, but the ends have %+v and %+v", ln.Addr(), ours, theirs)
			}
		}
	}
}

var udpSettings = map[string]func(*verbena.Config){
	"MTU":   func(c *verbena.Config) { c.MTU = 1024 },
	"DCQCN": func(c *verbena.Config) { c.DCQCN.Params = map[string]int{"rp_ai_rate": 10} },
	"Tap":   func(c *verbena.Config) { c.Tap = func([]byte) {} },
}

func TestUDPSettingAtEitherEndPicksUDP(t *testing.T) {
	for name, set := range udpSettings {
		t.Run(name, func(t *testing.T) {
			cfg := autoWithTCP()
			set(&cfg)
			for _, ends := range [][2]verbena.Config{{cfg, autoWithTCP()}, {auto(), cfg}} {
				client, server := pair(t, ends[0], ends[1])
				wantWire(t, verbena.WireDirect, client, server)
			}
			cfg.Wire = verbena.WireIWARP
			expect.Err(t, expect.ErrOf(cfg.Listen(anyPort)), verbena.ErrInvalid, name[1:], "iwarp")
		})
	}
}

func TestDCQCNInTheDialersHookPicksUDP(t *testing.T) {
	ln, cfg := listen(t, auto(), anyPort), auto()
	cfg.Setup = func(c *verbena.Conn) error {
		return c.SetDCQCN(verbena.DCQCN{Params: map[string]int{"rp_ai_rate": 10}})
	}
	for range 2 { // with no offer remembered, and with one
		wantWire(t, verbena.WireDirect, dial(t, cfg, ln.Addr().String()), accept(t, ln))
		wantWire(t, verbena.WireIWARP, dial(t, auto(), ln.Addr().String()), accept(t, ln))
	}
}

// listenWithNeighbour listens with Verbena and then with net.Listen on the same number.
func listenWithNeighbour(t *testing.T, cfg verbena.Config) (*verbena.Listener, net.Listener) {
	t.Helper()
	for tries := 1; ; tries++ { // any other socket of the machine may have that TCP port
		ln := listen(t, cfg, anyPort)
		neighbour, err := net.Listen("tcp", ln.Addr().String())
		if err == nil {
			return ln, neighbour
		}
		if tries == 20 {
			t.Fatal(err)
		}
	}
}

func TestTCPServerOnTheSameNumberIsLeftAlone(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[verbena.Wire]verbena.Config{verbena.WireIWARP: auto(), verbena.WireDirect: direct()} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			hooks := countHooks(&cfg, slowHook)
			ln, neighbour := listenWithNeighbour(t, cfg)
			visits := serveTCP(t, neighbour, func(net.Conn) {})
			wantWire(t, want, dial(t, auto(), ln.Addr().String()), accept(t, ln))
			wantNoAccept(t, ln)
			if visits.Load() != 0 || hooks.Load() != 1 {
				t.Errorf("the TCP server got %d connections, and the hook ran %d times", visits.Load(), hooks.Load())
			}
		})
	}
}

func TestOfferedPortNeedsTheToken(t *testing.T) {
	cfg := auto()
	hooks := countHooks(&cfg, 0)
	ln := listen(t, cfg, anyPort)
	var seen atomic.Pointer[iwarptcp.Offer]
	r := newRelay(t, ln, func(datagram []byte) int {
		p := packetOf(datagram)
		if message, _ := wire.ParseMessage(&p); message.Kind == wire.REJ && message.Reason == wire.ReasonRedirect {
			seen.Store(new(iwarptcp.ParseOffer(message.PrivateData)))
		}
		return 1
	})
	wantWire(t, verbena.WireIWARP, dial(t, auto(), r.address), accept(t, ln))
	offered := netip.AddrPortFrom(ln.Addr().Addr(), seen.Load().Port).String()

	wrong := seen.Load().Token
	wrong[len(wrong)-1]++
	for name, request := range map[string]iwarp.Startup{
		"a device":      {},
		"no token":      {Verbena: true},
		"a zero token":  {Verbena: true, Extension: &iwarp.Extension{Hello: iwarp.Hello{Version: 1}}},
		"a wrong token": {Verbena: true, Extension: &iwarp.Extension{Hello: iwarp.Hello{Version: 1}, Token: wrong}},
	} {
		request.Revision, request.CRC = 2, true
		conn := expect.Value(net.Dial("tcp", offered))(t)
		expect.OK(t, conn.SetDeadline(time.Now().Add(patience)))
		expect.Value(conn.Write(request.Append(nil)))(t)
		if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: got %d bytes and %v, want the connection closed", name, n, err)
		}
		conn.Close()
	}
	expect.Err(t, expect.ErrOf(on(verbena.WireIWARP).Dial(t.Context(), offered)), verbena.ErrRefused)
	if n := hooks.Load(); n != 1 {
		t.Errorf("the hook ran %d times, want once", n)
	}
}

// A relay has the port that is dialed. It passes on one protocol, and refuses or ignores the other.
func TestAutoGetsThroughOneOpenProtocol(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		want    verbena.Wire
		refuses bool
	}{
		"TCP is refused": {verbena.WireDirect, true}, "TCP is ignored": {verbena.WireDirect, false},
		"UDP is refused": {verbena.WireIWARP, true}, "UDP is ignored": {verbena.WireIWARP, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg, dialer := autoWithTCP(), auto()
			hooks, dialerHooks := countHooks(&cfg, 0), countHooks(&dialer, 0)
			ln := listen(t, cfg, anyPort)
			udp, tcp := bothPorts(t, "127.0.0.1")
			var blocked io.Closer = tcp
			if c.want == verbena.WireDirect {
				newRelayOn(t, udp, ln, passAll)
			} else {
				newTCPRelay(t, tcp, ln)
				blocked = udp
			}
			if c.refuses {
				blocked.Close()
			}
			wantWire(t, c.want, dial(t, dialer, tcp.Addr().String()), accept(t, ln))
			wantNoAccept(t, ln)
			if hooks.Load() != 1 || dialerHooks.Load() != 1 {
				t.Errorf("the listener's hook ran %d times and the dialer's %d", hooks.Load(), dialerHooks.Load())
			}
		})
	}
}

func TestSlowHookRunsOnceWithBothPortsOpen(t *testing.T) {
	t.Parallel()
	cfg := autoWithTCP()
	hooks := countHooks(&cfg, slowHook)
	ln := listen(t, cfg, anyPort)
	wantWire(t, verbena.WireIWARP, dial(t, auto(), ln.Addr().String()), accept(t, ln))
	wantNoAccept(t, ln)
	if n := hooks.Load(); n != 1 {
		t.Errorf("the hook ran %d times", n)
	}
}

// Each listener is dialed while the offer of the one before is still remembered.
func TestRestartedListenerIsReached(t *testing.T) {
	address := ownHost(t) + ":7174"
	for _, cfg := range []verbena.Config{
		auto(), auto(), autoWithTCP(), autoWithTCP(), auto(), direct(), autoWithTCP(), direct(), auto(), on(verbena.WireIWARP),
	} {
		want := verbena.WireIWARP
		if cfg.Wire == verbena.WireDirect {
			want = cfg.Wire
		}
		ln := listen(t, cfg, address)
		client, server := dial(t, auto(), address), accept(t, ln)
		wantWire(t, want, client, server)
		expect.OK(t, errors.Join(client.Close(), server.Close(), ln.Close()))
	}
}

func TestRejectionOnTCP(t *testing.T) {
	for _, cfg := range []verbena.Config{auto(), autoWithTCP(), on(verbena.WireIWARP)} {
		var hooks atomic.Int32
		rejecting := cfg
		rejecting.Setup = func(*verbena.Conn) error {
			hooks.Add(1)
			return &verbena.RejectedError{Reason: "not today"}
		}
		wantRejection(t, expect.ErrOf(cfg.Dial(t.Context(), listen(t, rejecting, anyPort).Addr().String())), "not today")
		if n := hooks.Load(); n != 1 {
			t.Errorf("the hook ran %d times", n)
		}
	}
}

func TestDialingAServerThatIsNotIWARP(t *testing.T) {
	for name, c := range map[string]struct {
		handle  func(net.Conn)
		want    error
		mention string
	}{
		"it greets": {func(c net.Conn) { _, _ = io.WriteString(c, "220 ready\r\n") }, verbena.ErrRefused, "another protocol"},
		"it closes": {func(c net.Conn) { c.Close() }, verbena.ErrRefused, "without a reply"},
		"it waits":  {func(net.Conn) {}, verbena.ErrTimeout, "no iWARP reply"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			udp, tcp := bothPorts(t, "127.0.0.1")
			udp.Close()
			serveTCP(t, tcp, c.handle)
			cfg := on(verbena.WireIWARP)
			if errors.Is(c.want, verbena.ErrTimeout) {
				cfg.PeerTimeout = briefTimeout
			}
			expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), tcp.Addr().String())), c.want, c.mention)
		})
	}
}

func TestDialerWhoseFirstFrameIsDamagedIsNotAccepted(t *testing.T) {
	ln := listen(t, on(verbena.WireIWARP), anyPort)
	conn := expect.Value(net.Dial("tcp", ln.Addr().String()))(t)
	defer conn.Close()
	expect.OK(t, conn.SetDeadline(time.Now().Add(patience)))
	request := iwarp.Startup{Revision: 2, CRC: true, Enhanced: true, IRD: 1, ORD: 1, Ready: iwarp.ReadyByWrite}
	expect.Value(conn.Write(request.Append(nil)))(t)
	expect.Value(iwarp.ReadStartup(conn, true))(t)
	emptyWriteWithZeroCRC := [20]byte{0, 14, 0xc1, 0x40}
	expect.Value(conn.Write(emptyWriteWithZeroCRC[:]))(t)
	if terminate := expect.Value(io.ReadAll(conn))(t); len(terminate) == 0 {
		t.Error("the listener sent no Terminate")
	}
	wantNoAccept(t, ln)
}

// A program may try RDMA first, and then another protocol on the same port number.
func TestWebServerAloneOnThePortRefuses(t *testing.T) {
	udp, tcp := bothPorts(t, "127.0.0.1")
	udp.Close()
	server := http.Server{ReadHeaderTimeout: time.Hour}
	go func() { _ = server.Serve(tcp) }()
	defer server.Close()
	cfg := auto()
	cfg.PeerTimeout = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if expect.Err(t, expect.ErrOf(cfg.Dial(ctx, tcp.Addr().String())), verbena.ErrRefused); ctx.Err() != nil {
		t.Error("the dial waited for the server")
	}
}

func TestSilentServerAloneOnThePortDoesNotHideTheRefusal(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reports that a UDP port is closed")
	}
	t.Parallel()
	udp, tcp := bothPorts(t, "127.0.0.1")
	udp.Close()
	serveTCP(t, tcp, func(net.Conn) {})
	expect.Err(t, expect.ErrOf(auto().Dial(expect.Within(t, 2*time.Second), tcp.Addr().String())), verbena.ErrRefused)
}

// The offered port takes connections and says nothing, which costs a patient dialer over a second.
func TestImpatientDialerGetsThroughByUDP(t *testing.T) {
	t.Parallel()
	ln := listen(t, autoWithTCP(), anyPort)
	udp, tcp := bothPorts(t, "127.0.0.1")
	newRelayOn(t, udp, ln, passAll)
	visits := serveTCP(t, tcp, func(net.Conn) {})
	connect := func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		c, err := auto().Dial(ctx, tcp.Addr().String())
		if err == nil {
			if wire := c.Info().Wire; wire != verbena.WireDirect {
				t.Errorf("connected on %s", wire)
			}
			c.Close()
		}
		return err == nil
	}
	expect.Eventually(t, "a dial succeeds", connect)
	before := visits.Load()
	if expect.Eventually(t, "another succeeds", connect); before == 0 || visits.Load() != before {
		t.Errorf("TCP was tried %d times, and then %d more", before, visits.Load()-before)
	}
}

func TestDialersThatNeverConfirmMakeWay(t *testing.T) {
	t.Parallel()
	cfg := on(verbena.WireIWARP)
	cfg.PeerTimeout = time.Hour
	ln := listen(t, cfg, anyPort)
	request := iwarp.Startup{Revision: 2, CRC: true, Enhanced: true, IRD: 1, ORD: 1, Ready: iwarp.ReadyByWrite}
	for range 300 { // more than a listener holds half open
		conn := expect.Value(net.Dial("tcp", ln.Addr().String()))(t)
		defer conn.Close()
		expect.Value(conn.Write(request.Append(nil)))(t)
	}
	exchange(t, dial(t, on(verbena.WireIWARP), ln.Addr().String()), accept(t, ln))
}
