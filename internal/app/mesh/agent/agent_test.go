package agent

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	token    = "correct horse battery staple"
	patience = time.Minute
)

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	hello    = Hello{Timeout: patience}
)

// listen hands each TCP connection to attend, until the test ends.
func listen(t *testing.T, attend func(net.Conn)) (address string) {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var workers sync.WaitGroup
	t.Cleanup(func() {
		ln.Close()
		workers.Wait()
	})
	workers.Go(func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			workers.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				attend(conn)
			})
		}
	})
	return ln.Addr().String()
}

func startAgent(t *testing.T, token string) (address string) {
	t.Helper()
	a := &Agent{Config: verbena.Config{Provider: verbena.ProviderSoft}, Addr: netip.AddrPortFrom(loopback, 0)}
	return listen(t, func(conn net.Conn) {
		if run, err := a.AcceptTCP(t.Context(), conn, token); err != nil {
			Refuse(conn, err.Error())
		} else {
			_ = run()
		}
	})
}

// open begins a run at an agent, and returns an order that would load it.
func open(t *testing.T, address string) (*ControlConn, Order) {
	t.Helper()
	control, err := Dial(t.Context(), address, LeaderMagic, token, nil, hello)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(control.Close)
	inventory, err := control.Open(t.Context(), Selection{})
	if err != nil || len(inventory.Ports) != 1 {
		t.Fatalf("Open = %+v, %v", inventory, err)
	}
	return control, Order{Port: Soft, Target: netip.AddrPortFrom(loopback, inventory.Ports[0].Service), Ticket: inventory.Ticket, Duration: MinDuration}
}

func TestOrdersAreCarriedOutOnlyWithinBounds(t *testing.T) {
	sender, _ := open(t, startAgent(t, token))
	_, order := open(t, startAgent(t, token))
	for want, change := range map[string]func(*Order){
		"takes no part in that mesh": func(o *Order) { o.Ticket[0]++ },
		"lasts from 1ms to 10s":      func(o *Order) { o.Duration = MaxDuration + 1 },
		"waits at most":              func(o *Order) { o.Delay = time.Hour },
		"names no host":              func(o *Order) { o.Target = netip.AddrPort{} },
		"offers no port":             func(o *Order) { o.Port = "mlx5_0:1" },
	} {
		wrong := order
		change(&wrong)
		if got := sender.Measure(t.Context(), wrong); !strings.Contains(got.Err, want) || got.Gbps != 0 {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
	if got := sender.Measure(t.Context(), order); got.Err != "" || got.Gbps <= 0 || got.LeastRTT <= 0 || got.MedianRTT < got.LeastRTT {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyTheTokenOpensAServer(t *testing.T) {
	_, err := Dial(t.Context(), startAgent(t, token), LeaderMagic, token+"s", nil, hello)
	expect.Err(t, err, ErrRefused, "the tokens differ")
	_, err = Dial(t.Context(), startAgent(t, ""), LeaderMagic, "", nil, hello)
	expect.Err(t, err, ErrRefused, "start it with --token")
	_, err = Dial(t.Context(), startAgent(t, token), LeaderMagic, token, nil, Hello{Timeout: 2 * MaxTimeout})
	expect.Err(t, err, ErrRefused, "a timeout is from")
}

func TestAServerObeysOnlyAFewLeaders(t *testing.T) {
	address := startAgent(t, token)
	for range maxRuns {
		open(t, address)
	}
	_, err := Dial(t.Context(), address, LeaderMagic, token, nil, hello)
	expect.Err(t, err, ErrRefused, "limit of 4 meshes")
}

func TestAnotherVersionIsToldSo(t *testing.T) {
	conn, err := net.Dial("tcp", startAgent(t, token))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = conn.Write(append([]byte(LeaderMagic), version+1))
	if answer, _ := io.ReadAll(conn); !bytes.Contains(answer, []byte("versions 2 and 1")) {
		t.Errorf("got %q", answer)
	}
}

// A recording is a connection that keeps what crosses it.
type recording struct {
	net.Conn
	mu         sync.Mutex
	sent, both []byte
}

func (r *recording) Write(b []byte) (int, error) {
	r.mu.Lock()
	r.sent, r.both = append(r.sent, b...), append(r.both, b...)
	r.mu.Unlock()
	return r.Conn.Write(b)
}

func (r *recording) Read(b []byte) (int, error) {
	n, err := r.Conn.Read(b)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.both = append(r.both, b[:n]...)
	return n, err
}

func TestAGreetingHidesTheTokenAndIsGoodOnlyOnce(t *testing.T) {
	answers := make(chan error, 2)
	address := listen(t, func(conn net.Conn) {
		control, err := Answer(conn, token, func(Hello) error { return nil })
		if answers <- err; err == nil {
			<-control.ctx.Done()
			control.Close()
		}
	})
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	first := &recording{Conn: dial()}
	control, err := call(t.Context(), first, LeaderMagic, token, nil, hello)
	if err = errors.Join(err, <-answers); err != nil {
		t.Fatal(err)
	}
	control.Close()
	if bytes.Contains(first.both, []byte(token)) || bytes.Contains(first.both, []byte("proof")) {
		t.Errorf("in clear: %q", first.both)
	}
	_, _ = dial().Write(first.sent)
	if <-answers == nil {
		t.Error("the same bytes were admitted again")
	}
}

func TestAProofIsOfOneConnectionAndOneRole(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		near, far := net.Pipe()
		go func() { _ = tls.Server(far, serverConfig()).Handshake() }()
		dialer, listener, err := proofs(tls.Client(near, &tls.Config{InsecureSkipVerify: true}), token)
		if err != nil {
			t.Fatal(err)
		}
		seen[string(dialer)], seen[string(listener)] = true, true
	}
	if len(seen) != 4 {
		t.Errorf("%d different proofs, want 4", len(seen))
	}
}

func TestAControlConnTellsSilenceFromDeath(t *testing.T) {
	for want, peer := range map[error]func(net.Conn){
		ErrHung:     func(net.Conn) {},
		ErrGone:     func(conn net.Conn) { conn.Close() },
		errProtocol: func(conn net.Conn) { _, _ = conn.Write(bytes.Repeat([]byte{' '}, maxMessage)) },
	} {
		timeout := patience
		if want == ErrHung { //nolint:errorlint // a key of the table
			timeout = MinTimeout
		}
		near, far := net.Pipe()
		control := newControlConn(near, near, newScanner(near), timeout)
		peer(far)
		if _, err := control.Open(t.Context(), Selection{}); !errors.Is(err, want) || !errors.Is(control.Err(), want) {
			t.Errorf("got %v, want %v", err, want)
		}
		control.Close()
	}
}

func TestAnEndThatWasStoppedBlamesItself(t *testing.T) {
	for _, peerLeaves := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			near, far := Pipe(patience)
			defer near.Close()
			defer far.Close()
			if near.lastBeat.Store(new(time.Now().Add(-2 * MaxTimeout))); peerLeaves {
				far.Close()
			}
			_, err := near.receive(t.Context())
			expect.Err(t, err, ErrAway, "was stopped")
		})
	}
}

func TestALeaderThatWasStoppedInAnOrderBlamesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, agent := Pipe(MinTimeout) // so the order runs out before the next beat
		defer agent.Close()
		defer leader.Close()
		leader.lastBeat.Store(new(time.Now().Add(-2 * MaxTimeout)))
		leader.Measure(t.Context(), Order{})
		expect.Err(t, leader.Err(), ErrAway, "was stopped")
	})
}

func TestAnAgentThatBeatsButDoesNothingIsHung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, agent := Pipe(patience)
		defer agent.Close()
		defer leader.Close()
		time.Sleep(10 * MaxTimeout)
		if leader.Err() != nil {
			t.Fatalf("an idle connection ended: %v", leader.Err())
		}
		leader.Measure(t.Context(), Order{})
		expect.Err(t, leader.Err(), ErrHung, "has not finished an order")
	})
}

// FuzzAnswers gives a leader an agent's bytes.
func FuzzAnswers(f *testing.F) {
	f.Add([]byte(`{"inventory":{"ports":[{"name":"a","addresses":["10.0.0.1/8"],"service":1}]}}` + "\n{}\n" + `{"outcome":{"gbps":1e9}}`))
	f.Add([]byte(`{"outcome":{"gbps":-1}}` + "\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		near, far := net.Pipe()
		far.Close()
		control := newControlConn(near, near, newScanner(bytes.NewReader(input)), patience)
		defer control.Close()
		inventory, _ := control.Open(t.Context(), Selection{})
		if o := control.Measure(t.Context(), Order{}); !inventory.valid() || !o.valid() {
			t.Errorf("let through %+v and %+v", inventory, o)
		}
	})
}

// FuzzOrders checks what an agent would carry out, and sends nothing.
func FuzzOrders(f *testing.F) {
	f.Add([]byte(`{"order":{"port":"soft","target":"127.0.0.1:1","duration_ns":1000000}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		var m message
		if readLine(newScanner(bytes.NewReader(input)), &m) != nil || m.Order == nil || m.Order.check() != nil {
			return
		}
		if total := m.Order.Delay + m.Order.Duration; total <= 0 || total > maxDelay+MaxDuration {
			t.Errorf("let through %+v", m.Order)
		}
	})
}

func TestHungNodeWithAKeyIsNoRefusal(t *testing.T) {
	ln := expect.Value(net.Listen("tcp", "127.0.0.1:0"))(t) // whose kernel accepts, as a stopped process's does
	defer ln.Close()
	_, err := Dial(t.Context(), ln.Addr().String(), RankMagic, "", make([]byte, 32), Hello{Timeout: 50 * time.Millisecond})
	if expect.Err(t, err, ErrHung); errors.Is(err, ErrRefused) {
		t.Error(err)
	}
}
