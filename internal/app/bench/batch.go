package bench

import "github.com/verbena-rdma/verbena"

// maxBatch is the most operations in one Post, and completions in one Wait.
const maxBatch = 512

// A poster is a connection's Post. Tests put faults in between.
type poster interface {
	Post(ops []verbena.Op) (int, error)
}

// A batch gathers one connection's operations. Flows that one goroutine drives share it.
type batch struct {
	ops []verbena.Op
	to  poster
	err error // the first
}

func newBatch(size int) *batch { return &batch{ops: make([]verbena.Op, 0, size)} }

// add returns room for the next operation, which the caller overwrites.
func (b *batch) add() *verbena.Op {
	if len(b.ops) == cap(b.ops) {
		b.submit()
	}
	b.ops = b.ops[:len(b.ops)+1]
	return &b.ops[len(b.ops)-1]
}

func (b *batch) submit() {
	if len(b.ops) > 0 && b.err == nil {
		_, b.err = b.to.Post(b.ops)
	}
	b.ops = b.ops[:0]
}
