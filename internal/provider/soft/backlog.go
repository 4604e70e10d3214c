package soft

import (
	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const (
	// maxBacklog bounds datagrams. Reliable connections add one batch at most, and then
	// wait in the scheduler.
	maxBacklog = 32 << 20
	// maxBacklogMessages is low because any stranger can draw connection messages, and
	// data waits behind them. They are repeated.
	maxBacklogMessages = 128
	// backlogBatch is how many trains go to the socket at once, and how many spent ones are kept.
	backlogBatch = 64
)

// A socketBacklog is the trains that a full socket has not taken yet, in order. They are
// copies, because a region may be closed as soon as the engine unlocks.
type socketBacklog struct {
	trains   fifo.Queue[*keptTrain]
	bytes    int
	messages int // trains that no queue pair owns
	spare    []*keptTrain
	view     []wire.Train

	// Places in the backlog count the trains that have ever left it.
	left     int64
	batchEnd int64 // of the scheduler's latest batch
	held     fifo.Queue[heldCompletion]
}

type keptTrain struct {
	flow   wire.Flow
	data   [1][]byte
	stride int
	owner  uint32
}

// A heldCompletion is that of a datagram in the backlog. Holding it back is what slows
// the sender down, as nothing acknowledges a datagram.
type heldCompletion struct {
	staged
	until int64
}

func (b *socketBacklog) empty() bool { return b.trains.Len() == 0 }
func (b *socketBacklog) end() int64  { return b.left + int64(b.trains.Len()) }

// markBatch notes that the scheduler has just added a batch, unless the socket took it all.
func (b *socketBacklog) markBatch() { b.batchEnd = b.end() }

// holdsBatch reports whether the scheduler must wait.
func (b *socketBacklog) holdsBatch() bool { return b.left < b.batchEnd }

// add copies t, unless the backlog is full or a borrowed payload has vanished.
func (b *socketBacklog) add(t *wire.Train) bool {
	if b.bytes >= maxBacklog || t.Owner == 0 && b.messages == maxBacklogMessages {
		return false
	}
	var kept *keptTrain
	if last := len(b.spare) - 1; last >= 0 {
		kept, b.spare = b.spare[last], b.spare[:last]
	} else {
		kept = new(keptTrain)
	}
	data, ok := dma.Append(kept.data[0][:0], t.Parts...)
	if ok {
		*kept = keptTrain{*t.Flow, [1][]byte{data}, t.Stride, t.Owner}
		b.trains.Push(kept)
		b.bytes += len(data)
		if t.Owner == 0 {
			b.messages++
		}
	}
	return ok
}

// oldest returns the next trains to send, which are valid until the backlog changes.
func (b *socketBacklog) oldest() []wire.Train {
	b.view = b.view[:0]
	for i := range min(b.trains.Len(), backlogBatch) {
		kept := *b.trains.At(i)
		b.view = append(b.view, wire.Train{Flow: &kept.flow, Parts: kept.data[:], Stride: kept.stride, Owner: kept.owner})
	}
	return b.view
}

// drop removes the n oldest trains, and appends the completions that waited for them to list.
func (b *socketBacklog) drop(n int, list []staged) []staged {
	for range n {
		kept := b.trains.Pop()
		b.bytes -= len(kept.data[0])
		if kept.owner == 0 {
			b.messages--
		}
		if len(b.spare) < backlogBatch {
			b.spare = append(b.spare, kept)
		}
	}
	b.left += int64(n)
	for b.held.Len() > 0 && b.held.At(0).until <= b.left {
		list = append(list, b.held.Pop().staged)
	}
	return list
}

// hold keeps completions until the trains now in the backlog have left, and returns
// those that need not wait.
func (b *socketBacklog) hold(list []staged) []staged {
	if b.empty() {
		return list
	}
	for _, s := range list {
		b.held.Push(heldCompletion{s, b.end()})
	}
	return list[:0]
}

// release appends one queue pair's held completions to list.
func (b *socketBacklog) release(number uint32, list []staged) []staged {
	for range b.held.Len() {
		if h := b.held.Pop(); h.QP == number {
			list = append(list, h.staged)
		} else {
			b.held.Push(h)
		}
	}
	return list
}
