package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
)

func wantFigures(t *testing.T, r Result, verify bool) {
	t.Helper()
	for _, figure := range []*float64{r.Gbps, r.MsgPerSecond} {
		if (figure != nil && *figure > 0) != (r.Mode == Bandwidth) {
			t.Errorf("%v %v: a rate is %v", r.Op, r.Mode, figure)
		}
	}
	for _, figure := range []*float64{r.P50, r.P99, r.P999} {
		if (figure != nil) != (r.Mode == Latency) {
			t.Errorf("%v %v: a percentile is %v", r.Op, r.Mode, figure)
		}
	}
	if (r.Verified != nil) != verify || verify && !*r.Verified {
		t.Errorf("%v %v: verified = %v, with verify %v", r.Op, r.Mode, r.Verified, verify)
	}
	if r.Retransmits == nil {
		t.Errorf("%v %v: retransmits are missing", r.Op, r.Mode)
	}
}

func runOne(t *testing.T, c Client) {
	t.Helper()
	outcome, err := c.Run(t.Context())
	if err != nil || len(outcome.Results) != 1 {
		t.Fatalf("Run = %d results, %v", len(outcome.Results), err)
	}
	wantFigures(t, outcome.Results[0], c.Options.Verify)
}

func TestEveryOperationAndMode(t *testing.T) {
	for name, opts := range everyKind() {
		sizes := []int64{1, reportSize + 1, 9001} // the least, a note's, and several packets
		if opts.onlyAtomics() {
			sizes = []int64{atomicSize}
		}
		for _, opts.Size = range sizes {
			for _, opts.Verify = range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%d/verify=%v", name, opts.Size, opts.Verify), func(t *testing.T) {
					opts := opts
					if opts.Iters = 70; opts.Mode != Latency {
						opts.Depth = 4 // so that the window is used many times over
					}
					runOne(t, newClient(t, honestly, opts))
				})
			}
		}
	}
}

func TestTimedRuns(t *testing.T) {
	for name, opts := range everyKind() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts.Duration, opts.Verify = 10*time.Millisecond, true
			runOne(t, newClient(t, honestly, opts))
		})
	}
}

func TestManyConnections(t *testing.T) {
	c := newClient(t, honestly, Options{Conns: 2 * maxHandshakes, Size: 100, Iters: 5, Verify: true, Bidirectional: true})
	outcome, err := c.Run(t.Context())
	if err != nil || len(outcome.Results) != 4 {
		t.Fatalf("Run = %d results, %v", len(outcome.Results), err)
	}
	for _, r := range outcome.Results {
		wantFigures(t, r, true)
	}
}

func dialOne(t *testing.T, accept acceptFunc, opts Options) *group {
	t.Helper()
	address, _ := listen(t, accept)
	g, err := dialGroup(t.Context(), loopback, address, opts.plan()[0], opts.conns(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.close(true) })
	return g
}

func TestARoundCountsItersOnEachConnectionEachWay(t *testing.T) {
	g := dialOne(t, honestly, Options{Ops: []Op{Write}, Size: 64, Iters: 100, Conns: 3, Bidirectional: true})
	for rounds := uint64(1); rounds <= 2; rounds++ {
		if _, err := g.round(t.Context(), 0); err != nil {
			t.Fatal(err)
		}
		if got, want := g.totals().completed, rounds*100*3*2; got != want {
			t.Errorf("after round %d, %d messages have completed, want %d", rounds, got, want)
		}
	}
}

func TestSendsNeverMeetAnEmptyReceiveQueue(t *testing.T) {
	dawdle := acceptAnd(func(f *flow) {
		f.poster = postFunc(func(ops []verbena.Op) (int, error) {
			time.Sleep(2 * time.Millisecond)
			return f.conn.Post(ops)
		})
	})
	for _, depth := range []int{1, DefaultDepth, maxTwoSidedDepth} {
		g := dialOne(t, dawdle, Options{Ops: []Op{Send}, Mode: Bandwidth, Size: 8, Depth: depth, Iters: uint64(10 * depth)})
		if _, err := g.measure(t.Context(), 0); err != nil {
			t.Fatal(err)
		}
		if n := g.flows[0].conn.Stats().NotReady; n != 0 {
			t.Errorf("depth %d: the server had no receive %d times", depth, n)
		}
	}
}

func TestMeasuringAllocatesNothing(t *testing.T) {
	for name, opts := range everyKind() {
		t.Run(name, func(t *testing.T) {
			opts.Size, opts.Depth = atomicSize, 4
			g := dialOne(t, honestly, opts)
			r := newRound(g, 0, new(watchdog))
			err := r.begin()
			allocs := testing.AllocsPerRun(300, func() { err = errors.Join(err, r.step(t.Context())) })
			if err != nil || allocs != 0 {
				t.Errorf("a step allocates %v times; error %v", allocs, err)
			}
		})
	}
}

func TestInterruptKeepsWhatWasMeasured(t *testing.T) {
	for name, opts := range everyKind() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts.Iters, opts.Verify = maxIters, true
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			g := dialOne(t, honestly, opts)
			f := g.flows[0]
			f.poster = eachMessage(f.poster, func(int, *verbena.Op) {
				if warmedUp := f.quota > maxIters; warmedUp {
					interrupt()
				}
			})
			result, err := g.measure(ctx, 0)
			if result == nil || err != nil {
				t.Fatalf("measure = %v, %v", result, err)
			}
			wantFigures(t, *result, true)
		})
	}
}

func TestMinGbps(t *testing.T) {
	c := newClient(t, honestly, Options{Ops: []Op{Read}, Iters: 5, MinGbps: 1e9})
	outcome, err := c.Run(t.Context())
	if len(outcome.Results) != 1 || err == nil || !strings.Contains(err.Error(), "below --min-gbps") {
		t.Errorf("Run = %d results, %v", len(outcome.Results), err)
	}
}

func TestClientNoticesAServerThatLeaves(t *testing.T) {
	for name, opts := range everyKind() {
		t.Run(name, func(t *testing.T) {
			opts.Duration = time.Hour
			var serverConn atomic.Pointer[verbena.Conn]
			c := newClient(t, acceptAnd(func(f *flow) { serverConn.Store(f.conn) }), opts)
			c.intercept = func(next poster) poster {
				return eachMessage(next, func(number int, _ *verbena.Op) {
					if number == 3 {
						go serverConn.Load().Close()
					}
				})
			}
			if _, err := c.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "the server disconnected") {
				t.Errorf("Run = %v", err)
			}
		})
	}
}

// acceptThen sets a connection up honestly, and then leaves it to run.
func acceptThen(run func(context.Context, *flow) error) acceptFunc {
	return func(conn *verbena.Conn) (func(context.Context) error, error) {
		f, err := Server{}.acceptFlow(conn, unmetered)
		return func(ctx context.Context) error {
			err := run(ctx, f)
			<-conn.Done()
			return err
		}, err
	}
}

func TestClientGivesUpOnAMuteServer(t *testing.T) {
	mute := acceptThen(func(context.Context, *flow) error { return nil })
	for name, opts := range everyKind() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts.Size, opts.Iters = atomicSize, 5
			g := dialOne(t, mute, opts)
			g.timeout = 50 * time.Millisecond
			if result, err := g.measure(t.Context(), 0); result != nil || !errors.Is(err, verbena.ErrTimeout) {
				t.Errorf("measure = %v, %v", result, err)
			}
		})
	}
}

func TestClientRefusesNonsense(t *testing.T) {
	for name, length := range map[string]int{
		"an unknown message":  3,
		"an unearned credit":  noteCredit.size(DefaultBandwidthSize),
		"a note for a server": noteBegin.size(DefaultBandwidthSize),
	} {
		t.Run(name, func(t *testing.T) {
			babble := acceptThen(func(ctx context.Context, f *flow) error { return f.conn.Send(ctx, make([]byte, length)) })
			if _, err := newClient(t, babble, Options{Iters: 5}).Run(t.Context()); !errors.Is(err, errProtocol) {
				t.Errorf("Run = %v", err)
			}
		})
	}
}

func TestClientRecognisesAnotherKindOfServer(t *testing.T) {
	other := func(conn *verbena.Conn) (func(context.Context) error, error) {
		return func(context.Context) error { <-conn.Done(); return nil }, nil
	}
	_, err := newClient(t, other, Options{}).Run(t.Context())
	if err == nil || !strings.Contains(err.Error(), "verbena serve") {
		t.Errorf("Run = %v", err)
	}
}
