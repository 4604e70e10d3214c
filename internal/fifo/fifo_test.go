package fifo

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQueueMatchesASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue[int]
	var want []int
	for i := range 10000 {
		switch roll := random.IntN(100); {
		case len(want) == 0 || roll < 60:
			q.Push(i)
			want = append(want, i)
		case roll < 65:
			q.Retract()
			want = want[:len(want)-1]
		case roll < 70:
			got := make([]int, random.IntN(10))
			n := min(len(got), len(want))
			if q.PopInto(got) != n || !slices.Equal(got[:n], want[:n]) {
				t.Fatalf("step %d: PopInto gave %v, want %v", i, got, want[:n])
			}
			want = want[n:]
		default:
			if got := q.Pop(); got != want[0] {
				t.Fatalf("step %d: Pop() = %d, want %d", i, got, want[0])
			}
			want = want[1:]
		}
		if q.Len() != len(want) {
			t.Fatalf("step %d: Len() = %d, want %d", i, q.Len(), len(want))
		}
		if last := len(want) - 1; last >= 0 && *q.At(last) != want[last] {
			t.Fatalf("step %d: At(%d) = %d, want %d", i, last, *q.At(last), want[last])
		}
	}
}

func TestAddReturnsAZeroElement(t *testing.T) {
	var q Queue[int]
	for range 20 {
		slot := q.Add()
		if *slot != 0 {
			t.Fatalf("a reused slot holds %d", *slot)
		}
		*slot = 7
		q.Drop()
	}
}
