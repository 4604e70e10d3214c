package providertest

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func testOperations(r rig) { exercise(r.pair()) }

// exercise carries out each operation that the device has, from a.
func exercise(a, b *end) {
	const size = 20_001 // several packets at any MTU, and padded
	b.postRecv(11, b.segment(0, 7), b.segment(7, size))
	a.post(a.request(1, work.Send, b, 0, size), a.request(2, work.Write, b, size, size), a.request(3, work.Read, b, 2*size, size))
	for id := range uint64(3) {
		a.wantSent(id+1, work.Success)
	}
	b.wantReceived(work.Completion{ID: 11, Op: work.Recv, Len: size})
	b.wantMemory(0, a.original[:2*size])
	a.wantMemory(2*size, b.original[2*size:3*size])

	if a.limits.Immediates {
		for op, arrival := range map[work.Opcode]work.Opcode{work.SendImm: work.Recv, work.WriteImm: work.RecvWriteImm} {
			b.postRecv(12, b.segment(0, 5))
			request := a.request(4, op, b, 0, 5)
			request.Imm = 0x01020304
			a.post(request)
			a.wantSent(4, work.Success)
			b.wantReceived(work.Completion{ID: 12, Op: arrival, Len: 5, With: work.WithImm, Imm: request.Imm})
		}
	}
	if a.limits.Atomics {
		const at = memorySize - 8
		old := binary.NativeEndian.Uint64(b.original[at:])
		add, swap := a.request(5, work.FetchAdd, b, at, 8), a.request(6, work.CompareSwap, b, at, 8)
		add.Value, swap.Compare, swap.Value = 3, old+3, 42
		a.post(add, swap)
		a.wantSent(5, work.Success)
		a.wantSent(6, work.Success)
		a.wantMemory(at, binary.NativeEndian.AppendUint64(nil, old+3))
		b.wantMemory(at, binary.NativeEndian.AppendUint64(nil, 42))
	}
}

// Unsignalled work gives no completion, and a later one frees its place in the queue.
func testUnsignalled(r rig) {
	a, b := r.pair()
	const rounds = 4
	for i := range rounds * depth {
		request := a.request(uint64(i), work.Write, b, 100*i, 100)
		if i%depth != depth-1 {
			a.post(unsignalled(request))
			continue
		}
		a.post(request)
		a.wantSent(uint64(i), work.Success)
	}
	a.sendCQ.wantEmpty()
	b.wantMemory(0, a.original[:100*rounds*depth])
}

func testQueueLimits(r rig) {
	a := r.newEnd(r.device(), nil, nil)
	if n, err := a.qp.PostSend([]provider.SendRequest{a.request(1, work.Send, a, 0, 1)}); n != 0 || err == nil {
		r.Errorf("an unconnected queue pair took %d sends, with error %v", n, err)
	}
	if n, err := a.qp.PostRecv(make([]provider.RecvRequest, depth+1)); n != depth || !errors.Is(err, provider.ErrQueueFull) {
		r.Errorf("a receive queue of depth %d took %d, with error %v", depth, n, err)
	}
	b := r.connect(a)

	write := a.request(1, work.Write, b, 0, 1)
	wide := write
	wide.Segments = slices.Repeat(write.Segments, a.limits.MaxSegments+1)
	if n, err := a.qp.PostSend([]provider.SendRequest{write, wide, write}); n != 1 || err == nil {
		r.Fatalf("PostSend queued %d, with error %v; the second has too many segments", n, err)
	}
	a.wantSent(1, work.Success)

	n, err := a.qp.PostSend(slices.Repeat([]provider.SendRequest{write}, depth+1))
	if n != depth || !errors.Is(err, provider.ErrQueueFull) {
		r.Errorf("a send queue of depth %d took %d, with error %v", depth, n, err)
	}
	for range n {
		a.wantSent(1, work.Success)
	}
	must(r.T, a.qp.Err())
}

func testSendInvalidate(r rig) {
	a, b := r.pair()
	lent, err := b.pd.Register(b.buf, work.LocalWrite|work.RemoteWrite|work.RemoteInvalidate)
	if errors.Is(err, provider.ErrUnsupported) {
		r.Log("not tested:", err)
		return
	}
	must(r.T, err)
	r.Cleanup(func() { must(r.T, lent.Close()) })
	write := func(id uint64, offset int) provider.SendRequest {
		request := a.request(id, work.Write, b, offset, 100)
		request.RemoteAddr, request.RKey = lent.Addr()+uint64(offset), lent.RKey()
		return request
	}
	invalidate := a.request(2, work.SendInvalidate, b, 100, 100)
	invalidate.Imm = lent.RKey()

	b.postRecv(11, b.segment(100, 100))
	a.post(write(1, 0), invalidate)
	a.wantSent(1, work.Success)
	a.wantSent(2, work.Success)
	b.wantReceived(work.Completion{ID: 11, Op: work.Recv, Len: 100, With: work.WithInvalidate, Imm: lent.RKey()})
	a.post(write(3, 200))
	a.wantSent(3, work.RemoteAccess)
	b.wantMemory(0, slices.Concat(a.original[:200], b.original[200:]))

	// A key is the peer's to revoke only if it was registered so.
	a, b = r.pair()
	invalidate = a.request(4, work.SendInvalidate, b, 0, 100)
	invalidate.Imm = b.mr.RKey()
	b.postRecv(12, b.segment(0, 100))
	a.post(invalidate)
	if got := b.recvCQ.next(); got.Status == work.Success {
		r.Errorf("the peer revoked an ordinary key: %+v", got)
	}
}
