package rping

import (
	"math"
	"time"
)

// A Summary is the outcome of a run of pings. The times are zero until one is verified.
type Summary struct {
	Sent, Verified int
	Elapsed        time.Duration
	Min, Max       time.Duration

	// Welford's running sums, in nanoseconds: they stay accurate however long the run.
	mean, squaredDeviations float64
}

func (s *Summary) add(elapsed time.Duration) {
	s.Verified++
	if s.Verified == 1 {
		s.Min = elapsed
	}
	s.Min, s.Max = min(s.Min, elapsed), max(s.Max, elapsed)
	deviation := float64(elapsed) - s.mean
	s.mean += deviation / float64(s.Verified)
	s.squaredDeviations += deviation * (float64(elapsed) - s.mean)
}

// Avg returns the mean time.
func (s *Summary) Avg() time.Duration { return time.Duration(math.Round(s.mean)) }

// Mdev returns what ping calls mdev: the standard deviation of the times.
func (s *Summary) Mdev() time.Duration {
	return time.Duration(math.Round(math.Sqrt(s.squaredDeviations / float64(max(s.Verified, 1)))))
}
