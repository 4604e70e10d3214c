package bulk

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func sleepUntilQuiet() { time.Sleep(5 * time.Second) }

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func (r *rig) wantConns(why string, want ...int) {
	r.Helper()
	var got []int
	for _, link := range r.near.Links() {
		got = append(got, link.Conns)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("%s: the links have %v connections, want %v", why, got, want)
	}
}

func TestLinksCarryTheirShare(t *testing.T) {
	for _, test := range []struct {
		gbps  []float64
		delay time.Duration
		size  int
		least float64 // of their sum
	}{
		{[]float64{2, 2}, 100 * time.Microsecond, 32 * mib, 0.97},
		{[]float64{2, 0.5}, 100 * time.Microsecond, 32 * mib, 0.95},
		{[]float64{40, 40, 1}, 20 * time.Microsecond, 32 * mib, 0.6}, // with equal shares, 0.04
		{[]float64{100, 100}, 2 * time.Microsecond, 8 * mib, 0.7},    // one window could take it all
		{[]float64{0.5, 0.5}, 10 * time.Millisecond, 32 * mib, 0.85},
	} {
		for _, conns := range []int{1, 3} {
			synctest.Test(t, func(t *testing.T) {
				n, sum := newSimNet(test.gbps...), 0.0
				for i, c := range n.cables {
					c.delay, sum = test.delay, sum+test.gbps[i]
				}
				r := simulated(t, n, conns)
				pieces := whole(r.near.alloc(t, test.size), r.far.alloc(t, test.size))
				expect.OK(t, r.near.Write(t.Context(), pieces, nil)) // which teaches the windows
				took := timed(func() { expect.OK(t, r.near.Read(t.Context(), pieces, nil)) })
				if share := float64(test.size) * 8e-9 / took.Seconds() / sum; share < test.least {
					t.Errorf("%v Gb/s with %d connections each carried %.2f of their sum, want %v", test.gbps, conns, share, test.least)
				}
			})
		}
	}
}

func TestALinkThatStopsIsDroppedAndRejoins(t *testing.T) {
	for cut := range 2 {
		synctest.Test(t, func(t *testing.T) {
			n := newSimNet(0.2, 0.2)
			r := simulated(t, n, 2)
			r.wantConns("after Dial", 2, 2)
			src, dst := r.near.alloc(t, 8*mib), r.far.alloc(t, 8*mib)
			randomize(src.Bytes(), 1)
			time.AfterFunc(50*time.Millisecond, func() { n.stall(cut) })
			if took := timed(func() { expect.OK(t, r.near.Write(t.Context(), whole(src, dst), []byte("first"))) }); took > time.Second {
				t.Errorf("the write took %v", took)
			}
			wantNotice(t, r.far, "first")
			wantSame(t, "after the cut", dst, src)
			time.Sleep(time.Minute)
			r.wantConns("while it is cut", 2*cut, 2-2*cut)

			randomize(src.Bytes(), 2)
			expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
			n.heal(cut)
			time.Sleep(1100 * time.Millisecond)
			wantSame(t, "the cable's late packets must not land", dst, src)
			r.wantConns("after it has healed", 2, 2)
			before := r.near.Links()[cut].BytesWritten
			expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
			if share := r.near.Links()[cut].BytesWritten - before; share < 3*mib {
				t.Errorf("the link carried %d bytes after it had healed", share)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			if all := strings.Join(r.warnings, "\n"); strings.Count(all, "is down") != 2 || strings.Count(all, "works again") != 2 {
				t.Errorf("each end should warn once of each change:\n%s", all)
			}
		})
	}
}

func TestAnIdleLinkThatStopsIsDroppedWithinASecond(t *testing.T) {
	for phase := range 10 {
		synctest.Test(t, func(t *testing.T) {
			n := newSimNet(1, 1)
			r := simulated(t, n, 1)
			time.Sleep(time.Second + time.Duration(phase)*23*time.Millisecond)
			n.stall(1)
			time.Sleep(time.Second)
			r.wantConns("a second after the cut", 1, 0)
		})
	}
}

func TestAPauseOrALongPathDropsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		n.cables[0].delay, n.cables[1].delay = 350*time.Millisecond, 360*time.Millisecond
		r := simulated(t, n, 2)
		write := expect.Value(r.near.StartWrite(t.Context(), whole(r.near.alloc(t, 8*mib), r.far.alloc(t, 8*mib)), nil))(t)
		time.Sleep(2 * time.Second)
		n.stall(0)
		n.stall(1)
		time.Sleep(7 * time.Second)
		n.heal(0)
		n.heal(1)
		expect.OK(t, write.Wait())
		time.Sleep(time.Minute)
		for _, link := range r.near.Links() {
			if link.Drops > 0 || link.Conns != 2 {
				t.Errorf("%d connections after %d drops: %v", link.Conns, link.Drops, link.Err)
			}
		}
	})
}

func TestTheOnlyConnectionIsReplacedWhenItDiesInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1)
		r := simulated(t, n, 1)
		n.reset(0, 1)
		expect.OK(t, r.near.Notify(expect.Within(t, 1500*time.Millisecond), []byte("on a new one")))
	})
}

func TestCuttingEveryLinkEndsThePeerAfterItsTimeout(t *testing.T) {
	for _, gbps := range [][]float64{{0.1}, {0.1, 0.1}} {
		synctest.Test(t, func(t *testing.T) {
			n := newSimNet(gbps...)
			r := simulated(t, n, 1)
			src := r.near.alloc(t, 4*mib)
			write := expect.Value(r.near.StartWrite(t.Context(), whole(src, r.far.alloc(t, 4*mib)), nil))(t)
			time.Sleep(50 * time.Millisecond)
			for i := range gbps {
				n.stall(i)
			}
			expect.Err(t, src.Close(), verbena.ErrBusy)
			took := timed(func() { expect.Err(t, write.Wait(), verbena.ErrTimeout, "any link") })
			if (took - defaultPeerTimeout).Abs() > 2*tick {
				t.Errorf("it failed after %v", took)
			}
			if arrived, total := write.Progress(); arrived == 0 || arrived >= total {
				t.Errorf("%d of %d bytes arrived", arrived, total)
			}
			expect.OK(t, src.Close())
			expect.Err(t, expect.ErrOf(r.far.NextNotice(t.Context())), verbena.ErrTimeout)
		})
	}
}

func TestADeadlineFreesTheMemoryAndKeepsThePeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1)
		r := simulated(t, n, 1)
		local, remote := r.near.alloc(t, mib), r.far.alloc(t, mib)
		expect.OK(t, r.near.Read(t.Context(), whole(local, remote), nil))
		randomize(remote.Bytes(), 1)
		n.stall(0)
		took := timed(func() {
			expect.Err(t, r.near.Read(expect.Within(t, time.Second), whole(local, remote), []byte("never")), context.DeadlineExceeded)
		})
		n.heal(0)
		sleepUntilQuiet()
		if took > 1300*time.Millisecond || !bytes.Equal(local.Bytes(), make([]byte, mib)) {
			t.Errorf("the read returned after %v, or filled the memory later", took)
		}
		expect.OK(t, r.near.Read(t.Context(), whole(local, remote), []byte("read")))
		wantSame(t, "the next read", local, remote)
		wantNotice(t, r.far, "read")
	})
}

func TestALinkThatDropsFullPacketsIsNeverUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		n.cables[1].longest = 1400
		r := simulated(t, n, 1)
		if took := timed(func() { expect.OK(t, r.near.Write(t.Context(), whole(r.near.alloc(t, mib), r.far.alloc(t, mib)), nil)) }); took > tick {
			t.Errorf("the write took %v", took)
		}
		r.wantConns("only the first works", 1, 0)
	})
}

func TestRoutesNeedOnlyOneThatWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1, 1)
		r := simulated(t, n, 1)
		n.stall(0)
		took := timed(func() {
			r.near = expect.Value(r.near.engine.DialRoutes(t.Context(), Route{Address: simAddress}, Route{Address: "10.0.2.2:7174"}))(t)
		})
		if r.wantConns("the list has two of the three", 0, 1); took > time.Second {
			t.Errorf("the dial took %v", took)
		}
		n.heal(0)
		sleepUntilQuiet()
		r.wantConns("the first has come up", 1, 1)
		expect.Value(r.listener.Accept(expect.Within(t, 0)))(t)
		expect.Err(t, expect.ErrOf(r.listener.Accept(expect.Within(t, time.Minute))), context.DeadlineExceeded)
	})
}

func TestAPeerThatHasGoneIsNamed(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			n := newSimNet(1)
			r := simulated(t, n, 1)
			n.stall(0)
			n.reset(0, 1)
			expect.OK(t, r.far.engine.Close())
			want, text := verbena.ErrTimeout, "exited"
			if restarts {
				want, text = ErrRestarted, "dial it again"
				expect.Value(r.engine(Config{}, simMachine{n, 1}).Listen(""))(t)
			}
			n.heal(0)
			n.reset(0, 0)
			expect.Err(t, expect.ErrOf(r.near.NextNotice(expect.Within(t, tick))), want, text)
		})
	}
}

func TestARestartIsNamedWhenTheOldConnectionsDieInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1)
		r := simulated(t, n, 1)
		n.stall(0)
		n.reset(0, 1)
		expect.OK(t, r.far.engine.Close())
		expect.Value(r.engine(Config{}, simMachine{n, 1}).Listen(""))(t)
		n.heal(0)
		expect.Err(t, r.near.Notify(expect.Within(t, 3*time.Second), []byte("anybody?")), ErrRestarted)
	})
}

func TestASlowLinkIsNotTakenForStopped(t *testing.T) {
	for _, mbps := range [][]float64{{20}, {10}, {5}, {2}, {1000, 10}} {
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

func TestDialRoutesPassesOverARouteThatDropsFullPackets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 1)
		n.mu.Lock()
		n.cables[0].longest = 1400
		n.mu.Unlock()
		expect.Value(r.near.engine.DialRoutes(t.Context(), Route{Address: simAddress}, Route{Address: "10.0.1.2:7174"}))(t)
	})
}

func TestTransfersToManyRegionsShareTheirRoundTrips(t *testing.T) {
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

func TestASlowGreetingDoesNotDelayFailover(t *testing.T) {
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

func TestCloseAfterACancelIsStillAGoodbye(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := simulated(t, newSimNet(0.01), 1)
		pieces := whole(r.near.alloc(t, 4*mib), r.far.alloc(t, 4*mib))
		expect.Err(t, r.near.Write(expect.Within(t, tick), pieces, nil), context.DeadlineExceeded)
		expect.OK(t, r.near.Close())
		expect.Err(t, expect.ErrOf(r.far.NextNotice(t.Context())), io.EOF)
	})
}

func TestAPausedPeerOnACardTimesOut(t *testing.T) {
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

// A shaped link passes its first bytes at once, and so looks far faster than it is.
func TestASlowLinksBurstsDoNotHoldUpTransfers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(10, 0.1)
		n.cables[0].delay, n.cables[1].delay, n.cables[1].burst = 20*time.Microsecond, 20*time.Microsecond, 10*time.Millisecond
		r := simulated(t, n, 1)
		const size, count = 16 * mib, 12
		pieces := whole(r.near.alloc(t, size), r.far.alloc(t, size))
		expect.OK(t, r.near.Write(t.Context(), pieces, nil))
		var took time.Duration
		for range count {
			time.Sleep(20 * time.Millisecond)
			took += timed(func() { expect.OK(t, r.near.Write(t.Context(), pieces, nil)) })
		}
		if gbps := size * count * 8e-9 / took.Seconds(); gbps < 9 {
			t.Errorf("%.2f Gb/s, where the fast link alone carries 10", gbps)
		}
	})
}

func TestAStrangerAtOneAddressDoesNotEndAPeerThatAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 1)
		expect.Value(r.engine(Config{}, simMachine{n, 1}).Listen(""))(t)
		n.reset(1, 0)
		time.Sleep(time.Minute)
		expect.OK(t, r.near.Notify(t.Context(), []byte("still here")))
	})
}

// An interface that has been down has its route last, so Linux then prefers the other.
func TestTheFirstLinkRejoinsByItsOwnNIC(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		n.oneSubnet = true
		r := simulated(t, n, 2)
		n.mu.Lock()
		n.routed = 1
		n.mu.Unlock()
		n.reset(0, 0)
		sleepUntilQuiet()
		r.wantConns("after the route has changed", 2, 2)
	})
}
