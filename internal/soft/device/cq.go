package device

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/progress"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

// A Trigger is what makes an armed CQ raise its one event.
type Trigger uint32

// The triggers. The last two are those of ibv_req_notify_cq(3).
const (
	disarmed Trigger = iota
	// NotEmpty is any completion that no Poll is taking, even one that is there already.
	NotEmpty
	// NextSolicited is the next failure, or receive that its sender marked.
	NextSolicited
	// NextCompletion is the next to be added.
	NextCompletion
)

// A CQ is a completion queue. It grows as needed, so it cannot overflow, and it needs no
// closing. Polling an empty one runs the shards of its queue pairs on the caller's goroutine.
type CQ struct {
	onEvent func()
	core    int // guarded by Device.mu; zero until it has a queue pair

	// These are written under mu, and read without it.
	filled  atomic.Bool
	trigger atomic.Uint32
	shards  atomic.Pointer[[]*shard.Shard] // the keys of users

	mu      sync.Mutex
	entries fifo.Queue[work.Completion]
	users   map[*shard.Shard]int

	flowing atomic.Bool
	// answered is the queue pair whose latest completion was of a WRITE that answered one.
	answered atomic.Pointer[rcService]
	spinMu   sync.Mutex
	spinner  progress.Spinner
}

// NewCQ returns a queue that calls onEvent when it is triggered.
func NewCQ(onEvent func()) *CQ {
	cq := &CQ{onEvent: onEvent, users: make(map[*shard.Shard]int)}
	cq.shards.Store(new([]*shard.Shard))
	return cq
}

// Poll moves completions into done, and never blocks.
func (cq *CQ) Poll(done []work.Completion) (n int) {
	if !cq.filled.Load() {
		for _, s := range *cq.shards.Load() {
			got, bulk := s.Poll((*shardCQ)(cq), done[n:])
			if n += got; bulk != nil && bulk.(*rcService).qp.cfg.RecvCQ == cq {
				cq.flowing.Store(true)
			}
		}
		if !cq.filled.Load() {
			return n
		}
	}
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if n += cq.entries.PopInto(done[n:]); cq.entries.Len() == 0 {
		cq.filled.Store(false)
	} else if cq.armed() == NotEmpty {
		cq.raise()
	}
	return n
}

// Flowing reports whether a Poll since the last call has received bulk data for the queue.
func (cq *CQ) Flowing() bool { return cq.flowing.Load() && cq.flowing.Swap(false) }

// PollAndHandOver is Poll for a verbs program, which may stop polling without saying so.
//
// With an armed CQ it may sleep on a descriptor. And ib_write_lat answers a WRITE with a
// WRITE, polls for the completion, and then watches its memory. The background goroutine
// would take a millisecond to notice, so that poll waits briefly for the next WRITE.
func (cq *CQ) PollAndHandOver(done []work.Completion) int {
	n := cq.Poll(done)
	if cq.maySleep() || n > 0 && !cq.awaitWrite() {
		cq.HandOver()
	}
	return n
}

// awaitWrite reports false if a WRITE is expected, and has not come.
func (cq *CQ) awaitWrite() bool {
	if cq.answered.Load() == nil || !cq.spinMu.TryLock() {
		return true
	}
	defer cq.spinMu.Unlock()
	c := cq.answered.Swap(nil)
	return c == nil || c.written.Load() || cq.spinner.Until(func() bool {
		cq.Poll(nil)
		return c.written.Load() || cq.filled.Load()
	})
}

// Arm asks for one event, and hands over. It does not narrow an earlier trigger.
func (cq *CQ) Arm(t Trigger) {
	cq.mu.Lock()
	if cq.trigger.Store(uint32(max(t, cq.armed()))); t == NotEmpty && cq.entries.Len() > 0 {
		cq.raise()
	}
	cq.mu.Unlock()
	cq.HandOver()
}

// HandOver says that the caller will not poll for a while, so that the shards' background
// goroutines take over at once.
func (cq *CQ) HandOver() {
	for _, s := range *cq.shards.Load() {
		s.HandOver()
	}
}

// Len returns how many completions wait to be polled.
func (cq *CQ) Len() int {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return cq.entries.Len()
}

func (cq *CQ) armed() Trigger { return Trigger(cq.trigger.Load()) }

// maySleep reports whether the owner may wait for an event without arming the queue again.
func (cq *CQ) maySleep() bool { return cq.armed() > NotEmpty }

func (cq *CQ) raise() {
	cq.trigger.Store(uint32(disarmed))
	cq.onEvent()
}

// add delivers one completion, for a caller that need not hold a shard's lock.
func (cq *CQ) add(c work.Completion) { (*shardCQ)(cq).Add([]work.Completion{c}, false) }

// remove drops the completions of one queue pair.
func (cq *CQ) remove(number uint32) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	for range cq.entries.Len() {
		if c := cq.entries.Pop(); c.QP != number {
			cq.entries.Push(c)
		}
	}
	cq.filled.Store(cq.entries.Len() > 0)
}

// countOn notes that the queue has delta more queue pairs on s.
func (cq *CQ) countOn(s *shard.Shard, delta int) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if cq.users[s] += delta; cq.users[s] == 0 {
		delete(cq.users, s)
	}
	if len(cq.users) != len(*cq.shards.Load()) {
		cq.shards.Store(new(slices.Collect(maps.Keys(cq.users))))
	}
}

// shardCQ is a CQ as a [shard.CQ].
type shardCQ CQ

// CanBypass keeps completions in order, and keeps the event that verbs promises for each.
func (q *shardCQ) CanBypass() bool { return !q.filled.Load() && !(*CQ)(q).maySleep() }

func (q *shardCQ) Add(list []work.Completion, polled bool) (woke bool) {
	cq := (*CQ)(q)
	cq.mu.Lock()
	defer cq.mu.Unlock()
	solicited := false
	for i := range list {
		cq.entries.Push(list[i])
		solicited = solicited || list[i].Solicited || list[i].Status != work.Success
	}
	cq.filled.Store(true)
	t := cq.armed()
	if woke = t == NextCompletion || t == NextSolicited && solicited || t == NotEmpty && !polled; woke {
		cq.raise()
	}
	return woke
}
