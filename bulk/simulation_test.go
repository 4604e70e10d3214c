package bulk

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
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

func TestMemoryThatADeviceRefusesTakesTheOtherLinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		n.cables[0].noMemory = true
		r := simulated(t, n, 2)
		src, dst := r.near.alloc(t, 4*mib), r.far.alloc(t, 4*mib)
		randomize(src.Bytes(), 1)
		expect.OK(t, r.near.Write(t.Context(), whole(src, dst), nil))
		wantSame(t, "on the second link", dst, src)

		n.mu.Lock()
		n.cables[1].noMemory = true
		n.mu.Unlock()
		expect.Err(t, r.near.Write(t.Context(), whole(src, r.far.alloc(t, 4*mib)), nil), verbena.ErrAccess, "no locked memory")
		r.wantConns("a refusal ends no connection", 2, 2)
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
		expect.Value(r.listener.Accept(t.Context()))(t)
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

// Each end writes newer and newer data to one place, with a notice, and reads it back, while
// cables stall, deliver late and lose their connections. Some writes are cancelled.
// A machine that loses power tells nobody, so its connections only fall silent.
func TestARestartIsNamedBeforeSilentConnectionsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimNet(1, 1)
		r := simulated(t, n, 2)
		n.reset(0, 1)
		n.reset(1, 1)
		expect.Value(r.engine(Config{}, simMachine{n, 1}).Listen(""))(t)
		expect.Err(t, r.near.Notify(expect.Within(t, 2*time.Second), []byte("anybody?")), ErrRestarted)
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

func TestSeededFaults(t *testing.T) {
	seeds := uint64(60)
	if expect.Racing() {
		seeds = 12
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runSeededFaults(t, seed) })
		})
	}
}

func runSeededFaults(t *testing.T, seed uint64) {
	const size = 400 * kib
	dice := rand.New(rand.NewPCG(seed, 0))
	n := newSimNet([]float64{0.02, 0.01, 0.05}[:1+seed%3]...)
	n.iwarpCard = seed%4 == 0
	r := simulated(t, n, 1+dice.IntN(2))
	ctx, stop := context.WithCancel(t.Context())
	var faults, writers, readers sync.WaitGroup
	for i := range n.cables {
		dice := rand.New(rand.NewPCG(seed, uint64(1+i)))
		faults.Go(func() {
			for ctx.Err() == nil {
				// With few cables, faults in close succession could add up to PeerTimeout.
				for range 4 - len(n.cables) {
					time.Sleep(time.Duration(dice.Int64N(int64(1500 * time.Millisecond))))
				}
				if n.stall(i); dice.IntN(2) == 0 {
					time.Sleep(time.Duration(dice.Int64N(int64(tick))))
					n.reset(i, dice.IntN(2))
				}
				time.Sleep(time.Duration(dice.Int64N(int64(1500 * time.Millisecond))))
				if n.heal(i); dice.IntN(4) == 0 {
					n.pause(time.Second)
				}
			}
		})
	}
	var sources, targets [2]*Region
	for i, ends := range [][2]*Peer{{r.near, r.far}, {r.far, r.near}} {
		from, to := ends[0], ends[1]
		sources[i], targets[i] = from.alloc(t, size), to.alloc(t, size)
		dice, confirmed := rand.New(rand.NewPCG(seed, uint64(10+i))), make(chan []string, 1)
		writers.Go(func() { confirmed <- writeVersions(t, dice, from, sources[i], targets[i].Remote()) })
		readers.Go(func() {
			var notices []string
			for {
				notice, err := to.NextNotice(t.Context())
				if err != nil {
					break
				}
				notices = append(notices, string(notice))
			}
			if !slices.IsSorted(notices) || len(slices.Compact(slices.Clone(notices))) != len(notices) {
				t.Errorf("notices came twice or out of order: %v", notices)
			}
			for _, notice := range <-confirmed {
				if !slices.Contains(notices, notice) {
					t.Errorf("notice %s never arrived", notice)
				}
			}
		})
	}
	writers.Wait()
	stop()
	faults.Wait()
	sleepUntilQuiet()
	expect.OK(t, r.near.Close())
	readers.Wait()
	expect.Err(t, r.far.Err(), io.EOF)
	for i := range 2 {
		wantSame(t, "at the end", targets[i], sources[i])
	}
}

// writeVersions returns the notices that it knows to have arrived.
func writeVersions(t *testing.T, dice *rand.Rand, p *Peer, src *Region, dst Remote) (confirmed []string) {
	const versions = 12
	echo := p.alloc(t, src.Len())
	for version := range versions {
		randomize(src.Bytes(), dice.Uint64())
		var pieces []Piece
		for offset := 0; offset < src.Len(); {
			length := min(1+dice.IntN(src.Len()>>dice.IntN(8)), src.Len()-offset)
			pieces = append(pieces, Piece{src.Slice(offset, length), dst.Slice(offset, length)})
			offset += length
		}
		dice.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
		patience, notice := time.Hour, fmt.Sprintf("%02d", version)
		if version < versions-1 && dice.IntN(3) == 0 {
			patience = time.Duration(dice.Int64N(int64(300 * time.Millisecond)))
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		err := p.Write(ctx, pieces, []byte(notice))
		timedOut := ctx.Err() != nil
		if cancel(); err != nil && timedOut && patience != time.Hour {
			continue
		}
		if err == nil {
			confirmed = append(confirmed, notice)
			err = p.Read(t.Context(), []Piece{{echo.Slice(0, echo.Len()), dst}}, nil)
		}
		if err != nil || !bytes.Equal(echo.Bytes(), src.Bytes()) {
			t.Errorf("version %d did not come back: %v", version, err)
			break
		}
	}
	return confirmed
}
