package providertest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

const (
	depth      = 8
	segments   = 2
	memorySize = 64 << 10
	everyRight = work.LocalWrite | work.RemoteWrite | work.RemoteRead | work.RemoteAtomic
)

// An end is a queue pair with a domain of its own, and memory full of random bytes.
type end struct {
	t              *testing.T
	limits         provider.Limits
	pd             provider.PD
	sendCQ, recvCQ *queue
	qp             provider.QP
	endpoint       provider.Endpoint
	failures       chan struct{} // one for each call of OnFailure

	mr       provider.MR
	buf      []byte
	original []byte
}

// newEnd uses one new completion queue, unless it is given others.
func (r rig) newEnd(device provider.Device, sendCQ, recvCQ *queue) *end {
	r.Helper()
	if sendCQ == nil {
		sendCQ = r.newQueue(device, 2*depth)
		recvCQ = sendCQ
	}
	e := &end{t: r.T, limits: device.Limits(), sendCQ: sendCQ, recvCQ: recvCQ, failures: make(chan struct{}, 2)}
	var err error
	e.pd, err = device.NewPD()
	must(r.T, err)
	r.Cleanup(func() { must(r.T, e.pd.Close()) })

	e.buf = make([]byte, memorySize)
	for i := range e.buf {
		e.buf[i] = byte(rand.Uint32())
	}
	e.original = slices.Clone(e.buf)
	rights := everyRight
	if !e.limits.Atomics {
		rights &^= work.RemoteAtomic
	}
	e.mr = e.register(rights)

	e.qp, err = e.pd.NewQP(provider.QPConfig{
		SendCQ: sendCQ.CQ, RecvCQ: recvCQ.CQ, SendDepth: depth, RecvDepth: depth, MaxSegments: segments,
		OnFailure: func() { e.failures <- struct{}{} },
	})
	must(r.T, err)
	r.Cleanup(func() { must(r.T, e.qp.Close()) })
	return e
}

// register registers the end's memory once more.
func (e *end) register(rights work.Access) provider.MR {
	e.t.Helper()
	mr, err := e.pd.Register(e.buf, rights)
	must(e.t, err)
	e.t.Cleanup(func() { must(e.t, mr.Close()) })
	return mr
}

func (e *end) segment(offset, length int) provider.Segment {
	return provider.Segment{Addr: e.mr.Addr() + uint64(offset), Len: uint32(length), LKey: e.mr.LKey()}
}

// request returns signalled work between the same range of e's memory and of peer's.
func (e *end) request(id uint64, op work.Opcode, peer *end, offset, length int) provider.SendRequest {
	return provider.SendRequest{
		Request: work.Request{
			ID: id, Op: op, Flags: work.Signaled, RemoteAddr: peer.mr.Addr() + uint64(offset), RKey: peer.mr.RKey(),
		},
		Segments: []provider.Segment{e.segment(offset, length)},
	}
}

func unsignalled(r provider.SendRequest) provider.SendRequest {
	r.Flags &^= work.Signaled
	return r
}

func (e *end) post(requests ...provider.SendRequest) {
	e.t.Helper()
	if n, err := e.qp.PostSend(requests); n != len(requests) || err != nil {
		e.t.Fatalf("PostSend queued %d of %d: %v", n, len(requests), err)
	}
}

func (e *end) postRecv(id uint64, into ...provider.Segment) {
	e.t.Helper()
	if n, err := e.qp.PostRecv([]provider.RecvRequest{{ID: id, Segments: into}}); n != 1 || err != nil {
		e.t.Fatalf("PostRecv queued %d of 1: %v", n, err)
	}
}

func (e *end) wantSent(id uint64, status work.Status) {
	e.t.Helper()
	e.sendCQ.want(work.Completion{ID: id, QP: e.qp.Number(), Status: status})
}

func (e *end) wantReceived(want work.Completion) {
	e.t.Helper()
	want.QP = e.qp.Number()
	e.recvCQ.want(want)
}

// memory returns the end's memory, after the peer's finished accesses. The race
// detector sees that order only through the queue pair's lock.
func (e *end) memory() []byte {
	_ = e.qp.Err()
	return e.buf
}

func (e *end) wantMemory(offset int, want []byte) {
	e.t.Helper()
	if !bytes.Equal(e.memory()[offset:][:len(want)], want) {
		e.t.Errorf("the %d bytes at offset %d are wrong", len(want), offset)
	}
}

func (e *end) wantOnFailure() {
	e.t.Helper()
	select {
	case <-e.failures:
	case <-time.After(patience):
		e.t.Fatal("OnFailure did not run")
	}
	e.wantNoOnFailure()
}

func (e *end) wantNoOnFailure() {
	e.t.Helper()
	select {
	case <-e.failures:
		e.t.Errorf("OnFailure ran once too often; the error is %v", e.qp.Err())
	case <-time.After(moment):
	}
}
