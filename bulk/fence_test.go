package bulk

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestNothingIsSentAgainUntilTheReceiverHasClosedTheOldConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 1)
		src, dst := r.near.alloc(t, mib), r.far.alloc(t, mib)
		expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
		n.pause(3 * time.Second)
		n.stall(0)
		time.AfterFunc(tick, func() { n.reset(0, 0) })
		time.AfterFunc(2*time.Second, func() { n.heal(0) })
		expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
		randomize(src.Bytes(), 1)
		expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
		sleepUntilQuiet()
		wantSame(t, "after the late packets", dst, src)
	})
}

func TestLatePacketsOfAnEarlierPeerDoNotLand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 1)
		src, dst := r.near.alloc(t, mib), r.far.alloc(t, mib)
		expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
		n.stall(0)
		n.stall(1)
		old := expect.Value(r.near.StartWrite(t.Context(), whole(src, dst), nil))(t)
		time.Sleep(tick)
		expect.OK(t, r.near.Close())
		expect.Err(t, old.Wait(), verbena.ErrClosed)

		n.reset(0, 1) // so that no goodbye arrives
		n.heal(0)
		r.connect(r.near.engine, simAddress)
		randomize(src.Bytes(), 1)
		expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
		n.heal(1)
		sleepUntilQuiet()
		wantSame(t, "after the old connection's cable has healed", dst, src)
	})
}

func TestLatePacketsDoNotLandOnAPeerThatWasDialedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 1)
		e := r.near.engine
		old := expect.Value(e.DialRoutes(t.Context(), Route{Address: "10.0.1.2:7174"}))(t)
		src, dst := r.near.alloc(t, 64*kib), r.far.alloc(t, 64*kib)
		expect.OK(t, old.Write(t.Context(), whole(src, dst), nil))
		fresh := expect.Value(e.DialRoutes(t.Context(), Route{Address: simAddress}))(t)
		n.stall(1)
		expect.Err(t, old.Write(expect.Within(t, tick), whole(src, dst), nil), context.DeadlineExceeded)
		expect.OK(t, old.Close())
		randomize(src.Bytes(), 1)
		expect.OK(t, fresh.Write(t.Context(), whole(src, dst), []byte("newer")))
		n.heal(1)
		sleepUntilQuiet()
		wantSame(t, "after the failed write's late packets", dst, src)
	})
}

func TestACancelledWriteDoesNotLandOnTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 1)
		old, src, dst := r.near.alloc(t, 256*kib), r.near.alloc(t, 256*kib), r.far.alloc(t, 256*kib)
		randomize(src.Bytes(), 1)
		expect.OK(t, r.near.Write(t.Context(), whole(old, dst), nil))
		n.stall(0)
		write := expect.Value(r.near.StartWrite(t.Context(), whole(old, dst), nil))(t)
		time.Sleep(10 * time.Millisecond)
		write.Cancel()
		for offset := 0; offset < src.Len(); offset += 16 * kib {
			expect.OK(t, r.near.Write(t.Context(), []Piece{{src.Slice(offset, 16*kib), dst.Remote().Slice(offset, 16*kib)}}, nil))
		}
		n.heal(0)
		sleepUntilQuiet()
		wantSame(t, "after the cancelled write's late packets", dst, src)
	})
}
