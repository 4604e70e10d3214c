package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Defaults. The depth and the size for bandwidth are perftest's.
const (
	DefaultBandwidthSize = 64 << 10
	DefaultLatencySize   = 8
	DefaultDepth         = 128
	// DefaultDuration is a time, not a count, so that a slow link takes no longer.
	DefaultDuration = 500 * time.Millisecond
)

const (
	// AllSizes is the powers of two between these, as in perftest.
	smallestOfAll, largestOfAll = 2, 8 << 20

	// pingPongDepth and pingPongWindow leave room for completions that come late.
	pingPongDepth, pingPongWindow = 64, 4

	// These budgets are for all connections together.
	verifyBudget  = 64 << 20 // bytes of buffers, unless one message each takes more
	receiveBudget = 1 << 17
)

// Options say what to measure. A zero field takes its default.
type Options struct {
	Ops  []Op // by default all but Register, or with a GPU Write and Read
	Mode Mode // by default both, unless an option needs bandwidth

	Size     int64
	AllSizes bool
	Iters    uint64 // on each connection, in place of Duration
	Duration time.Duration
	Verify   bool
	TCP      bool // measure a TCP stream as well
	Timeline bool // record both ends' counters over the whole run

	// GPU and RemoteGPU put the client's and the server's messages in that GPU's memory.
	GPU, RemoteGPU *int

	// For bandwidth only.
	Conns         int
	Depth         int // on each connection
	Bidirectional bool
	MinGbps       float64
	// Via lists the server's addresses, or is ViaAll. The messages are then transfers of
	// package bulk, Conns is for each link, and Depth for them all.
	Via []string
}

// Check reports options that are out of range or contradict each other, by their flags.
func (o Options) Check() error {
	return cmp.Or(o.checkRanges(), o.checkVia(), o.checkRegister(), o.checkGPUs(), o.checkAgreement())
}

func (o Options) checkRanges() error {
	switch {
	case o.Size < 0 || o.Size > maxSize:
		return errors.New("--size must be from 1 to 1GiB")
	case o.Iters > maxIters:
		return fmt.Errorf("--iters must be from 1 to %d", uint64(maxIters))
	case o.Duration < 0:
		return errors.New("--duration cannot be negative")
	case o.Conns < 0 || o.Conns > maxConns:
		return fmt.Errorf("--qp must be from 1 to %d", maxConns)
	case o.Depth < 0 || o.Depth > maxDepth:
		return fmt.Errorf("--tx-depth must be from 1 to %d", maxDepth)
	case o.MinGbps < 0 || math.IsNaN(o.MinGbps) || math.IsInf(o.MinGbps, 0):
		return errors.New("--min-gbps must be a positive number")
	}
	return nil
}

func (o Options) checkAgreement() error {
	switch {
	case o.Iters > 0 && o.Duration > 0:
		return errors.New("--iters and --duration both say when to stop; give one")
	case o.Size > 0 && o.AllSizes:
		return errors.New("--size and --all both choose the size; give one")
	case o.onlyAtomics() && (o.AllSizes || o.Size > 0 && o.Size != atomicSize):
		return fmt.Errorf("an atomic is always %d bytes, so it takes no other --size, nor --all", atomicSize)
	case o.Mode == Latency && o.bandwidthFlag() != "":
		return fmt.Errorf("%s applies to bandwidth, and --mode lat has one message in flight", o.bandwidthFlag())
	case o.Depth > maxTwoSidedDepth && (o.Bidirectional || slices.Contains(o.ops(), Send)):
		return fmt.Errorf("--tx-depth is at most %d for send and for --bidirectional, which fill the server's queues; "+
			"choose other operations with --op", maxTwoSidedDepth)
	}
	return nil
}

// bandwidthFlag names an option that makes no sense for latency, if one is set.
func (o Options) bandwidthFlag() string {
	switch {
	case o.Bidirectional:
		return "--bidirectional"
	case o.Conns > 1:
		return "--qp"
	case o.Depth > 1:
		return "--tx-depth"
	case o.MinGbps > 0:
		return "--min-gbps"
	}
	return ""
}

func (o Options) ops() []Op {
	switch {
	case len(o.Ops) > 0:
		return o.Ops
	case o.usesGPU(), len(o.Via) > 0:
		return []Op{Write, Read}
	}
	return []Op{Write, Read, Send, Atomic}
}

func (o Options) onlyAtomics() bool {
	return !slices.ContainsFunc(o.ops(), func(op Op) bool { return op != Atomic })
}

func (o Options) modes() []Mode {
	switch {
	case o.Mode != 0:
		return []Mode{o.Mode}
	case o.registers():
		return []Mode{Latency}
	case o.bandwidthFlag() != "", len(o.Via) > 0:
		return []Mode{Bandwidth}
	}
	return []Mode{Bandwidth, Latency}
}

func (o Options) sizes(op Op, mode Mode) (sizes []int) {
	switch {
	case op == Atomic:
		return []int{atomicSize}
	case o.AllSizes:
		for size := smallestOfAll; size <= largestOfAll; size *= 2 {
			sizes = append(sizes, size)
		}
		return sizes
	case o.Size > 0:
		return []int{int(o.Size)}
	case op == Register:
		return registerSizes
	case mode == Latency:
		return []int{DefaultLatencySize}
	case len(o.Via) > 0:
		return []int{DefaultViaSize}
	}
	return []int{DefaultBandwidthSize}
}

func (o Options) conns() int { return max(o.Conns, 1) }

// duration is how long a measured round lasts, or 0 if it is counted.
func (o Options) duration() time.Duration {
	switch {
	case o.Duration > 0 || o.Iters > 0:
		return o.Duration
	case o.AllSizes:
		return DefaultDuration / 2
	}
	return DefaultDuration
}

// plan lists the measurements in order.
func (o Options) plan() (plan []request) {
	for _, mode := range o.modes() {
		for _, op := range o.ops() {
			for _, size := range o.sizes(op, mode) {
				plan = append(plan, o.request(op, mode, size))
			}
		}
	}
	return plan
}

func (o Options) request(op Op, mode Mode, size int) request {
	if op == Register {
		return request{op: Write, mode: Bandwidth, size: size, depth: 1, window: 1, iters: o.Iters}
	}
	r := request{op: op, mode: mode, size: size, verify: o.Verify, bidirectional: o.Bidirectional, iters: o.Iters}
	if r.anyGPU = o.usesGPU(); o.RemoteGPU != nil {
		r.serverGPU = uint8(*o.RemoteGPU + 1)
	}
	switch {
	case r.pingPong():
		r.depth, r.window = pingPongDepth, pingPongWindow
	case mode == Latency:
		r.depth, r.window = 1, maxWindow/creditsPerWindow // so that credits never hold it up
	default:
		// Credits come back in steps, so the window must be well above the depth.
		r.depth = cmp.Or(o.Depth, DefaultDepth)
		r.window = min(max(4*r.depth, 16), maxWindow, receiveBudget/o.conns())
	}
	if r.tracked() {
		r.window = max(1, min(r.window, verifyBudget/o.conns()/r.stride()))
		if r.window%stampPeriod == 0 {
			r.window--
		}
		r.depth = min(r.depth, r.window)
	}
	return r
}
