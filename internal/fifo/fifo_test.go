package fifo

import (
	"math/rand/v2"
	"testing"
)

func TestQueueMatchesASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue[int]
	var want []int
	for i := range 10000 {
		if len(want) == 0 || random.IntN(100) < 55 {
			q.Push(i)
			want = append(want, i)
		} else {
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
