package providertest

import "github.com/verbena-rdma/verbena/internal/roce/work"

func testSharedCQ(r rig) {
	const users = 3
	device := r.device()
	shared := r.newQueue(device, 2*depth)
	next := make(map[uint32]uint64)
	var ends, peers []*end
	for i := range users { // the queue grows while it holds completions
		must(r.T, shared.Resize((i+1)*2*depth))
		a := r.newEnd(device, shared, shared)
		b := r.connect(a)
		for id := range uint64(depth) {
			a.post(a.request(id, work.Write, b, 0, 5000))
		}
		ends, peers = append(ends, a), append(peers, b)
	}
	for range users * depth {
		got := shared.next()
		if got.Status != work.Success || got.ID != next[got.QP] {
			r.Fatalf("got completion %+v, want a success with ID %d", got, next[got.QP])
		}
		next[got.QP]++
	}
	for _, a := range ends {
		if n := next[a.qp.Number()]; n != depth {
			r.Errorf("queue pair %d had %d completions, want %d", a.qp.Number(), n, depth)
		}
	}

	// The others carry on when one fails and another goes.
	ends[0].qp.Fail()
	must(r.T, ends[1].qp.Close())
	exercise(ends[2], peers[2])
}

func testSeparateCQs(r rig) {
	device := r.device()
	a := r.newEnd(device, r.newQueue(device, depth), r.newQueue(device, depth))
	a.postRecv(11, a.segment(0, 8)) // before it is connected
	b := r.connect(a)
	a.post(a.request(1, work.Write, b, 100, 8))
	a.wantSent(1, work.Success)
	a.recvCQ.wantEmpty()
	b.post(b.request(2, work.Send, a, 0, 8))
	a.wantReceived(work.Completion{ID: 11, Op: work.Recv, Len: 8})
	a.sendCQ.wantEmpty()
}

// wantSignalFor waits as a sleeper would, arming again only after a spurious signal.
func (q *queue) wantSignalFor(id uint64) {
	q.t.Helper()
	var done [1]work.Completion
	for q.wantSignal(); q.Poll(done[:]) == 0; q.wantSignal() {
		q.Arm()
	}
	if done[0].ID != id || done[0].Status != work.Success {
		q.t.Fatalf("got completion %+v, want a success with ID %d", done[0], id)
	}
}

func (q *queue) forgetSignal() {
	select {
	case <-q.wake:
	default:
	}
}

func testArm(r rig) {
	a, b := r.pair()
	send := func(id uint64) {
		b.postRecv(id, b.segment(0, 8))
		a.post(a.request(id, work.Send, b, 0, 8))
		a.wantSent(id, work.Success)
	}

	// Armed while empty, and with nobody polling.
	b.recvCQ.Arm()
	send(1)
	b.recvCQ.wantSignalFor(1)

	// Armed when it already holds completions, which verbs alone would not signal.
	send(2)
	send(3)
	for id := uint64(2); id <= 3; id++ {
		b.recvCQ.forgetSignal()
		b.recvCQ.Arm()
		b.recvCQ.wantSignalFor(id)
	}

	// A signal that nobody takes holds nothing up.
	for id := uint64(4); id <= 6; id++ {
		b.recvCQ.Arm()
		send(id)
	}
	for id := uint64(4); id <= 6; id++ {
		b.wantReceived(work.Completion{ID: id, Op: work.Recv, Len: 8})
	}

	// So it is for a flush.
	b.postRecv(7, b.segment(0, 8))
	b.recvCQ.forgetSignal()
	b.recvCQ.Arm()
	b.qp.Fail()
	b.recvCQ.wantSignal()
	b.wantReceived(work.Completion{ID: 7, Status: work.Flushed})
}
