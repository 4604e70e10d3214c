package transport

import (
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/controller"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/memlimit"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A queue has one buffer: a pool of chunks for large transfers, and then the slots. A slot is a
// capsule and a response. No host can reach either, except that an iWARP card must let the queue's
// own host write to the pool. So there, all data that is read from the host goes to the pool.
const (
	chunkSize   = 64 << 10
	ioChunks    = 64
	adminChunks = wire.MaxTransfer / chunkSize

	capsuleSize = wire.CommandSize + wire.InCapsuleSize
	slotSize    = capsuleSize + 64 // the response, and up to the next cache line

	// A host may send its next command before we learn that a response has arrived,
	// which is what frees a slot.
	slotsPerCommand = 2
)

// The most memory that a queue registers.
const (
	AdminQueueMemory = adminChunks*chunkSize + slotsPerCommand*controller.AdminDepth*slotSize
	IOQueueMemory    = ioChunks*chunkSize + slotsPerCommand*controller.IODepth*slotSize
)

// A chunkSet has a bit for each chunk of a pool.
type chunkSet uint64

// take removes the first n neighbours from the set, and returns them, or none.
func (free *chunkSet) take(n int) chunkSet {
	starts := *free
	for i := 1; i < n; i++ {
		starts &= *free >> i
	}
	taken := (starts & -starts) * (1<<n - 1)
	*free &^= taken
	return taken
}

// allocate makes the queue pair and posts its receives. Whatever it makes, release ends.
func (q *queue) allocate() error {
	chunks, slots := ioChunks, slotsPerCommand*q.request.Depth
	if q.request.ID == 0 {
		chunks = adminChunks
	}
	q.free = ^chunkSet(0) >> (64 - chunks)
	var err error
	if q.memory, err = memlimit.Make(chunks*chunkSize + slots*slotSize); err != nil {
		return fmt.Errorf("cannot make its queue %d: %w", q.request.ID, err)
	}
	q.wake, q.finished = make(chan struct{}, 1), make(chan *slot, slots)
	if err := q.makeQueuePair(slots); err != nil {
		return fmt.Errorf("cannot make its queue %d: %w", q.request.ID, err)
	}
	q.slots = make([]slot, slots)
	for i := range q.slots {
		q.slots[i].id, q.slots[i].start = uint64(i), chunks*chunkSize+i*slotSize
		q.receiveInto(&q.slots[i])
	}
	return q.post()
}

func (q *queue) makeQueuePair(slots int) error {
	const sendsPerSlot = 2 // the data and the response
	device := q.endpoint.Device()
	pd, err := device.NewPD()
	if err != nil {
		return err
	}
	q.owned = append(q.owned, pd)
	poolSize, poolAccess := len(q.memory)-slots*slotSize, work.LocalWrite
	if q.limits = device.Limits(); q.limits.ReadNeedsRemoteWrite {
		poolAccess |= work.RemoteWrite
	}
	if q.pool, err = pd.Register(q.memory[:poolSize], poolAccess); err != nil {
		return err
	}
	q.owned = append(q.owned, q.pool)
	if q.slotted, err = pd.Register(q.memory[poolSize:], work.LocalWrite); err != nil {
		return err
	}
	q.owned = append(q.owned, q.slotted)
	if q.cq, err = device.NewCQ((sendsPerSlot+1)*slots, q.wake); err != nil {
		return err
	}
	q.owned = append(q.owned, q.cq)
	// Its receives are flushed when it fails, but a host that floods it leaves none.
	failed := make(chan struct{})
	q.failed = failed
	q.qp, err = pd.NewQP(provider.QPConfig{
		SendCQ: q.cq, RecvCQ: q.cq, SendDepth: sendsPerSlot * slots, RecvDepth: slots, MaxSegments: 1,
		OnFailure: func() { close(failed) },
	})
	if err == nil {
		q.owned = append(q.owned, q.qp)
	}
	return err
}

// release waits for the commands that have begun, so that they count against the limits.
func (q *queue) release() {
	for _, resource := range slices.Backward(q.owned) {
		_ = resource.Close()
	}
	for ; q.executing > 0; q.executing-- {
		<-q.finished
	}
}

func (q *queue) segment(start, length int) provider.Segment {
	region := q.pool
	if poolSize := q.slots[0].start; start >= poolSize {
		region, start = q.slotted, start-poolSize
	}
	return provider.Segment{Addr: region.Addr() + uint64(start), Len: uint32(length), LKey: region.LKey()}
}
