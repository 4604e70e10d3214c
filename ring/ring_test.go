package ring

import (
	"context"
	"fmt"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// exchange sends frames both ways at once.
func exchange(t *testing.T, a, b *Ring, frames uint64) {
	var workers sync.WaitGroup
	for _, r := range []*Ring{a, b} {
		workers.Go(func() {
			if err := publish(expect.Within(t, patience), r, 0, frames); err != nil {
				t.Error(err)
			}
		})
		workers.Go(func() {
			if dropped := consume(t, r, frames-1); dropped > 0 && !r.peer.dropOldest {
				t.Errorf("%d frames were dropped", dropped)
			}
		})
	}
	workers.Wait()
}

func TestFramesArriveWhole(t *testing.T) {
	for _, c := range []struct {
		size, slots, peerSlots     int
		drop, busy, withoutImmData bool
	}{
		{size: 1, slots: 1, peerSlots: 1},
		{size: 4096, slots: 8, peerSlots: 8},
		{size: 5000, slots: 64, peerSlots: 2},
		{size: 100, slots: 64, peerSlots: 64},
		{size: 100, slots: 64, peerSlots: 64, withoutImmData: true}, // as on iWARP
		{size: 100_000, slots: 3, peerSlots: 5},
		{size: 100_000, slots: 3, peerSlots: 3, drop: true},
		{size: 300, slots: 64, peerSlots: 4, drop: true},
		{size: 300, slots: 8, peerSlots: 8, drop: true, withoutImmData: true},
		{size: 40_000, slots: 32, peerSlots: 32, busy: true},
		{size: 40_000, slots: 4, peerSlots: 4, busy: true, drop: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			ours := bothWays(c.size)
			ours.Slots, ours.DropOldest, ours.BusyPoll = c.slots, c.drop, c.busy
			theirs := ours
			theirs.Slots, theirs.BusyPoll = c.peerSlots, false
			a, b := pair(t, ours, theirs)
			for _, r := range []*Ring{a, b} {
				r.mu.Lock()
				r.immediates = r.immediates && !c.withoutImmData
				r.mu.Unlock()
			}
			exchange(t, a, b, 300)
		})
	}
}

func TestManySendersFeedOneListener(t *testing.T) {
	const senders, frames = 12, 50
	ln := listen(t, Config{RecvSize: 3000, RDMA: underTest})
	var workers sync.WaitGroup
	for i := range senders {
		sensor, node := dial(t, Config{SendSize: 1000 + i, RDMA: underTest}, ln.Addr().String()), accept(t, ln)
		workers.Go(func() { consume(t, node, frames-1) })
		workers.Go(func() {
			if err := publish(expect.Within(t, patience), sensor, 0, frames); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
}

func TestSenderWaitsForRoom(t *testing.T) {
	cfg := bothWays(100)
	cfg.Slots = 2
	a, b := pair(t, cfg, cfg)
	expect.OK(t, publish(expect.Within(t, patience), a, 0, 2))
	first, second := receive(t, b), receive(t, b)
	expect.Err(t, expect.ErrOf(a.Acquire(expect.Within(t, moment))), context.DeadlineExceeded)

	expect.OK(t, second.Release())
	expect.OK(t, publish(expect.Within(t, patience), a, 2, 3))
	if third := receive(t, b); third.Seq() != 2 {
		t.Errorf("got frame %d, want 2", third.Seq())
	}
	wantWhole(t, first)
}

// The peer is slow to tell of a few freed slots, which must not stop a sender that takes all of its own.
func TestSenderMayHoldEverySlot(t *testing.T) {
	a, b := pair(t, bothWays(100), bothWays(100))
	expect.OK(t, publish(expect.Within(t, patience), a, 0, 1))
	expect.OK(t, receive(t, b).Release())
	slots := make([]Slot, defaultSlots)
	for i := range slots {
		var err error
		slots[i], err = a.Acquire(expect.Within(t, patience))
		expect.OK(t, err)
	}
	for i, slot := range slots {
		expect.OK(t, slot.Publish(len(content(slot.Bytes(), uint64(i+1)))))
	}
	for range slots { // the sender makes no further call
		receive(t, b)
	}
}

func TestAStreamsLastFrameIsTendedWithNoFurtherCall(t *testing.T) {
	cfg := bothWays(1 << 20)
	a, b := pair(t, cfg, cfg)
	expect.OK(t, expect.Value(a.Acquire(expect.Within(t, patience)))(t).Discard()) // the ends have greeted
	a.mu.Lock()
	a.out.lastPublish = time.Now().Add(time.Hour) // however slow this machine is
	a.mu.Unlock()
	expect.OK(t, publish(expect.Within(t, patience), a, 0, 1))
	wantWhole(t, receive(t, b))
	if a.soft { // a card sends whole frames by itself
		eventually(t, a, "the frame is confirmed", func() bool { return a.out.streaming && a.out.delivered == 1 })
	}
}

// A receiver may be busy, or waiting on another ring, after it has released its frames.
func TestFreedSlotsReachTheSenderWithNoFurtherCall(t *testing.T) {
	for name, c := range map[string]struct{ size, slots, released uint64 }{
		"too few to be worth a message": {100, 8, 3},
		"more messages than may fly":    {8 * smallFrame, maxSlots, maxSlots},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := bothWays(int(c.size))
			cfg.Slots = int(c.slots)
			a, b := pair(t, cfg, cfg)
			ctx, sent := expect.Within(t, patience), uint64(0)
			for range 2 { // the second time, the receiver has been idle
				expect.OK(t, publish(ctx, a, sent, sent+c.released))
				sent += c.released
				var frames []Frame
				for range c.released {
					frames = append(frames, receive(t, b))
				}
				for _, f := range frames {
					expect.OK(t, f.Release())
				}
				eventually(t, a, "the sender has all the room", func() bool {
					a.pollOnce()
					return a.out.room == allSlots(cfg.Slots)
				})
				eventually(t, b, "the receiver is idle", func() bool { return !b.in.timerSet })
			}
		})
	}
}

func TestDiscardWakesAWaitingAcquire(t *testing.T) {
	cfg := bothWays(100)
	cfg.Slots = 1
	a, _ := pair(t, cfg, cfg)
	slot, err := a.Acquire(expect.Within(t, patience))
	expect.OK(t, err)
	second := make(chan error)
	go func() { second <- expect.ErrOf(a.Acquire(expect.Within(t, patience))) }()
	eventually(t, a, "Acquire waits", func() bool { return a.callers.PollingFor(&a.acquirers) })
	expect.OK(t, slot.Discard())
	expect.OK(t, <-second)
}

func TestNewestFramesReplaceOld(t *testing.T) {
	const frames = 200
	for _, busy := range []bool{false, true} {
		sender, receiver := bothWays(2000), bothWays(2000)
		sender.DropOldest, sender.BusyPoll, receiver.Slots, receiver.BusyPoll = true, busy, 4, busy
		a, b := pair(t, sender, receiver)
		expect.OK(t, publish(t.Context(), a, 0, 1))
		held := receive(t, b)

		gaveUp, cancel := context.WithCancel(t.Context()) // so Acquire fails if it must wait
		cancel()
		expect.OK(t, publish(gaveUp, a, 1, frames))
		eventually(t, b, "the last frame came", func() bool { return b.in.arrived == frames })
		wantWhole(t, held)
		// One slot is held and one is kept for the next frame.
		if f := receive(t, b); f.Seq() != frames-2 || f.Dropped() != frames-3 {
			t.Errorf("got frame %d with %d dropped, want %d with %d", f.Seq(), f.Dropped(), frames-2, frames-3)
		}
		if f := receive(t, b); f.Seq() != frames-1 || f.Dropped() != 0 {
			t.Errorf("got frame %d with %d dropped, want the last with none", f.Seq(), f.Dropped())
		}
		expect.OK(t, a.Close())
	}
}

// A slot that is acquired may be discarded, and then nothing would replace its frame.
func TestAcquireSparesTheNewestFrame(t *testing.T) {
	sender, receiver := bothWays(100), bothWays(100)
	sender.DropOldest, sender.Slots, receiver.Slots = true, 3, 1
	a, b := pair(t, sender, receiver)
	ctx := expect.Within(t, patience)
	expect.OK(t, publish(ctx, a, 0, 1))
	first := receive(t, b)
	expect.OK(t, publish(ctx, a, 1, 2))
	for range 2 {
		expect.OK(t, expect.ErrOf(a.Acquire(ctx)))
	}
	expect.Err(t, expect.ErrOf(a.Acquire(expect.Within(t, moment))), context.DeadlineExceeded)

	expect.OK(t, first.Release())
	if f := receive(t, b); f.Seq() != 1 {
		t.Errorf("got frame %d, want 1", f.Seq())
	}
	expect.OK(t, a.Close())
}

func TestFramesAllocateNothing(t *testing.T) {
	for _, drop := range []bool{false, true} {
		cfg := bothWays(4096)
		cfg.DropOldest = drop
		a, b := pair(t, cfg, cfg)
		ctx := expect.Within(t, patience)
		pass := func(from, to *Ring) {
			slot, err := from.Acquire(ctx)
			expect.OK(t, err)
			expect.OK(t, slot.Publish(4096))
			frame, err := to.Recv(ctx)
			expect.OK(t, err)
			expect.OK(t, frame.Release())
		}
		roundTrip := func() { pass(a, b); pass(b, a) }
		testing.AllocsPerRun(20, roundTrip)
		if n := testing.AllocsPerRun(200, roundTrip); n != 0 {
			t.Errorf("with DropOldest %v a round trip allocates %v times", drop, n)
		}
	}
}

func TestMisuseIsAnError(t *testing.T) {
	a, b := pair(t, Config{SendSize: 10, RDMA: underTest}, Config{RecvSize: 10, Slots: 1, RDMA: underTest})
	ctx := expect.Within(t, patience)
	expect.Err(t, expect.ErrOf(a.Recv(ctx)), verbena.ErrInvalid, "RecvSize")
	expect.Err(t, expect.ErrOf(b.Acquire(ctx)), verbena.ErrInvalid, "SendSize")
	expect.Err(t, Slot{}.Publish(0), verbena.ErrInvalid)
	expect.Err(t, Slot{}.Discard(), verbena.ErrInvalid)
	expect.Err(t, Frame{}.Release(), verbena.ErrInvalid)

	slot, err := a.Acquire(ctx)
	expect.OK(t, err)
	expect.Err(t, slot.Publish(11), verbena.ErrTooLarge, "SendSize is 10")
	expect.Err(t, slot.Publish(-1), verbena.ErrInvalid)
	expect.OK(t, slot.Publish(len(content(slot.Bytes(), 0))))
	expect.Err(t, slot.Publish(1), verbena.ErrInvalid, "already")
	expect.Err(t, slot.Discard(), verbena.ErrInvalid, "already")

	first := receive(t, b)
	expect.OK(t, first.Release())
	expect.OK(t, publish(ctx, a, 1, 2))
	second := receive(t, b) // in the same slot
	expect.Err(t, first.Release(), verbena.ErrInvalid, "already")
	expect.OK(t, b.Close())
	expect.Err(t, second.Release(), verbena.ErrClosed)
	wantWhole(t, second)
	expect.Err(t, expect.ErrOf(a.Acquire(ctx)), io.EOF)
}

func TestRingWithAKey(t *testing.T) {
	cfg := bothWays(100_000)
	cfg.RDMA = verbena.Config{Key: make([]byte, verbena.KeySize)}
	a, b := pair(t, cfg, cfg)
	expect.OK(t, publish(expect.Within(t, patience), a, 0, 2))
	if consume(t, b, 1); !a.Info().Encrypted || !b.Info().Encrypted {
		t.Error("it is not encrypted")
	}
}
