package verbena

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A scriptedQP records which sends are signaled. It gives the completions that a test puts in its CQ.
type scriptedQP struct {
	provider.QP
	cq       scriptedCQ
	signaled []uint64
}

func (qp *scriptedQP) PostSend(requests []provider.SendRequest) (int, error) {
	for _, r := range requests {
		if r.Flags&work.Signaled != 0 {
			qp.signaled = append(qp.signaled, r.ID)
		}
	}
	return len(requests), nil
}

func (*scriptedQP) Number() uint32 { return 0 }
func (*scriptedQP) Err() error     { return io.EOF }
func (*scriptedQP) Fail()          {}
func (*scriptedQP) Close() error   { return nil }

type scriptedCQ struct {
	provider.CQ
	completions []work.Completion
}

func (cq *scriptedCQ) Poll(done []work.Completion) int {
	n := copy(done, cq.completions)
	cq.completions = cq.completions[n:]
	return n
}

type idleEndpoint struct{ provider.Endpoint }

func (idleEndpoint) Disconnect(bool) {}
func (idleEndpoint) Close() error    { return nil }

// scriptedConn returns a connection, and a function that makes n operations with IDs from 1.
func scriptedConn() (*Conn, *scriptedQP, func(n int, kind Kind, length int) []Op) {
	qp := new(scriptedQP)
	c := &Conn{
		cfg: &Config{SendDepth: 1024}, domain: new(Domain), queue: new(Queue), qp: qp, endpoint: idleEndpoint{},
		limits: provider.Limits{MaxReadSegments: 1, MaxSegments: 1, MaxTransfer: 1 << 20, Atomics: true, Immediates: true},
		phase:  established,
		done:   make(chan struct{}), disconnecting: make(chan struct{}), disconnected: make(chan struct{}),
	}
	c.queue.sources = []*source{{cq: &qp.cq, conns: map[uint32]*Conn{0: c}}}
	r := &Region{domain: c.domain, size: 1 << 20}
	r.registrations.Store(new(registration))
	return c, qp, func(n int, kind Kind, length int) (ops []Op) {
		for id := range uint64(n) {
			ops = append(ops, Op{Kind: kind, ID: id + 1, Local: r.Slice(0, length), Remote: Remote{Len: 1 << 20}})
		}
		return ops
	}
}

func TestWhichSendsAreSignaled(t *testing.T) {
	for name, test := range map[string]struct {
		count, length int
		third         func(*Op)
		want          []uint64
	}{
		"one":                  {1, 8, nil, []uint64{1}},
		"a shallow queue":      {8, 8, nil, []uint64{2, 4, 6, 8}},
		"a deep queue":         {72, 8, nil, []uint64{16, 32, 48, 64, 72}},
		"many bytes":           {16, 5000, nil, []uint64{3, 6, 9, 12, 15, 16}},
		"around a large write": {16, 8, func(op *Op) { op.Local.length = 1 << 20 }, []uint64{2, 3, 7, 11, 15, 16}},
		"before a send":        {16, 8, func(op *Op) { op.Kind = OpSend }, []uint64{2, 6, 10, 14, 16}},
		"before an immediate":  {16, 8, func(op *Op) { op.HasImm = true }, []uint64{2, 6, 10, 14, 16}},
		"before an atomic":     {16, 8, func(op *Op) { op.Kind = OpFetchAdd }, []uint64{2, 6, 10, 14, 16}},
		"before a lazy write":  {16, 8, func(op *Op) { op.Lazy = true }, []uint64{2, 6, 10, 14, 16}},
		"before fenced writes": {8, 8, func(op *Op) { op.Kind = OpRead }, []uint64{2, 3, 4, 5, 6, 7, 8}},
		"before a mistake":     {16, 8, func(op *Op) { op.Kind = 0 }, []uint64{1, 2}},
	} {
		c, qp, makeOps := scriptedConn()
		ops := makeOps(test.count, OpWrite, test.length)
		if test.third != nil {
			test.third(&ops[2])
		}
		if _, err := c.Post(ops); !slices.Equal(qp.signaled, test.want) {
			t.Errorf("%s: signaled %v, want %v; error %v", name, qp.signaled, test.want, err)
		}
	}
}

func TestSendsBeforeTheFirstFailureHaveSucceeded(t *testing.T) {
	const count, succeeded = 16, 6
	for _, room := range []int{1, 5, 2 * count} { // what does not fit in the caller's slice is queued
		c, qp, makeOps := scriptedConn()
		ops := makeOps(count, OpWrite, 8)
		expect.OK(t, expect.ErrOf(c.Post(ops)))
		qp.cq.completions = []work.Completion{{ID: 4}, {ID: recvID, Status: work.Flushed}}
		for id := uint64(succeeded + 1); id <= count; id++ {
			qp.cq.completions = append(qp.cq.completions, work.Completion{ID: id, Status: work.Flushed})
		}
		var got []Completion
		var err error
		for err == nil {
			var n int
			done := slices.Repeat([]Completion{{HasImm: true, Imm: 1, Len: 1, Err: ErrBusy}}, room)
			n, err = c.Poll(done)
			got = append(got, done[:n]...)
		}
		var want []Completion
		for id := uint64(1); id <= count; id++ {
			done := Completion{Kind: OpWrite, ID: id, Conn: c, Len: 8}
			if id > succeeded {
				done.Len, done.Err = 0, io.EOF
			}
			want = append(want, done)
		}
		if !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
			t.Errorf("with room for %d: got %+v and %v, want %+v", room, got, err, want)
		}
		if uses := ops[0].Local.region.uses.Load(); uses != 0 || c.userSends != 0 {
			t.Errorf("with room for %d: %d holds and %d sends are left", room, uses, c.userSends)
		}
	}
}

func TestAFailureOutOfOrderConfirmsNothing(t *testing.T) {
	c, qp, makeOps := scriptedConn()
	expect.OK(t, expect.ErrOf(c.Post(makeOps(2, OpRead, 8))))
	qp.cq.completions = []work.Completion{{ID: 2, Status: work.LocalProtection}, {ID: 1, Status: work.Flushed}}
	done := make([]Completion, 2)
	if n, _ := c.Poll(done); n != 2 || done[0].Err == nil || done[1].Err == nil {
		t.Errorf("got %+v, want two failures", done[:n])
	}
}
