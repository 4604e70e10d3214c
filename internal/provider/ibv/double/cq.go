//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

type completionChannel struct {
	raw    abi.CompChannel
	events *queue[*completionQueue]
	users  int
}

type completionQueue struct {
	raw            abi.CQ
	card           *card
	channel        *completionChannel
	entries        []completion
	armed          bool
	users          int
	unacknowledged sync.WaitGroup
}

type completion struct {
	abi.WC
	qp    *queuePair
	frees int // places in the send queue: its own, and those of the unsignaled requests before it
}

func (w *World) createChannel(*abi.Context) *abi.CompChannel {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := &completionChannel{events: newQueue[*completionQueue](w)}
	c.raw.FD, w.objects[address(&c.raw)] = c.events.fd, c
	return &c.raw
}

func (w *World) destroyChannel(raw *abi.CompChannel) int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := find[completionChannel](w, address(raw))
	if c.users > 0 {
		return int32(unix.EBUSY)
	}
	c.events.close()
	delete(w.objects, address(raw))
	return 0
}

// createCQ gives exactly the size that is asked for, which is the least that a driver may.
func (w *World) createCQ(context *abi.Context, size int32, _ uintptr, channel *abi.CompChannel, vector int32) *abi.CQ {
	w.command("ibv_create_cq")
	defer w.mu.Unlock()
	c := find[card](w, address(context))
	if size < 1 || size > c.maxCQE || vector >= context.CompVectors {
		return refused[abi.CQ](unix.EINVAL)
	}
	cq := &completionQueue{raw: abi.CQ{Size: size}, card: c, channel: find[completionChannel](w, address(channel))}
	cq.channel.users++
	w.objects[address(&cq.raw)] = cq
	return &cq.raw
}

func (w *World) resizeCQ(raw *abi.CQ, size int32) int32 {
	w.command("ibv_resize_cq")
	defer w.mu.Unlock()
	switch cq := find[completionQueue](w, address(raw)); {
	case !cq.card.resizeCQ:
		return int32(unix.EOPNOTSUPP)
	case size > cq.card.maxCQE || int(size) < len(cq.entries):
		return int32(unix.EINVAL)
	}
	raw.Size = size
	return 0
}

func (w *World) destroyCQ(raw *abi.CQ) int32 {
	w.command("ibv_destroy_cq")
	cq := find[completionQueue](w, address(raw))
	if cq.users > 0 {
		w.mu.Unlock()
		return int32(unix.EBUSY)
	}
	events := cq.channel.events
	events.events = slices.DeleteFunc(events.events, func(subject *completionQueue) bool { return subject == cq })
	w.mu.Unlock()
	cq.unacknowledged.Wait() // ibv_get_cq_event(3)
	w.mu.Lock()
	defer w.mu.Unlock()
	cq.channel.users--
	delete(w.objects, address(raw))
	return 0
}

func (w *World) complete(cq *completionQueue, c completion) {
	if len(cq.entries) == int(cq.raw.Size) {
		w.t.Errorf("a completion queue of %d entries on %s overflowed", cq.raw.Size, cq.card.name)
	}
	cq.entries = append(cq.entries, c)
	if cq.armed {
		cq.armed = false
		cq.channel.events.push(cq)
	}
}

func (w *World) pollCQ(raw, count, entries uintptr) int32 {
	cq := find[completionQueue](w, raw)
	n := min(int(count), len(cq.entries))
	for i, c := range cq.entries[:n] {
		unsafe.Slice(at[abi.WC](entries), n)[i] = c.WC
		c.qp.sendsInUse -= c.frees
	}
	cq.entries = cq.entries[n:]
	return int32(n)
}

// notifyCQ asks to hear of later completions only.
func (w *World) notifyCQ(raw, _, _ uintptr) int32 {
	find[completionQueue](w, raw).armed = true
	return 0
}

func (w *World) getCQEvent(channel, subject, _ uintptr) int32 {
	cq, ok := find[completionChannel](w, channel).events.pop()
	if !ok {
		return -1
	}
	cq.unacknowledged.Add(1)
	*at[uintptr](subject) = address(&cq.raw)
	return 0
}

func (w *World) ackCQEvents(raw, count, _ uintptr) int32 {
	find[completionQueue](w, raw).unacknowledged.Add(-int(count))
	return 0
}
