package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
)

const (
	messageSize = 64 << 10 // perftest's
	maxDepth    = 64       // 4 MiB in flight fills 400 Gb/s for 80 µs

	probeSize            = 8
	minProbes, maxProbes = 5, 200
)

// A sender is the active end of one measurement.
type sender struct {
	conn   *verbena.Conn
	local  *verbena.Region
	remote verbena.Remote
}

func measure(ctx context.Context, cfg verbena.Config, o *Order) (outcome Outcome, err error) {
	begin := time.After(o.Delay)
	var s sender
	cfg.SendDepth = maxDepth
	cfg.Setup = func(conn *verbena.Conn) (err error) {
		if s.local, err = conn.Alloc(messageSize, verbena.LocalOnly); err != nil {
			return err
		}
		return conn.SetPrivateData(append([]byte(dataHeader), o.Ticket[:]...))
	}
	if s.conn, err = cfg.Dial(ctx, o.Target.String()); err != nil {
		return outcome, err
	}
	defer s.conn.Close()
	defer s.conn.Abort() // after a failure, nothing in flight is worth waiting for
	outcome.Wire = s.conn.Info().Wire
	offer := s.conn.Info().PrivateData
	if !Claims(offer) || s.remote.UnmarshalBinary(offer[len(dataHeader):]) != nil {
		return outcome, errors.New("what answers there is no node of this mesh")
	}

	// A path that loses only large packets is never silent, so it needs this deadline.
	ctx, cancel := context.WithTimeout(ctx, o.Delay+3*o.Duration+cfg.PeerTimeout)
	defer cancel()
	if o.Delay == 0 {
		if outcome.LeastRTT, outcome.MedianRTT, err = s.probe(ctx, o.Duration/8); err != nil {
			return outcome, fmt.Errorf("connected, but small writes fail: %w", err)
		}
	}
	<-begin
	if outcome.Gbps, err = s.stream(ctx, o.Duration/4, o.Duration); err != nil {
		return outcome, fmt.Errorf("connected, but writes of 64 KiB fail, as when an MTU on the path is too small: %w", err)
	}
	return outcome, nil
}

// probe returns round trips in microseconds.
func (s *sender) probe(ctx context.Context, duration time.Duration) (least, median float64, err error) {
	trips := make([]float64, 0, maxProbes)
	for start := time.Now(); len(trips) < minProbes || len(trips) < maxProbes && time.Since(start) < duration; {
		posted := time.Now()
		if err := s.conn.Write(ctx, s.local.Slice(0, probeSize), s.remote); err != nil {
			return 0, 0, err
		}
		trips = append(trips, float64(time.Since(posted))/float64(time.Microsecond))
	}
	slices.Sort(trips)
	return trips[0], trips[len(trips)/2], nil
}

// stream writes through the warm-up and the duration. The rate is of what completed
// after the warm-up, to the very last, so a stall counts against the path.
func (s *sender) stream(ctx context.Context, warmUp, duration time.Duration) (gbps float64, err error) {
	write := verbena.Op{Kind: verbena.OpWrite, Local: s.local.Slice(0, messageSize), Remote: s.remote}
	writes, done := slices.Repeat([]verbena.Op{write}, maxDepth), make([]verbena.Completion, maxDepth)
	var posted, completed, warm int
	var now, warmAt time.Duration
	for start := time.Now(); now < warmUp+duration || completed < posted; {
		// A write cannot be withdrawn, so a path gets only as many as it has shown it can take.
		if room := min(2+completed/2, maxDepth) - (posted - completed); room > 0 && now < warmUp+duration {
			if _, err := s.conn.Post(writes[:room]); err != nil {
				return 0, err
			}
			posted += room
		}
		n, err := s.conn.Wait(ctx, done)
		if err != nil {
			return 0, err
		}
		if n > 0 && done[n-1].Err != nil { // a failure fails all that follow it
			return 0, done[n-1].Err
		}
		completed, now = completed+n, time.Since(start)
		if now < warmUp {
			warm, warmAt = completed, now
		}
	}
	return float64(completed-warm) * messageSize * 8 / float64(now-warmAt), nil
}
