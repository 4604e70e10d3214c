package nvmetest

import (
	"cmp"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/soft"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// Patience is how long a test waits before it calls something a hang.
const Patience = time.Minute

// An Initiator is a host on the soft provider.
type Initiator struct {
	Target       netip.AddrPort
	Provider     provider.Provider // soft if nil
	Wire         provider.Wire
	NQN, HostNQN string
	KeepAliveMS  uint32
	// NoInvalidation says that the target's device cannot invalidate keys.
	NoInvalidation bool
}

// A Queue is one connection, for one goroutine.
type Queue struct {
	t        testing.TB
	endpoint provider.Endpoint
	pd       provider.PD
	cq       provider.CQ
	qp       provider.QP
	wake     chan struct{}
	inbox    []byte
	inboxMR  provider.MR
	lastID   uint16
	keys     map[uint16]uint32 // that responses must invalidate
	of       Initiator
	regions  []provider.MR
}

// Dial opens a queue until the test ends. A rejection is returned as a [wire.RejectionError].
func (i Initiator) Dial(t testing.TB, id uint16, depth int) (*Queue, error) {
	t.Helper()
	q := &Queue{t: t, of: i, wake: make(chan struct{}, 1), inbox: make([]byte, 16*depth), keys: map[uint16]uint32{}}
	p := cmp.Or[provider.Provider](i.Provider, expect.Value(soft.Default())(t))
	q.endpoint = expect.Value(p.Resolve(t.Context(), i.Target, provider.Options{Wire: i.Wire, PeerTimeout: Patience, Warn: func(string) {}}))(t)
	device := q.endpoint.Device()
	q.pd, q.cq = expect.Value(device.NewPD())(t), expect.Value(device.NewCQ(3*depth, q.wake))(t)
	q.qp = expect.Value(q.pd.NewQP(provider.QPConfig{SendCQ: q.cq, RecvCQ: q.cq, SendDepth: 2 * depth, RecvDepth: depth, MaxSegments: 1}))(t)
	t.Cleanup(q.release)
	q.inboxMR = q.register(q.inbox, work.LocalWrite)
	for slot := range uint64(depth) {
		q.receive(slot)
	}
	request := make([]byte, 32)
	le.PutUint16(request[2:], id)
	le.PutUint16(request[4:], uint16(depth))
	le.PutUint16(request[6:], uint16(depth-1))
	err := q.endpoint.Establish(t.Context(), q.qp, request)
	if rejected, ok := errors.AsType[*provider.RejectedError](err); ok {
		err = wire.RejectionError(le.Uint16(rejected.PrivateData[2:]))
	}
	return q, err
}

// Attach makes and enables a controller, and returns its admin queue and then n I/O queues.
func (i Initiator) Attach(t testing.TB, n int) (queues []*Queue) {
	t.Helper()
	r := wire.ConnectRequest{Depth: 32, Controller: 0xffff, SubsystemNQN: i.NQN, HostNQN: i.HostNQN, KeepAliveMS: i.KeepAliveMS}
	for ; int(r.Queue) <= n; r.Queue++ {
		q := expect.Value(i.Dial(t, r.Queue, r.Depth))(t)
		r.Controller, r.Depth = uint16(q.Must(Connect(r)).Result), 128
		if queues = append(queues, q); r.Queue == 0 {
			q.Must(Configure(Enabled), nil)
		}
	}
	return queues
}

// Close disconnects.
func (q *Queue) Close() {
	_ = q.endpoint.Close()
	_ = q.qp.Close()
}

func (q *Queue) release() {
	q.Close()
	for _, mr := range q.regions {
		_ = mr.Close()
	}
	_ = errors.Join(q.cq.Close(), q.pd.Close())
}

func (q *Queue) register(buf []byte, access work.Access) provider.MR {
	if q.of.Provider != nil { // on a device, only the kernel's keys can be invalidated
		access &^= work.RemoteInvalidate
	}
	q.regions = append(q.regions, expect.Value(q.pd.Register(buf, access))(q.t))
	return q.regions[len(q.regions)-1]
}

func (q *Queue) receive(slot uint64) {
	segment := provider.Segment{Addr: q.inboxMR.Addr() + 16*slot, Len: 16, LKey: q.inboxMR.LKey()}
	_, _ = q.qp.PostRecv([]provider.RecvRequest{{ID: slot, Segments: []provider.Segment{segment}}}) // Next tells of a failure
}

// Submit sends a command as Linux would: with small writes in the capsule, and with a key for all else.
func (q *Queue) Submit(cmd *wire.Command, data []byte) (id uint16) {
	q.lastID++
	capsule := append([]byte(nil), cmd[:]...)
	le.PutUint16(capsule[2:], q.lastID)
	le.PutUint32(capsule[32:], uint32(len(data)))
	switch {
	case len(data) == 0:
	case cmd.Opcode() == wire.Write && len(data) <= 4096:
		capsule[39] = 0x01
		capsule = append(capsule, data...)
	default:
		mr := q.register(data, work.LocalWrite|work.RemoteRead|work.RemoteWrite|work.RemoteInvalidate)
		le.PutUint64(capsule[24:], mr.Addr())
		le.PutUint32(capsule[35:], mr.RKey())
		if capsule[39] = 0x4f; !q.of.NoInvalidation {
			q.keys[q.lastID] = mr.RKey()
		}
	}
	q.Send(capsule)
	return q.lastID
}

// Send sends any bytes as a capsule.
func (q *Queue) Send(capsule []byte) {
	mr := q.register(capsule, 0)
	expect.Value(q.qp.PostSend([]provider.SendRequest{{
		Request:  work.Request{Op: work.Send, Flags: work.Signaled},
		Segments: []provider.Segment{{Addr: mr.Addr(), Len: uint32(len(capsule)), LKey: mr.LKey()}},
	}}))(q.t)
}

// Next returns the next response, or why the connection ended.
func (q *Queue) Next() (wire.Response, error) {
	q.t.Helper()
	for done := make([]work.Completion, 1); ; {
		switch c := &done[0]; {
		case q.cq.Poll(done) == 0:
			q.cq.Arm()
			select {
			case <-q.wake:
			case <-time.After(Patience):
				q.t.Fatal("no response")
			}
		case c.Status != work.Success:
			return wire.Response{}, q.qp.Err()
		case c.Op == work.Recv:
			b := q.inbox[16*c.ID:]
			r := wire.Response{
				Result: le.Uint64(b), Head: le.Uint16(b[8:]), Queue: le.Uint16(b[10:]),
				Command: le.Uint16(b[12:]), Status: wire.Status(le.Uint16(b[14:]) >> 1 & 0x7ff),
			}
			if key := q.keys[r.Command]; r.Status == wire.Success && c.Imm != key {
				q.t.Errorf("the response invalidates key %#x, want %#x", c.Imm, key)
			}
			q.receive(c.ID)
			return r, nil
		}
	}
}

// Do submits a command, and returns its response.
func (q *Queue) Do(cmd *wire.Command, data []byte) wire.Response {
	q.t.Helper()
	id := q.Submit(cmd, data)
	r := expect.Value(q.Next())(q.t)
	if r.Command != id {
		q.t.Fatalf("the response is for command %d, want %d", r.Command, id)
	}
	return r
}

// Must is Do for a command that must succeed.
func (q *Queue) Must(cmd *wire.Command, data []byte) wire.Response {
	q.t.Helper()
	r := q.Do(cmd, data)
	if r.Status != wire.Success {
		q.t.Fatalf("opcode %#x: status %#x", cmd.Opcode(), r.Status)
	}
	return r
}
