package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/gpu"
	"github.com/verbena-rdma/verbena/internal/mono"
)

// registerSizes run from a page to a camera's frame.
var registerSizes = []int{4 << 10, 64 << 10, 1 << 20, 16 << 20}

// Alternatives are the ways to make a write other than a [Register] result's own, which
// registers memory, writes from it and deregisters it.
type Alternatives struct {
	Reuse    Result // from memory that was registered once
	Allocate Result // allocating and freeing each time as well
}

func (o Options) registers() bool { return slices.Contains(o.Ops, Register) }

func (o Options) checkRegister() error {
	if !o.registers() {
		return nil
	}
	for _, other := range []struct {
		flag  string
		given bool
	}{
		{"another --op", len(o.Ops) > 1},
		{"--mode bw", o.Mode == Bandwidth},
		{o.bandwidthFlag(), o.bandwidthFlag() != ""},
		{"--verify", o.Verify},
		{"--tcp", o.TCP},
		{"--remote-gpu", o.RemoteGPU != nil},
	} {
		if other.given {
			return fmt.Errorf("--op register times this end's memory, one write at a time, and does not go with %s", other.flag)
		}
	}
	return nil
}

// A source is registered memory for one write.
type source interface {
	Region() *verbena.Region
	Leaving(offset, length int) error
	Close() error
}

type hostSource struct{ region *verbena.Region }

func onHost(region *verbena.Region, err error) (source, error) { return hostSource{region}, err }

func (s hostSource) Region() *verbena.Region { return s.region }
func (hostSource) Leaving(int, int) error    { return nil }
func (s hostSource) Close() error            { return s.region.Close() }

// kept is a source that outlives its writes.
type kept struct{ source }

func (kept) Close() error { return nil }

// sources make a write's memory from what is allocated already, and from nothing.
type sources struct {
	register, allocate func() (source, error)
	close              func()
}

func hostSources(conn *verbena.Conn, size int) (sources, error) {
	memory, err := newBuffer(size)
	if err != nil {
		return sources{}, err
	}
	pattern(1).fill(memory, 0)
	return sources{
		register: func() (source, error) { return onHost(conn.Register(memory, verbena.LocalOnly)) },
		allocate: func() (source, error) {
			region, err := conn.Alloc(size, verbena.LocalOnly)
			if err == nil {
				clear(region.Bytes()) // or it is one page of zeros, which no real message is
			}
			return onHost(region, err)
		},
		close: func() {},
	}, nil
}

func gpuSources(conn *verbena.Conn, size int, device *openGPU) (sources, error) {
	// Staging keeps the card away from this memory. Were it registered already, doing
	// so again could cost less than it does a program.
	owner, err := gpu.Open(device.index, gpu.PathStaged)
	if err != nil {
		return sources{}, err
	}
	memory, err := owner.Alloc(conn, size, verbena.LocalOnly)
	if err != nil {
		return sources{}, errors.Join(err, owner.Close())
	}
	return sources{
		register: func() (source, error) { return device.Adopt(conn, memory.Pointer(), size, verbena.LocalOnly) },
		allocate: func() (source, error) { return device.Alloc(conn, size, verbena.LocalOnly) },
		close:    func() { _, _ = memory.Close(), owner.Close() },
	}, nil
}

// measureRegistration times each way to write for a third of duration, or for the
// request's count. The server only lends its memory.
func (g *group) measureRegistration(ctx context.Context, duration time.Duration, device *openGPU) (result *Result, err error) {
	f := g.flows[0]
	var from sources
	if device == nil {
		from, err = hostSources(f.conn, f.size)
	} else {
		from, err = gpuSources(f.conn, f.size, device)
	}
	if err != nil {
		return nil, err
	}
	defer from.close()
	once, err := from.allocate()
	if err != nil {
		return nil, err
	}
	reused := source(kept{once})
	reuse, err := f.timeWrites(ctx, duration/3, func() (source, error) { return reused, nil })
	if err = errors.Join(err, once.Close()); err != nil {
		return nil, err
	}
	register, err := f.timeWrites(ctx, duration/3, from.register)
	if err != nil {
		return nil, err
	}
	allocate, err := f.timeWrites(ctx, duration/3, from.allocate)
	if err != nil {
		return nil, err
	}
	register.Alternatives = &Alternatives{reuse, allocate}
	return &register, nil
}

func (f *flow) timeWrites(ctx context.Context, duration time.Duration, get func() (source, error)) (Result, error) {
	write := func() error {
		s, err := get()
		if err != nil {
			return err
		}
		if err = s.Leaving(0, f.size); err == nil {
			err = f.conn.Write(ctx, s.Region().Slice(0, f.size), f.peerMemory)
		}
		return errors.Join(err, s.Close(), ctx.Err())
	}
	const warmUps = 3
	for range warmUps {
		if err := write(); err != nil {
			return Result{}, err
		}
	}
	times, start := newRoundTrips(), mono.Now()
	for n := uint64(0); n < max(f.iters, 1) || mono.Now().Sub(start) < duration; n++ {
		before := mono.Now()
		if err := write(); err != nil {
			return Result{}, err
		}
		times.record(mono.Now().Sub(before))
	}
	result := Result{Op: Register, Mode: Latency, Size: f.size}
	result.setLatency(times)
	return result, nil
}
