package providertest

import (
	"errors"
	"strings"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A fault is a mistake in a request from a to b, and the status that it earns.
type fault struct {
	name   string
	op     work.Opcode
	spoil  func(a, b *end, request *provider.SendRequest)
	status work.Status
	cause  error
}

func testRemoteFaults(r rig) {
	lacking := func(right work.Access) func(_, b *end, request *provider.SendRequest) {
		return func(_, b *end, request *provider.SendRequest) {
			mr := b.register((work.LocalWrite | work.RemoteWrite | work.RemoteRead) &^ right)
			request.RemoteAddr, request.RKey = mr.Addr(), mr.RKey()
		}
	}
	wrongKey := func(_, _ *end, request *provider.SendRequest) { request.RKey ^= 0x55 }
	pastEnd := func(_, _ *end, request *provider.SendRequest) { request.RemoteAddr += memorySize - 7 }
	misaligned := func(_, _ *end, request *provider.SendRequest) { request.RemoteAddr += 4 }
	r.wantFaults([]fault{
		{"key", work.Write, wrongKey, work.RemoteAccess, provider.ErrAccess},
		{"range", work.Read, pastEnd, work.RemoteAccess, provider.ErrAccess},
		{"write right", work.Write, lacking(work.RemoteWrite), work.RemoteAccess, provider.ErrAccess},
		{"read right", work.Read, lacking(work.RemoteRead), work.RemoteAccess, provider.ErrAccess},
		{"atomic right", work.FetchAdd, lacking(work.RemoteAtomic), work.RemoteAccess, provider.ErrAccess},
		{"alignment", work.FetchAdd, misaligned, work.RemoteInvalidRequest, provider.ErrProtocol},
	})
}

func testLocalFaults(r rig) {
	wrongKey := func(_, _ *end, request *provider.SendRequest) { request.Segments[0].LKey ^= 0x55 }
	pastEnd := func(_, _ *end, request *provider.SendRequest) { request.Segments[0].Addr += memorySize - 7 }
	foreign := func(_, b *end, request *provider.SendRequest) { request.Segments[0] = b.segment(0, 8) }
	readOnly := func(a, _ *end, request *provider.SendRequest) {
		mr := a.register(0)
		request.Segments[0] = provider.Segment{Addr: mr.Addr(), Len: 8, LKey: mr.LKey()}
	}
	r.wantFaults([]fault{
		{"key", work.Write, wrongKey, work.LocalProtection, provider.ErrProtocol},
		{"range", work.Write, pastEnd, work.LocalProtection, provider.ErrProtocol},
		{"domain", work.Write, foreign, work.LocalProtection, provider.ErrProtocol},
		{"right", work.Read, readOnly, work.LocalProtection, provider.ErrProtocol},
	})
	r.subtest("receive key", func(r rig) {
		a, b := r.pair()
		into := b.segment(0, 8)
		into.LKey ^= 0x55
		b.postRecv(11, into)
		a.post(a.request(1, work.Send, b, 0, 8))
		// Devices differ in the status here.
		if got := b.recvCQ.next(); got.ID != 11 || got.Status == work.Success || got.Status == work.Flushed {
			r.Errorf("a receive with a wrong key completed as %+v", got)
		}
		a.wantSent(1, work.RemoteOperation)
		b.wantMemory(0, b.original)
	})
}

// wantFaults checks that a fault completes in its turn although it is
// unsignalled, touches no memory, and flushes the work behind it.
func (r rig) wantFaults(faults []fault) {
	for _, f := range faults {
		if f.op.IsAtomic() && !r.device().Limits().Atomics {
			continue
		}
		r.subtest(f.name, func(r rig) {
			a, b := r.pair()
			const at = 1000
			good, bad := a.request(1, work.Write, b, at, 8), unsignalled(a.request(2, f.op, b, 0, 8))
			bad.Value = 1
			f.spoil(a, b, &bad)
			batch := []provider.SendRequest{good, bad, a.request(3, work.Send, b, 0, 8)}
			if strings.HasPrefix(a.endpoint.Info().Device, "rxe") && f.caughtEarlyByRxe() {
				a.wantEarlyFailure(batch)
				b.wantMemory(0, b.original[:at])
				return
			}
			a.post(batch...)
			a.wantSent(1, work.Success)
			a.wantSent(2, f.status)
			if err := a.qp.Err(); !errors.Is(err, f.cause) {
				r.Errorf("Err is %v, want %v", err, f.cause)
			}
			a.wantSent(3, work.Flushed)
			a.wantOnFailure()
			a.wantMemory(0, a.original)
			copy(b.original[at:at+8], a.original[at:])
			b.wantMemory(0, b.original)
		})
	}
}

// rxe's driver refuses to post a misaligned atomic. A bad source makes rxe flush
// the whole queue at once, with no other status.
func (f fault) caughtEarlyByRxe() bool {
	return f.status == work.RemoteInvalidRequest || f.status == work.LocalProtection && !f.op.Fetches()
}

// wantEarlyFailure checks that the second request is refused, or fails the queue pair.
func (e *end) wantEarlyFailure(batch []provider.SendRequest) {
	if n, err := e.qp.PostSend(batch); n == 1 && err != nil {
		return
	}
	for _, request := range batch {
		if got := e.sendCQ.next(); got.ID != request.ID || got.Status == work.Success && got.ID != batch[0].ID {
			e.t.Errorf("request %d completed as %+v", request.ID, got)
		}
	}
	e.wantOnFailure()
}

func testFlushOrder(r rig) {
	device := r.device()
	a := r.newEnd(device, r.newQueue(device, depth), r.newQueue(device, depth))
	b := r.connect(a)
	const before = 4
	post := func(id uint64) {
		a.postRecv(id, a.segment(0, 8))
		request := a.request(id, work.Send, b, 0, 8) // b has no receive, so it stays queued
		if id%2 == 1 {
			request = unsignalled(request)
		}
		a.post(request)
	}
	for id := range uint64(before) {
		post(id)
	}
	a.qp.Fail()
	posted := uint64(before)
	if n, err := a.qp.PostSend([]provider.SendRequest{a.request(posted, work.Send, b, 0, 8)}); n == 1 {
		a.postRecv(posted, a.segment(0, 8))
		post(posted + 1)
		posted += 2
	} else if !errors.Is(err, a.qp.Err()) {
		r.Errorf("new work was refused with %v, want Err", err)
	}
	for id := range posted {
		a.wantSent(id, work.Flushed)
		a.wantReceived(work.Completion{ID: id, Status: work.Flushed})
	}
	if a.qp.Err() == nil {
		r.Error("Err is nil after Fail")
	}
	a.qp.Fail()
	a.sendCQ.wantEmpty()
	a.recvCQ.wantEmpty()
	a.wantNoOnFailure()
}
