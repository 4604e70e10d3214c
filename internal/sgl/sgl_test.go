package sgl

import (
	"bytes"
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/work"
)

const text = "scatter/gather"

// listOn cuts memory into segments of which some are empty. Their keys count from 1.
func listOn(memory []byte, pool *Pool) (s List) {
	s.Set([]work.Buffer{{LKey: 1}, {Data: memory[:3], LKey: 2}, {LKey: 3}, {Data: memory[3:4], LKey: 4}, {Data: memory[4:], LKey: 5}}, pool)
	return s
}

func TestEveryRange(t *testing.T) {
	for start := range len(text) + 1 {
		for end := start; end <= len(text); end++ {
			memory, want := make([]byte, len(text)), make([]byte, len(text))
			s := listOn(memory, new(Pool))
			copy(want[start:], text[start:end])
			if !s.Scatter(start, want[start:end]) || !bytes.Equal(memory, want) || s.Len() != len(text) {
				t.Fatalf("scattering %d to %d left %q", start, end, memory)
			}
			data, inPlace := s.Gather(start, end-start, make([]byte, len(text)))
			if string(data) != text[start:end] || inPlace != (end <= 3 || start >= 4 || end-start <= 1) {
				t.Fatalf("gathered %q from %d to %d, in place %v", data, start, end, inPlace)
			}
		}
	}
}

func TestCopyNeedsNoRegion(t *testing.T) {
	memory := []byte(text)
	s := listOn(memory, new(Pool))
	if !s.UsesKey(1) || !s.UsesKey(5) || s.UsesKey(6) {
		t.Error("the keys are wrong")
	}
	if !s.ReplaceWithCopy() || s.UsesKey(1) || s.UsesKey(5) {
		t.Error("the copy uses a key")
	}
	if clear(memory); string(s.SegmentFrom(0)) != text {
		t.Errorf("the copy is %q", s.SegmentFrom(0))
	}
}

func TestPoolSparesAllocations(t *testing.T) {
	var pool Pool
	memory := []byte(text)
	if n := testing.AllocsPerRun(10, func() {
		s := listOn(memory, &pool)
		s.Release(&pool)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
