package bulk

import (
	"bytes"
	"context"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/fifo"
)

// maxUnread is how many notices may wait for the peer's program. Further ones wait at their sender.
const maxUnread = 256

// notices are numbered, so that one which is sent again after its lane has failed arrives once.
type notices struct {
	waiting  fifo.Queue[*Transfer] // for their data, or their turn
	unacked  fifo.Queue[*Transfer]
	acked    uint64
	peerTook uint64
	lane     *lane // carries all of unacked, which keeps them in order

	unread          fifo.Queue[[]byte]
	received, taken uint64
	arrived         chan struct{}
}

// Notify sends a notice with no data, and returns when the peer has it.
func (p *Peer) Notify(ctx context.Context, notice []byte) error {
	if len(notice) == 0 {
		return invalid("a notice cannot be empty")
	}
	return p.Write(ctx, nil, notice)
}

// NextNotice waits for the peer's next notice. Those that arrived before the other end closed
// or failed are still delivered. Nothing is lost if ctx ends.
func (p *Peer) NextNotice(ctx context.Context) ([]byte, error) {
	for {
		ended := isClosed(p.done)
		if notice, err := p.takeNotice(ended); notice != nil || err != nil {
			return notice, err
		}
		select {
		case <-p.notices.arrived:
		case <-p.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *Peer) takeNotice(ended bool) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := &p.notices
	if p.err == verbena.ErrClosed || ended && n.unread.Len() == 0 { //nolint:errorlint // Close sets it bare
		return nil, p.err
	}
	if n.unread.Len() == 0 {
		return nil, nil
	}
	notice := n.unread.Pop()
	if n.taken++; n.taken%(maxUnread/4) == 0 {
		for _, l := range p.lanes {
			l.send(frame{kind: frameTaken, number: n.taken})
		}
	}
	n.signal() // for another caller
	return notice, nil
}

func (n *notices) signal() {
	if n.unread.Len() > 0 {
		signal(n.arrived)
	}
}

// sendNotices sends those whose turn has come.
func (p *Peer) sendNotices() {
	n := &p.notices
	for n.waiting.Len() > 0 && (*n.waiting.At(0)).err != nil {
		n.waiting.Drop()
	}
	due := func() bool {
		return n.waiting.Len() > 0 && ((*n.waiting.At(0)).left == 0 || (*n.waiting.At(0)).err != nil) &&
			!p.mustHold() && n.acked+uint64(n.unacked.Len()) < n.peerTook+maxUnread
	}
	if n.unacked.Len() == 0 {
		n.lane = nil
	}
	if p.err != nil || n.unacked.Len() == 0 && !due() {
		return
	}
	if n.lane == nil {
		if n.lane = p.bestLane(); n.lane == nil {
			return
		}
		for i := range n.unacked.Len() {
			n.send(i)
		}
	}
	for due() {
		if t := n.waiting.Pop(); t.err == nil {
			t.noticeSent = true
			n.unacked.Push(t)
			n.send(n.unacked.Len() - 1)
		}
	}
}

func (n *notices) send(i int) {
	n.lane.send(frame{kind: frameNotice, number: n.acked + uint64(i), body: (*n.unacked.At(i)).notice})
}

func (l *lane) receiveNotice(number uint64, notice []byte) error {
	n := &l.peer.notices
	switch {
	case l.peer.err != nil: // the program would never get it
		return nil
	case number > n.received || number >= n.taken+maxUnread || len(notice) == 0 || len(notice) > MaxNotice:
		return violation("a notice out of turn, or of the wrong size")
	case number == n.received:
		n.received++
		n.unread.Push(bytes.Clone(notice))
		n.signal()
	}
	l.send(frame{kind: frameAck, number: n.received})
	return nil
}

func (p *Peer) noticesArrived(count uint64) error {
	n := &p.notices
	if count > n.acked+uint64(n.unacked.Len()) {
		return violation("an acknowledgement of a notice that was never sent")
	}
	for ; n.acked < count; n.acked++ {
		t := n.unacked.Pop()
		t.notice = nil
		t.finishIfDone()
	}
	return nil
}
