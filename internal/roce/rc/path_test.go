package rc_test

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// transfer moves 4 MiB in messages of size bytes, and returns the virtual time that took.
func transfer(t *testing.T, link sim.Link, op work.Opcode, size int) (time.Duration, rc.Stats) {
	t.Helper()
	return transferAt(t, link, op, 1024, size, 4<<20/size)
}

func transferAt(t *testing.T, link sim.Link, op work.Opcode, mtu, size, count int) (time.Duration, rc.Stats) {
	t.Helper()
	w := newWorld(1, link, 2<<20)
	e := w.connect(rc.Config{MTU: mtu, InitiatorDepth: 128, ResponderResources: 128, LazyAcks: true, RTT: 2 * link.Delay}, size)[0]
	start, buf := w.Now(), make([]byte, size)
	for range count {
		e.qp.PostSend(&work.Request{Op: op, Flags: work.Signaled, RemoteAddr: sim.Base, RKey: sim.Key}, sim.Buffers(buf), work.Success)
	}
	if !w.RunUntil(5*time.Minute, func() bool { return len(e.Sends) == count }) || len(e.Failures) > 0 {
		t.Fatalf("%d of %d completed, failures %v\n%s", len(e.Sends), count, e.Failures, w.Trace())
	}
	return w.Now().Sub(start), e.qp.Stats
}

// The handshake's round trip says nothing of a slow link, where one train takes 50 ms.
func TestASlowLinkIsNotMistakenForALossyOne(t *testing.T) {
	const rate, ideal = 10e6, 3408 * time.Millisecond // with headers
	for _, op := range []work.Opcode{work.Write, work.Read} {
		if took, stats := transfer(t, sim.Link{Delay: oneWay, Rate: rate}, op, 64<<10); took > ideal*115/100 {
			t.Errorf("opcode %d took %v, want about %v: %+v", op, took, ideal, stats)
		}
	}
}

func TestSlowStartDoesNotOverflowALongQueue(t *testing.T) {
	link := sim.Link{Delay: oneWay, Rate: 20e6, Queue: 512 << 10}
	if _, stats := transfer(t, link, work.Write, 1<<20); stats.Retransmits > 2*stats.Timeouts {
		t.Errorf("more than probes was resent: %+v", stats)
	}
}

// Linux's smallest usual buffer gives a window of 138 KiB, which is 113 Mb/s over 10 ms.
func TestTheWindowIsBlamedOnlyWhenItIsTheLimit(t *testing.T) {
	const window, size, far = 138 << 10, 64 << 10, 5 * time.Millisecond
	for name, test := range map[string]struct {
		link  sim.Link
		depth int
		want  bool
	}{
		"a long fast path":       {sim.Link{Delay: far, Rate: 1e9, Queue: wide}, 8, true},
		"a link a little slower": {sim.Link{Delay: far, Rate: 95e6, Queue: wide}, 8, false},
		"a slow link":            {sim.Link{Delay: far, Rate: 10e6, Queue: wide}, 8, false},
		"a short path":           {sim.Link{Delay: oneWay, Rate: 1e9, Queue: wide}, 8, false},
		"a lossy path":           {sim.Link{Delay: far, Rate: 1e9, Queue: wide, Loss: 0.01}, 8, false},
		"a program that is idle": {sim.Link{Delay: far, Rate: 1e9, Queue: wide}, 1, false},
	} {
		for _, op := range []work.Opcode{work.Write, work.Read} {
			w := newWorld(1, test.link, window)
			e := w.connect(rc.Config{MTU: 1024, InitiatorDepth: 128, ResponderResources: 128, LazyAcks: true}, size)[0]
			start, buffers := w.Now(), sim.Buffers(make([]byte, size))
			blamed := w.RunUntil(time.Minute, func() bool {
				for e.qp.Outstanding() < test.depth && len(e.Sends) < 150 {
					e.qp.PostSend(&work.Request{Op: op, Flags: work.Signaled, RemoteAddr: sim.Base, RKey: sim.Key}, buffers, work.Success)
				}
				limit, _ := w.paths[0].WindowLimit()
				return limit == window
			})
			// A READ request waits for half a window to be free, so READs leave even that link idle at times.
			idle := float64(8*size*len(e.Sends))/w.Now().Sub(start).Seconds() < 0.8*test.link.Rate
			if want := test.want || op == work.Read && test.link.Rate == 95e6; blamed != want || blamed && !idle {
				t.Errorf("%s, opcode %d: the window is blamed: %v", name, op, blamed)
			}
		}
	}
}

func TestAPathThatDropsTrainsGetsSinglePackets(t *testing.T) {
	for _, op := range []work.Opcode{work.Write, work.Read} {
		for _, size := range []int{512, 64 << 10} {
			if took, stats := transfer(t, sim.Link{Delay: oneWay, DropTrains: true}, op, size); took > time.Second {
				t.Errorf("opcode %d, %d bytes: took %v with %+v", op, size, took, stats)
			}
		}
	}
}

// Behind a queue, each retransmission starts with a single packet, which gets through.
func TestTrainsThatAreDroppedBehindAQueueAreNoticed(t *testing.T) {
	const size, count = 9000, 450
	for _, op := range []work.Opcode{work.Write, work.Read} {
		w := newWorld(1, sim.Link{Delay: oneWay}, 2<<20)
		e := w.connect(rc.Config{MTU: 1024, InitiatorDepth: 128, ResponderResources: 128, LazyAcks: true}, size)[0]
		move := func() {
			done := len(e.Sends) + count
			for range count {
				e.qp.PostSend(&work.Request{Op: op, Flags: work.Signaled, RemoteAddr: sim.Base, RKey: sim.Key}, sim.Buffers(make([]byte, size)), work.Success)
			}
			if !w.RunUntil(5*time.Minute, func() bool { return len(e.Sends) == done }) {
				t.Fatalf("opcode %d: it did not finish", op)
			}
		}
		move()
		w.Link.Delay = 3 * time.Millisecond
		move()
		move()
		w.Link.DropTrains = true
		before := e.qp.Stats.Timeouts
		if move(); e.qp.Stats.Timeouts-before > 50 {
			t.Errorf("opcode %d: %d timeouts", op, e.qp.Stats.Timeouts-before)
		}
	}
}

// goodput moves what the link carries in d, and returns the share of its rate that was payload.
func goodput(t *testing.T, link sim.Link, op work.Opcode, mtu int, d time.Duration) float64 {
	t.Helper()
	const size = 64 << 10
	count := int(link.Rate / 8 * d.Seconds() / size)
	took, _ := transferAt(t, link, op, mtu, size, count)
	return float64(8*size*count) / took.Seconds() / link.Rate
}

// The first window is many times what these queues hold.
func TestASlowLinkWithAShortQueueStaysUseful(t *testing.T) {
	for _, c := range []struct {
		rate  float64
		op    work.Opcode
		mtu   int
		run   time.Duration
		least float64
	}{
		{2e6, work.Write, 1024, 3 * time.Second, 0.85},
		{2e6, work.Write, 1024, 30 * time.Second, 0.92},
		{2e6, work.Write, 1024, 4 * time.Minute, 0.92}, // the least round trip is measured anew
		{2e6, work.Write, 4096, 30 * time.Second, 0.85},
		{256e3, work.Write, 1024, 30 * time.Second, 0.85},
		{10e6, work.Write, 1024, 3 * time.Second, 0.85},
		{2e6, work.Read, 4096, 30 * time.Second, 0.8},
	} {
		if got := goodput(t, sim.Link{Delay: oneWay, Rate: c.rate, Queue: 32 << 10}, c.op, c.mtu, c.run); got < c.least {
			t.Errorf("%+v: goodput is %.2f of the link", c, got)
		}
	}
}

func TestALongerRouteIsNotForEverTakenForAQueue(t *testing.T) {
	const size, burst = 64 << 10, 1000
	timeToWrite := func(firstDelay time.Duration) time.Duration {
		w := newWorld(1, sim.Link{Delay: firstDelay, Rate: 1e9, Queue: 4 << 20}, 2<<20)
		e := w.connect(rc.Config{MTU: 4096, InitiatorDepth: 128, ResponderResources: 128, LazyAcks: true}, size)[0]
		write := func(n int) time.Duration {
			start, done := w.Now(), len(e.Sends)+n
			for range n {
				request := work.Request{Op: work.Write, Flags: work.Signaled, RemoteAddr: sim.Base, RKey: sim.Key}
				e.qp.PostSend(&request, sim.Buffers(make([]byte, size)), work.Success)
			}
			w.RunUntil(5*time.Minute, func() bool { return len(e.Sends) == done })
			return w.Now().Sub(start)
		}
		for range 4 {
			write(1)
			w.Link.Delay = 10 * time.Millisecond
			w.RunFor(time.Minute)
		}
		w.Link.Loss = 0.001
		return write(burst)
	}
	if rerouted, steady := timeToWrite(2*time.Millisecond), timeToWrite(10*time.Millisecond); rerouted > steady*3/2 {
		t.Errorf("the writes took %v, and %v on a path that was always so long", rerouted, steady)
	}
}
