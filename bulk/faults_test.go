package bulk

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// Each end writes newer and newer data to one place, with a notice, and reads it back, while
// cables stall, deliver late and lose their connections. Some writes are cancelled.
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
