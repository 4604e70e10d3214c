package bulk

import (
	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/fifo"
)

const (
	messageSize  = 8 << 10
	messageSlots = 8 // in each direction
	// maxAnswers bounds the frames for a peer that asks faster than it lets us answer.
	maxAnswers = 8 * lookAhead
)

// A mailbox carries a lane's frames, in messages. Each begins with a byte of credits: the receives
// that its sender has posted again. On an iWARP card, a message that finds no receive ends the connection.
type mailbox struct {
	region  *verbena.Region // the slots for receiving, and then those for sending
	unsent  fifo.Queue[frame]
	revoked int // those of them that are no answer, and of which there may be any number

	credits, owed   int
	sent, completed int
}

func openMailbox(c conn) (*mailbox, error) {
	region, err := c.Alloc(2*messageSlots*messageSize, verbena.LocalOnly)
	if err != nil {
		return nil, err
	}
	go func() { // the connection may never come up
		<-c.Done()
		_ = region.Close()
	}()
	m := &mailbox{region: region, credits: messageSlots}
	var receives [messageSlots]verbena.Op
	for slot := range receives {
		receives[slot] = m.receiveInto(slot)
	}
	_, err = c.Post(receives[:])
	return m, err
}

func (m *mailbox) receiveInto(slot int) verbena.Op {
	return verbena.Op{Kind: verbena.OpRecv, ID: uint64(slot), Local: m.region.Slice(slot*messageSize, messageSize)}
}

// open returns the frames of a message that has arrived. Its slot must be posted again before the next seal.
func (m *mailbox) open(slot, length int) ([]byte, error) {
	message := m.region.Slice(slot*messageSize, length).Bytes()
	switch {
	case length == 0 || m.credits+int(message[0]) > messageSlots:
		return nil, violation("credits that it does not owe")
	case m.owed == messageSlots:
		return nil, violation("a message for which it had no credit")
	case m.unsent.Len()-m.revoked > maxAnswers:
		return nil, violation("more questions than it takes answers")
	}
	m.credits += int(message[0])
	m.owed++
	return message[1:], nil
}

func (m *mailbox) push(f frame) {
	if m.unsent.Push(f); f.kind == frameRevoked {
		m.revoked++
	}
}

// seal returns the next message, if there is need and room for one. The last credit is only for
// a message that returns some, or both ends could be left without any.
func (m *mailbox) seal() (op verbena.Op, ok bool) {
	needed := m.unsent.Len() > 0 || m.owed >= messageSlots/2
	if !needed || m.credits == 0 || m.credits == 1 && m.owed == 0 || m.sent-m.completed == messageSlots {
		return op, false
	}
	offset := (messageSlots + m.sent%messageSlots) * messageSize
	message := m.region.Slice(offset, messageSize).Bytes()[:1]
	message[0] = byte(m.owed)
	for m.unsent.Len() > 0 && len(message)+m.unsent.At(0).size() <= messageSize {
		f := m.unsent.Pop()
		if message = f.appendTo(message); f.kind == frameRevoked {
			m.revoked--
		}
	}
	length := len(message)
	if m.sent == 0 { // padded with the new region's zeros, so that a path which drops full packets never carries data
		length = messageSize
	}
	m.credits, m.owed, m.sent = m.credits-1, 0, m.sent+1
	return verbena.Op{Kind: verbena.OpSend, Local: m.region.Slice(offset, length)}, true
}
