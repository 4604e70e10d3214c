package ring

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestCloseDeliversWhatWasPublished(t *testing.T) {
	a, b := pair(t, bothWays(9000), bothWays(9000))
	expect.OK(t, publish(expect.Within(t, patience), a, 0, defaultSlots))
	expect.OK(t, a.Close())
	for range defaultSlots {
		expect.OK(t, receive(t, b).Release())
	}
	for _, err := range []error{expect.ErrOf(b.Recv(t.Context())), expect.ErrOf(b.Acquire(t.Context()))} {
		if err != io.EOF { //nolint:errorlint // it must be bare
			t.Errorf("got %v, want io.EOF", err)
		}
	}
	expect.OK(t, b.Close())
	expect.OK(t, a.Close())
	expect.Err(t, expect.ErrOf(a.Recv(t.Context())), verbena.ErrClosed)
	expect.Err(t, expect.ErrOf(a.Acquire(t.Context())), verbena.ErrClosed)
}

// The last reply's acknowledgement is still held back when its receiver leaves.
func TestCloseAfterTheLastReplyIsClean(t *testing.T) {
	for range 10 {
		a, b := pair(t, bothWays(10), bothWays(10))
		expect.OK(t, publish(expect.Within(t, patience), b, 0, 1))
		receive(t, a)
		expect.OK(t, a.Close())
		expect.OK(t, b.Close())
	}
}

func TestCloseWakesWaiters(t *testing.T) {
	cfg := bothWays(10)
	cfg.Slots = 1
	a, _ := pair(t, cfg, cfg)
	expect.OK(t, publish(expect.Within(t, patience), a, 0, 1))
	errs := make(chan error)
	for range 2 {
		go func() { errs <- expect.ErrOf(a.Recv(expect.Within(t, patience))) }()
		go func() { errs <- expect.ErrOf(a.Acquire(expect.Within(t, patience))) }()
	}
	eventually(t, a, "all wait", func() bool { return a.callers.Sleepers() == 3 && a.callers.Polling() })
	expect.OK(t, a.Close())
	for range 4 {
		expect.Err(t, <-errs, verbena.ErrClosed)
	}
}

func TestCloseReportsFramesLeftBehind(t *testing.T) {
	sender, receiver := bothWays(10), bothWays(10)
	sender.DropOldest, receiver.Slots = true, 1
	a, b := pair(t, sender, receiver)
	expect.OK(t, publish(t.Context(), a, 0, 1))
	receive(t, b)
	expect.OK(t, publish(t.Context(), a, 1, 2))
	a.cfg.RDMA.PeerTimeout = moment // the connection has its own copy
	expect.Err(t, a.Close(), verbena.ErrTimeout, "made no room")
	expect.Err(t, expect.ErrOf(b.Recv(expect.Within(t, patience))), io.ErrUnexpectedEOF)
}

func TestCloseWaitsForASlowReceiver(t *testing.T) {
	const frames, timeout = 8, time.Second
	sender, receiver := bothWays(10), bothWays(10)
	sender.DropOldest, sender.Slots, receiver.Slots = true, 2*frames, 1
	a, b := pair(t, sender, receiver)
	expect.OK(t, publish(t.Context(), a, 0, frames))
	a.cfg.RDMA.PeerTimeout = timeout
	closed := make(chan error, 1)
	go func() { closed <- a.Close() }()
	for range frames {
		f := receive(t, b)
		time.Sleep(timeout / 5)
		expect.OK(t, f.Release())
	}
	expect.OK(t, <-closed)
	expect.Err(t, expect.ErrOf(b.Recv(expect.Within(t, patience))), io.EOF)
}

func TestCloseReportsFramesThatThePeerLeftTooEarlyFor(t *testing.T) {
	a, b := pair(t, bothWays(10), bothWays(10))
	slot, err := a.Acquire(expect.Within(t, patience))
	expect.OK(t, err)
	a.mu.Lock()
	a.out.room = 0 // so that the frame is still queued
	a.mu.Unlock()
	expect.OK(t, slot.Publish(1))
	expect.OK(t, b.Close())
	expect.Err(t, a.Close(), io.EOF, "from number 0", "the peer closed the ring first")
}

// On a device, that is the first sign of a killed peer if a frame is on its way.
func TestVanishedSlotsAreAnUnexpectedEnd(t *testing.T) {
	a, b := pair(t, bothWays(10), bothWays(10))
	slot, err := a.Acquire(expect.Within(t, patience))
	expect.OK(t, err)
	expect.OK(t, b.in.region.Close())
	_ = slot.Publish(10) // it may be the first to learn of it
	expect.Err(t, expect.ErrOf(a.Recv(expect.Within(t, patience))), io.ErrUnexpectedEOF)
}

var victimRole = flag.String("victim", "",
	"exchange frames until killed: dial this `address`, or if it is \"listen\" print one and accept")

// playVictim is the other process of TestKilledPeer.
func playVictim(t *testing.T, cfg Config) {
	var r *Ring
	if *victimRole == "listen" {
		ln := listen(t, cfg)
		fmt.Println(ln.Addr())
		r = accept(t, ln)
	} else {
		r = dial(t, cfg, *victimRole)
	}
	go func() { _ = publish(t.Context(), r, 0, 1<<62) }()
	consume(t, r, 1<<62)
}

func startVictim(t *testing.T, cfg Config, itListens bool) (*exec.Cmd, *Ring) {
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^TestKilledPeer$", "-wires", string(underTest.Wire))
	if underTest.Provider == verbena.ProviderVerbs {
		host, _, _ := net.SplitHostPort(anyPort)
		victim.Args = append(victim.Args, "-verbs", host)
	}
	if !itListens {
		ln := listen(t, cfg)
		victim.Args = append(victim.Args, "-victim", ln.Addr().String())
		expect.OK(t, victim.Start())
		return victim, accept(t, ln)
	}
	victim.Args = append(victim.Args, "-victim", "listen")
	output, err := victim.StdoutPipe()
	expect.OK(t, err)
	expect.OK(t, victim.Start())
	var address string
	expect.OK(t, expect.ErrOf(fmt.Fscanln(output, &address)))
	return victim, dial(t, cfg, address)
}

func TestKilledPeer(t *testing.T) {
	cfg := bothWays(200_000)
	if *victimRole != "" {
		playVictim(t, cfg)
		return
	}
	cfg.RDMA.PeerTimeout = 2 * time.Second
	if underTest.Provider == verbena.ProviderVerbs {
		cfg.RDMA.PeerTimeout = patience // its kernel says goodbye for it
	}
	for _, c := range []struct{ drop, itListens bool }{{false, false}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			cfg := cfg
			cfg.DropOldest, cfg.Slots = c.drop, 4
			victim, r := startVictim(t, cfg, c.itListens)
			ctx, sending := expect.Within(t, patience), make(chan error)
			go func() {
				var err error
				for seq := uint64(0); err == nil; seq++ {
					err = publish(ctx, r, seq, seq+1)
					time.Sleep(time.Millisecond)
				}
				sending <- err
			}()
			for range 10 {
				expect.OK(t, receive(t, r).Release())
			}
			expect.OK(t, victim.Process.Kill())
			_ = victim.Wait()

			f, err := r.Recv(ctx)
			for ; err == nil; f, err = r.Recv(ctx) {
				wantWhole(t, f)
				expect.OK(t, f.Release())
			}
			for _, err := range []error{err, <-sending} {
				if !errors.Is(err, verbena.ErrTimeout) && !errors.Is(err, io.ErrUnexpectedEOF) {
					t.Errorf("got %v, want a timeout or an unexpected end", err)
				}
			}
		})
	}
}
