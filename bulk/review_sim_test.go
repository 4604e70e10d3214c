package bulk

import (
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestReviewLatePacketsDoNotLandOnAPeerThatWasDialedFirst(t *testing.T) {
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

func TestReviewASlowLinkIsNotTakenForStopped(t *testing.T) {
	for _, mbps := range [][]float64{{20}, {10}, {5}, {2}, {1000, 10}, {1000, 2}} {
		for _, conns := range []int{1, 4} {
			t.Run(fmt.Sprint(mbps, conns), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var gbps []float64
					sum := 0.0
					for _, rate := range mbps {
						gbps, sum = append(gbps, rate/1000), sum+rate
					}
					r := simulated(t, newSimNet(gbps...), conns)
					time.Sleep(time.Second)
					size := int(min(sum*mib, 64*mib))
					var err error
					took := timed(func() {
						err = r.near.Write(expect.Within(t, 5*time.Minute), whole(r.near.alloc(t, size), r.far.alloc(t, size)), nil)
					})
					drops := 0
					for _, link := range r.near.Links() {
						drops += link.Drops
					}
					if ideal := float64(size) * 8 / sum / 1e6; err != nil || drops > 0 {
						t.Errorf("%v and %d drops, where %.1f s would do: %v", took, drops, ideal, err)
					}
					time.Sleep(time.Minute)
				})
			})
		}
	}
}

func TestReviewARestartIsNamedWhenTheOldConnectionsDieInSilence(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		t.Run(fmt.Sprint(restarts), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newSimNet(1)
				r := simulated(t, n, 1)
				n.stall(0)
				n.reset(0, 1)
				expect.OK(t, r.far.engine.Close())
				want := verbena.ErrTimeout
				if restarts {
					want = ErrRestarted
					expect.Value(r.engine(Config{}, simMachine{n, 1}).Listen(""))(t)
				}
				n.heal(0)
				var err error
				if took := timed(func() { err = r.near.Notify(t.Context(), []byte("anybody?")) }); took > 3*time.Second {
					t.Errorf("the port answered every dial, yet the peer ended only after %v", took)
				}
				expect.Err(t, err, want)
			})
		})
	}
}

func TestReviewDialRoutesPassesOverARouteThatDropsFullPackets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 1)
		n.mu.Lock()
		n.cables[0].longest = 1400
		n.mu.Unlock()
		expect.Value(r.near.engine.DialRoutes(t.Context(), Route{Address: simAddress}, Route{Address: "10.0.1.2:7174"}))(t)
	})
}

func TestReviewTransfersToManyRegionsShareTheirRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, size = 5000, 4 * kib
		n := newSimNet(10)
		n.cables[0].delay = time.Millisecond
		r := simulated(t, n, 2)
		src := r.near.alloc(t, size)
		pieces := func() (pieces []Piece) {
			for range count {
				pieces = append(pieces, whole(src, r.far.alloc(t, size))...)
			}
			return pieces
		}
		together := timed(func() { expect.OK(t, r.near.Write(t.Context(), pieces(), nil)) })
		apart := timed(func() {
			var writes []*Transfer
			for _, p := range pieces() {
				writes = append(writes, expect.Value(r.near.StartWrite(t.Context(), []Piece{p}, nil))(t))
			}
			for _, write := range writes {
				expect.OK(t, write.Wait())
			}
		})
		if apart > 5*together {
			t.Errorf("%d regions took %v in one transfer, and %v in as many that ran at once", count, together, apart)
		}
	})
}

func TestReviewASlowGreetingDoesNotDelayFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 1)
		n.pause(3 * time.Second)
		r.connect(r.near.engine, simAddress)
		time.Sleep(time.Minute)
		n.stall(0)
		pieces := whole(r.near.alloc(t, mib), r.far.alloc(t, mib))
		if took := timed(func() { expect.OK(t, r.near.Write(t.Context(), pieces, []byte("done"))) }); took > 1500*time.Millisecond {
			t.Errorf("the write took %v", took)
		}
		time.Sleep(time.Second)
		r.wantConns("a second after the cut", 0, 1)
	})
}

func TestReviewCloseAfterACancelIsStillAGoodbye(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := simulated(t, newSimNet(0.01), 1)
		pieces := whole(r.near.alloc(t, 4*mib), r.far.alloc(t, 4*mib))
		expect.Err(t, r.near.Write(expect.Within(t, tick), pieces, nil), context.DeadlineExceeded)
		expect.OK(t, r.near.Close())
		expect.Err(t, expect.ErrOf(r.far.NextNotice(t.Context())), io.EOF)
	})
}

func TestReviewAPausedPeerOnACardTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1)
		r := simulated(t, n, 1)
		n.pause(time.Minute)
		if took := timed(func() { <-r.near.Done() }); took > defaultPeerTimeout+3*time.Second {
			t.Errorf("the peer ended after %v", took)
		}
		time.Sleep(time.Minute)
	})
}

func TestReviewATransferWaitsForTheOnlyLinkThatReachesItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(0.2, 0.2)
		n.cables[0].noMemory = true
		r := simulated(t, n, 1)
		time.AfterFunc(50*time.Millisecond, func() { n.stall(1) })
		time.AfterFunc(1500*time.Millisecond, func() { n.heal(1) })
		expect.OK(t, r.near.Write(t.Context(), whole(r.near.alloc(t, 8*mib), r.far.alloc(t, 8*mib)), nil))
	})
}

func TestReviewARefusingLinkDoesNotSlowTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(10, 10)
		n.cables[0].noMemory, n.cables[0].delay, n.cables[1].delay = true, time.Millisecond, time.Millisecond
		r := simulated(t, n, 1)
		pieces := whole(r.near.alloc(t, 4*kib), r.far.alloc(t, 4*kib))
		for range 100 {
			if took := timed(func() { expect.OK(t, r.near.Write(t.Context(), pieces, nil)) }); took > 20*time.Millisecond {
				t.Fatalf("a small write took %v", took)
			}
		}
	})
}

func TestReviewACancelledWriteDoesNotLandOnTheNext(t *testing.T) {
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
