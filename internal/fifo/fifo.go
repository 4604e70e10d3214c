// Package fifo provides a queue that grows to its deepest use and then never
// allocates, so a deep queue that stays empty costs nothing.
package fifo

// A Queue is a first-in, first-out ring. The zero value is empty.
type Queue[T any] struct {
	slots []T // the length is a power of two
	head  int
	n     int
}

// Len returns the number of elements.
func (q *Queue[T]) Len() int { return q.n }

// At returns the i'th oldest element. The pointer is good until the next Push or Add.
func (q *Queue[T]) At(i int) *T { return &q.slots[(q.head+i)&(len(q.slots)-1)] }

// Add appends a zero element and returns it, for the caller to fill in place.
func (q *Queue[T]) Add() *T {
	if q.n == len(q.slots) {
		q.grow()
	}
	q.n++
	return q.At(q.n - 1)
}

// Push appends v.
func (q *Queue[T]) Push(v T) { *q.Add() = v }

// Drop removes the oldest element.
func (q *Queue[T]) Drop() {
	var zero T
	q.slots[q.head] = zero
	q.head = (q.head + 1) & (len(q.slots) - 1)
	q.n--
}

// Pop removes and returns the oldest element.
func (q *Queue[T]) Pop() T {
	v := q.slots[q.head]
	q.Drop()
	return v
}

// Retract undoes the latest Add.
func (q *Queue[T]) Retract() {
	var zero T
	q.n--
	*q.At(q.n) = zero
}

// PopInto moves the oldest elements into dst, and returns how many.
func (q *Queue[T]) PopInto(dst []T) (n int) {
	for n < len(dst) && q.n > 0 {
		run := q.slots[q.head:min(q.head+q.n, len(q.slots))]
		moved := copy(dst[n:], run)
		clear(run[:moved])
		q.head, q.n, n = (q.head+moved)&(len(q.slots)-1), q.n-moved, n+moved
	}
	return n
}

func (q *Queue[T]) grow() {
	slots := make([]T, max(4, 2*len(q.slots)))
	n := copy(slots, q.slots[q.head:])
	copy(slots[n:], q.slots[:q.head])
	q.slots, q.head = slots, 0
}
