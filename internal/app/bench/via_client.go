package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/internal/fifo"
)

// A viaRun is a client's run over several links. All its measurements share one peer.
type viaRun struct {
	peer    *bulk.Peer
	local   *bulk.Region
	remote  bulk.Remote
	timeout time.Duration
}

var errNoVia = errors.New("the server is too old for --via; upgrade verbena there, or measure one link at a time without it")

func (c *Client) runVia(ctx context.Context) (outcome Outcome, err error) {
	engine, err := bulk.New(bulk.Config{ConnsPerLink: c.Options.Conns, RDMA: c.Config})
	if err != nil {
		return outcome, err
	}
	defer engine.Close()
	run := viaRun{timeout: peerTimeout(c.Config)}
	if run.peer, err = c.dialVia(ctx, engine); err != nil {
		return outcome, err
	}
	plan := c.Options.plan()
	if err := run.borrow(ctx, engine, plan); err != nil {
		return outcome, err
	}
	links := run.peer.Links()
	outcome.Info = links[max(0, slices.IndexFunc(links, func(k bulk.Link) bool { return k.Conns > 0 }))].Info
	if c.OnConnect != nil {
		c.OnConnect(outcome.Info)
	}
	defer func() { c.warnOfUnused(run.peer.Links()) }()

	var mismatch error
	for _, r := range plan {
		result, err := run.measure(ctx, r, c.Options.duration())
		if result != nil {
			if outcome.Results = append(outcome.Results, *result); c.OnResult != nil {
				c.OnResult(*result)
			}
		}
		if errors.Is(err, io.EOF) {
			err = errDisconnected
		}
		if err != nil {
			err = fmt.Errorf("%v %v, %d bytes: %w", r.op, r.mode, r.size, err)
			if mismatch = cmp.Or(mismatch, err); !errors.Is(err, errMismatch) {
				return outcome, mismatch
			}
		}
	}
	return outcome, cmp.Or(mismatch, c.Options.checkMinimum(outcome.Results))
}

func (c *Client) dialVia(ctx context.Context, engine *bulk.Engine) (peer *bulk.Peer, err error) {
	routes, err := c.Options.routes(c.Address)
	switch {
	case err != nil:
	case c.Options.viaAll():
		peer, err = engine.Dial(ctx, c.Address)
	default:
		peer, err = engine.DialRoutes(ctx, routes...)
	}
	if err != nil && strings.Contains(err.Error(), "does not know the protocol that the private data asks for") {
		return nil, errNoVia
	}
	return peer, err
}

// warnOfUnused says why a link has never carried data. Package bulk warns of those that fail later.
func (c *Client) warnOfUnused(links []bulk.Link) {
	for _, k := range links {
		if k.Conns == 0 && k.BytesRead+k.BytesWritten == 0 {
			why := cmp.Or(k.Err, errors.New("it has not answered"))
			c.warn(fmt.Sprintf("%s carried nothing: %v", newLinkShare(k).Name(), why))
		}
	}
}

// borrow gets memory at both ends for the largest measurement.
func (v *viaRun) borrow(ctx context.Context, engine *bulk.Engine, plan []request) error {
	r := slices.MaxFunc(plan, func(a, b request) int { return a.size*a.slots() - b.size*b.slots() })
	answer, err := v.order(ctx, viaOrder{Do: "lend", Size: int64(r.size), Count: int64(r.slots())})
	if err != nil {
		return err
	}
	if v.remote.UnmarshalBinary(answer.Remote) != nil || v.remote.Len() < r.size*r.slots() {
		return fmt.Errorf("%w: the server offers too little memory", errProtocol)
	}
	if v.local, err = engine.Alloc(r.size*r.slots(), verbena.LocalOnly); err == nil {
		pattern(0).fill(v.local.Bytes(), 0) // or every page would be the kernel's one page of zeros
	}
	return err
}

func (v *viaRun) order(ctx context.Context, o viaOrder) (answer viaAnswer, err error) {
	// Twice, so that a dead peer's own error comes first; and the server may fill 1 GiB.
	limited, cancel := context.WithTimeout(ctx, 2*v.timeout+time.Duration(o.Size*o.Count)*10*time.Nanosecond)
	defer cancel()
	o.Version = viaVersion
	if err = notify(limited, v.peer, o); err == nil {
		err = nextNotice(limited, v.peer, &answer)
	}
	switch {
	case err != nil && limited.Err() != nil:
		err = cmp.Or(ctx.Err(), errNotBench)
	case err == nil && answer.Refusal != "":
		err = fmt.Errorf("%v refused: %s", v.peer.Addr(), answer.Refusal)
	}
	return answer, err
}

// measure is [group.measure] for several links.
func (v *viaRun) measure(ctx context.Context, r request, duration time.Duration) (*Result, error) {
	f := viaFlow{viaRun: v, request: r, started: time.Now()}
	f.seed = rand.Uint64()
	if _, err := f.round(ctx, warmUpTime); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	before, earlier := v.peer.Links(), f.completed
	elapsed, err := f.round(ctx, duration)
	if err = cmp.Or(ctx.Err(), err); err != nil && (ctx.Err() == nil || f.completed == earlier) {
		return nil, err
	}
	result := &Result{Op: r.op, Mode: Bandwidth, Size: r.size}
	result.setBandwidth(float64(f.completed-earlier), elapsed)
	result.setShares(before, v.peer.Links())
	if r.verify {
		result.Verified = new(f.mismatch == nil)
	}
	return result, cmp.Or(f.mismatch, err)
}

// A viaFlow is the messages of one measurement.
type viaFlow struct {
	*viaRun
	request
	started   time.Time
	completed uint64
	running   fifo.Queue[*bulk.Transfer]
	mismatch  error
}

// round starts messages for duration, or up to the request's count. It returns when the last that
// has completed did so.
func (f *viaFlow) round(ctx context.Context, duration time.Duration) (elapsed time.Duration, err error) {
	start, last := time.Now(), f.completed+cmp.Or(f.iters, 1<<62)
	for {
		depth := pacedDepth(f.depth, f.completed, time.Since(f.started))
		more := min(uint64(max(depth-f.running.Len(), 0)), last-f.completed-uint64(f.running.Len()))
		if duration > 0 && elapsed >= duration {
			more = 0
		}
		switch {
		case more == 0 && f.running.Len() == 0:
			return elapsed, nil
		case f.verify:
			err = f.moveAndCheck(ctx, min(int(more), f.slots()))
		default:
			err = f.keepMoving(ctx, int(more))
		}
		if err != nil {
			return elapsed, err
		}
		elapsed = time.Since(start)
	}
}

func (f *viaFlow) start(ctx context.Context, slot int) error {
	start := f.peer.StartWrite
	if f.op == Read {
		start = f.peer.StartRead
	}
	t, err := start(ctx, []bulk.Piece{{Local: f.local.Slice(slot*f.size, f.size), Remote: f.remote.Slice(slot*f.size, f.size)}}, nil)
	if err == nil {
		f.running.Push(t)
	}
	return err
}

// await waits for the oldest n transfers, and first for the last of those, so as to wake only once.
func (f *viaFlow) await(n int) error {
	err := (*f.running.At(n - 1)).Wait()
	for range n {
		err = cmp.Or(f.running.Pop().Wait(), err)
	}
	return err
}

// keepMoving starts more messages, and waits for half of those in flight.
func (f *viaFlow) keepMoving(ctx context.Context, more int) error {
	for range more {
		if err := f.start(ctx, 0); err != nil {
			return err
		}
	}
	half := (f.running.Len() + 1) / 2
	if err := f.await(half); err != nil {
		return err
	}
	f.completed += uint64(half)
	return nil
}

// moveAndCheck gives n messages new contents, moves them, and checks them where they land.
func (f *viaFlow) moveAndCheck(ctx context.Context, n int) (err error) {
	o := viaOrder{Do: "fill", Size: int64(f.size), Count: int64(n), Seed: f.seed, First: f.completed}
	if f.op == Write {
		o.fill(f.local.Bytes())
	} else {
		_, err = f.order(ctx, o)
	}
	for slot := 0; slot < n && err == nil; slot++ {
		err = f.start(ctx, slot)
	}
	if err == nil {
		err = f.await(n)
	}
	if err != nil {
		return err
	}
	answer, end := viaAnswer{}, "server"
	if o.Do = "check"; f.op == Read {
		answer.Findings, end = o.check(f.local.Bytes()), "client"
	} else if answer, err = f.order(ctx, o); err != nil {
		return err
	}
	f.mismatch = cmp.Or(f.mismatch, answer.Findings.mismatch(end))
	f.completed += uint64(n)
	return nil
}
