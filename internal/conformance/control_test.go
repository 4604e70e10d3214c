package conformance

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena"
)

// The halves coordinate on a connection of their own, which still works when a
// case has broken or stalled the ones under test.

// tell passes a value to the other half's hear.
func (h *half) tell(value any) {
	message := bytes.NewBuffer([]byte{note})
	h.must(gob.NewEncoder(message).Encode(value))
	h.orderMemory()
	h.must(h.control.Send(h.ctx, message.Bytes()))
}

func hear[T any](h *half) (value T) {
	select {
	case message, ok := <-h.heard:
		h.want(ok, "the other half finished with no more to tell")
		h.must(gob.NewDecoder(bytes.NewReader(message)).Decode(&value))
	case <-h.ctx.Done():
		h.must(h.ctx.Err())
	}
	h.orderMemory()
	return value
}

// meet returns once both halves have called it.
func (h *half) meet() {
	h.tell(true)
	hear[bool](h)
}

// meetBehind is meet, once c's completed writes have landed. On standard iWARP only a later message shows that.
func (h *half) meetBehind(c *verbena.Conn) {
	if !c.Info().ConfirmsDelivery {
		h.exchange(c)
	}
	h.meet()
}

// orderMemory is for the race detector, which cannot see that a packet orders a
// peer's access before or after ours. Stats takes the lock that covers that access.
func (h *half) orderMemory() {
	h.mu.Lock()
	conns := slices.Clone(h.conns)
	h.mu.Unlock()
	for _, c := range conns {
		c.Stats()
	}
}

// readControl queues the other half's notes, and returns its verdict.
func (h *half) readControl(ctx context.Context) verdict {
	defer close(h.heard)
	buf := make([]byte, h.control.Info().MaxMessage)
	for {
		n, err := h.control.Recv(ctx, buf)
		var v verdict
		switch {
		case n == 0:
			v = verdict{failed, fmt.Sprintf("%s: the other half sent no verdict: %v", h.role, err)}
		case buf[0] == note:
			h.heard <- slices.Clone(buf[1:n])
			continue
		default:
			v = verdict{buf[0], string(buf[1:n])}
		}
		if v.kind != passed {
			h.stop(errOtherHalf)
		}
		return v
	}
}

func (h *half) sendVerdict(ctx context.Context) {
	h.mu.Lock()
	message := append([]byte{h.verdict.kind}, h.verdict.text...)
	h.mu.Unlock()
	// If this fails, so does readControl at both ends.
	_ = h.control.Send(ctx, message[:min(len(message), h.control.Info().MaxMessage)])
}
