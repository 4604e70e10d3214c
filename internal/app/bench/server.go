package bench

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/memlimit"
	"github.com/verbena-rdma/verbena/internal/mono"
)

// The queue depths that a listener's Config needs for [Server.Accept].
const (
	ServerSendDepth = maxTwoSidedDepth + spareReceives
	ServerRecvDepth = maxWindow + spareReceives
)

// maxTwoSidedDepth is the most messages in flight when the server receives or posts them.
const maxTwoSidedDepth = maxWindow / 2

// A Server answers clients.
type Server struct {
	// AllowGPU lets a client keep the server's messages in any of its GPUs.
	AllowGPU bool
}

var errGPUNotAllowed = errors.New("the server keeps clients off its GPUs; start it with --allow-gpu")

// Accept prepares conn for the benchmark that its private data asks for. Call it
// from the Setup hook of a listener with no shared Queue or Domain. It calls reserve
// with the memory that it needs, before it allocates any.
//
// Once the connection is up, run serves it until the client leaves or ctx ends.
func (s Server) Accept(conn *verbena.Conn, reserve func(bytes int64) error) (run func(context.Context) error, err error) {
	f, err := s.acceptFlow(conn, reserve)
	if errors.Is(err, errOpensSession) {
		return acceptSession(conn, reserve)
	} else if err != nil {
		return nil, err
	}
	return f.serve, nil
}

func (s Server) acceptFlow(conn *verbena.Conn, reserve func(bytes int64) error) (*flow, error) {
	r, err := parseRequest(conn.Info().PrivateData)
	if errors.Is(err, errOpensSession) {
		return nil, err
	} else if err != nil {
		return nil, refusal(err)
	}
	if r.serverGPU != 0 && !s.AllowGPU {
		return nil, refusal(errGPUNotAllowed)
	}
	if err := reserve(r.serverMemory()); err != nil {
		return nil, err
	}
	if err := joinSession(conn, r.session); err != nil {
		return nil, refusal(err)
	}
	gpuInUse := new(sync.Mutex)
	gpuInUse.Lock()
	defer gpuInUse.Unlock()
	var gpus *gpuPool
	if r.serverGPU != 0 {
		if gpus, err = lendGPU(conn, int(r.serverGPU-1), gpuInUse); err != nil {
			return nil, refusal(err)
		}
	}
	f, err := newFlow(conn, r, server, 0, store{}, gpus)
	if err != nil {
		return nil, refusal(err)
	}
	f.gpuInUse = gpuInUse
	return f, f.reply()
}

// reply aims at the client's memory, and sets the server's private data.
func (f *flow) reply() error {
	conn, r := f.conn, &f.request
	f.aim(r.target)
	target, err := f.offer()
	if err != nil {
		return refusal(err)
	}
	reply, err := marshalReply(target)
	if err == nil && r.describe {
		reply, err = appendEnd(reply, describeEnd(conn.Info()))
	}
	if err == nil && r.describe && f.gpus != nil {
		reply, err = appendGPU(reply, conn, f.gpus.describe())
	}
	if err != nil {
		return err
	}
	return conn.SetPrivateData(reply)
}

func refusal(reason error) error { return &verbena.RejectedError{Reason: reason.Error()} }

func (r *request) serverMemory() int64 {
	l := r.layout(server)
	entries := l.receives + min(r.sendDepth(l), ServerSendDepth)
	bytes := l.localSize + l.targetSize + l.mailbox() + int64(entries)*bytesPerEntry
	if r.serverGPU != 0 && r.verify {
		bytes += int64(r.size)
	}
	return bytes
}

func (f *flow) serve(ctx context.Context) error {
	f.gpuInUse.Lock()
	defer f.gpuInUse.Unlock()
	defer memlimit.Release(len(f.scratch))
	err := f.serveUntilError(ctx)
	if errors.Is(err, io.EOF) {
		return f.findings.mismatch("server")
	}
	return err
}

func (f *flow) serveUntilError(ctx context.Context) error {
	size := min(f.receives+f.room, maxBatch)
	b, done := newBatch(size), make([]verbena.Completion, size)
	depth := f.depth
	var started mono.Time
	for ctx.Err() == nil {
		n, err := f.wait(ctx, f.conn, done)
		if err != nil {
			return err
		}
		for i := range n {
			if err := f.handle(&done[i]); err != nil {
				return err
			}
		}
		if f.bidirectional {
			if started == 0 {
				started = mono.Now()
			}
			depth = pacedDepth(f.depth, f.completed, mono.Now().Sub(started))
		}
		if err := f.flush(b, depth); err != nil {
			return err
		}
	}
	return ctx.Err()
}
