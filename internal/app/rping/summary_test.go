package rping

import (
	"testing"
	"time"
)

func TestSummary(t *testing.T) {
	var s Summary
	if s.Avg() != 0 || s.Mdev() != 0 {
		t.Errorf("with no pings, avg = %v and mdev = %v", s.Avg(), s.Mdev())
	}
	for _, n := range []int{4, 2, 4, 4, 9, 5, 5, 7} {
		s.add(time.Duration(n) * time.Second)
	}
	got := [...]time.Duration{s.Min, s.Avg(), s.Max, s.Mdev()}
	if want := [...]time.Duration{2 * time.Second, 5 * time.Second, 9 * time.Second, 2 * time.Second}; got != want {
		t.Errorf("min, avg, max, mdev = %v, want %v", got, want)
	}
}
