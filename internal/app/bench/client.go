package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench/explain"
)

// warmUpTime lets caches, windows and timers settle. A counted run's warm-up also
// ends at the count.
const warmUpTime = 100 * time.Millisecond

var errDisconnected = errors.New("the server disconnected; if it is still running, its log says why")

// A Client measures against one server.
type Client struct {
	// Config's queue depths, Domain, Queue, Setup and MaxMessage are not used. Its
	// TrafficClass and DCQCN apply at the server too.
	Config  verbena.Config
	Address string
	Options Options
	// OnConnect, if set, is told of the first connection, OnGPUs of how it reaches any
	// GPUs, and the others of each result.
	OnConnect   func(verbena.Info)
	OnGPUs      func(GPUs)
	OnResult    func(Result)
	OnTCPResult func(Result)

	session   *clientSession      // nil unless the run needs one
	gpu       *openGPU            // nil unless the client uses one
	intercept func(poster) poster // for tests

	idleRoundTrip time.Duration // the kernel's least on a new iwarp connection, or 0
}

// An Outcome is what a run measured, and how it reached the server.
type Outcome struct {
	Info        verbena.Info // zero if it never did
	Results     []Result
	Explanation *explain.Explanation // nil if no measurement ran to its end

	// TCP is the baseline, and TCPErr why it is incomplete, which does not fail a run.
	TCP    []Result
	TCPErr error

	Timeline *Timeline // nil unless it was asked for
	GPUs     *GPUs     // likewise
}

// Run makes the measurements in turn. It goes on after a failed verification and
// stops at any other error, or when ctx ends. The outcome holds all that was
// measured, even with an error.
func (c Client) Run(ctx context.Context) (Outcome, error) {
	if err := c.Options.Check(); err != nil {
		return Outcome{}, err
	}
	if len(c.Options.Via) > 0 {
		return c.runVia(ctx)
	}
	if index := c.Options.GPU; index != nil {
		var err error
		if c.gpu, err = open(*index); err != nil {
			return Outcome{}, err
		}
		defer c.gpu.Close()
	}
	if err := c.openSession(ctx); err != nil {
		return Outcome{}, err
	}
	outcome, err := c.measureAll(ctx)
	outcome.Timeline = c.closeSession(ctx)
	outcome.Explanation = c.explain(outcome)
	return outcome, err
}

func (c *Client) measureAll(ctx context.Context) (Outcome, error) {
	var outcome Outcome
	var mismatch error
	atomics := true
	for _, r := range c.Options.plan() {
		if r.op == Atomic && !atomics {
			continue
		}
		r.describe = !outcome.Info.RemoteAddr.IsValid()
		err := c.connectAndMeasure(ctx, r, &outcome)
		if err != nil && r.op == Atomic && len(c.Options.Ops) == 0 && strings.Contains(err.Error(), noAtomics) {
			atomics, err = false, nil
			lacking := "the server"
			if outcome.Info.Provider == verbena.ProviderVerbs && !outcome.Info.Atomics {
				lacking = outcome.Info.Device
			}
			c.warn(lacking + " has no atomics, so they are left out")
		}
		if errors.Is(err, errMismatch) {
			mismatch, err = cmp.Or(mismatch, err), nil
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return outcome, cmp.Or(mismatch, err)
		}
	}
	if c.Options.TCP {
		if outcome.TCP, outcome.TCPErr = c.measureTCP(ctx, outcome.Info.RemoteAddr); ctx.Err() != nil {
			return outcome, cmp.Or(mismatch, ctx.Err())
		}
	}
	return outcome, cmp.Or(mismatch, c.Options.checkMinimum(outcome.Results))
}

func (c *Client) connectAndMeasure(ctx context.Context, r request, outcome *Outcome) error {
	if c.session != nil {
		r.session = c.session.key
	}
	var gpus *gpuPool
	if r.anyGPU {
		gpus = c.gpu.newPool()
	}
	g, err := dialGroup(ctx, c.Config, c.Address, r, c.Options.conns(), gpus)
	if err != nil {
		return err
	}
	if c.session != nil {
		for _, f := range g.flows {
			c.session.recorder.add(f.conn)
		}
	}
	if !outcome.Info.RemoteAddr.IsValid() {
		outcome.Info = g.flows[0].conn.Info()
		c.Config, c.Address = samePath(c.Config, outcome.Info)
		if c.OnConnect != nil {
			c.OnConnect(outcome.Info)
		}
	}
	if n := g.countOffWire(outcome.Info.Wire); n > 0 {
		c.warn(fmt.Sprintf("%d of %d connections for %v fell back from iwarp to UDP; name one wire with --wire", n, len(g.flows), r.op))
	}
	// Later, TCP's estimate includes the queue that the measurement makes.
	if trip := g.flows[0].conn.Stats().RoundTrip; trip > 0 {
		c.idleRoundTrip = min(cmp.Or(c.idleRoundTrip, trip), trip)
	}
	if c.intercept != nil {
		for _, f := range g.flows {
			f.poster = c.intercept(f.poster)
		}
	}
	result, err := c.measure(ctx, g, outcome)
	if result != nil {
		outcome.Results = append(outcome.Results, *result)
		if c.OnResult != nil {
			c.OnResult(*result)
		}
	}
	g.close(err == nil)
	if errors.Is(err, io.EOF) {
		err = errDisconnected
	}
	if err != nil {
		return fmt.Errorf("%v %v, %d bytes: %w", r.op, r.mode, r.size, err)
	}
	return nil
}

func (c *Client) measure(ctx context.Context, g *group, outcome *Outcome) (*Result, error) {
	if !c.Options.registers() {
		if err := c.learnGPUs(ctx, g, outcome); err != nil {
			return nil, err
		}
		return g.measure(ctx, c.Options.duration())
	}
	result, err := g.measureRegistration(ctx, c.Options.duration(), c.gpu)
	if err != nil {
		return nil, err
	}
	return result, c.learnGPUs(ctx, g, outcome) // only now has it made a buffer
}

// learnGPUs notes how the first measurement's messages reach each end's GPU.
func (c *Client) learnGPUs(ctx context.Context, g *group, outcome *Outcome) (err error) {
	if !c.Options.usesGPU() || outcome.GPUs != nil {
		return nil
	}
	gpus := GPUs{Client: c.gpu.describe()}
	if g.serverGPU != 0 {
		if gpus.Server, err = readServerGPU(ctx, g.flows[0].conn); err != nil {
			return err
		}
	}
	if outcome.GPUs = &gpus; c.OnGPUs != nil {
		c.OnGPUs(gpus)
	}
	return nil
}

// measure warms up, and then measures for duration, or for the request's count if
// that is 0. A run that ctx cuts short still has a result.
func (g *group) measure(ctx context.Context, duration time.Duration) (*Result, error) {
	if _, err := g.round(ctx, warmUpTime); err != nil || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	before := g.totals()
	timing, err := g.round(ctx, duration)
	after := g.totals()
	if err != nil && (ctx.Err() == nil || timing.answered == 0) {
		return nil, cmp.Or(ctx.Err(), err)
	}

	result := &Result{Op: g.op, Mode: g.mode, Size: g.size}
	if g.mode == Latency {
		result.setLatency(timing.roundTrips)
	} else {
		result.setBandwidth(float64(after.completed-before.completed), timing.elapsed)
	}
	if err != nil { // interrupted, and the server's reports never came
		return result, ctx.Err()
	}
	result.cost = g.cost(before, after)
	if g.flows[0].conn.Info().Provider == verbena.ProviderSoft {
		result.Retransmits = new(result.cost.client.Retransmits + result.cost.server.Retransmits)
	}
	if g.verify {
		err = g.verdict()
		result.Verified = new(err == nil)
	}
	return result, err
}

func (g *group) verdict() error {
	for _, f := range g.flows {
		if err := f.verdict(); err != nil {
			return err
		}
	}
	return nil
}
