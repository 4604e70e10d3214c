package ring

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena-rdma/verbena"
)

// The protocol, which PROTOCOL.md describes. Numbers are big-endian.
const (
	magic   = "ring"
	version = 1

	helloSize   = 16
	messageSize = 44
	remoteAt    = 24

	flagDropOldest = 1
)

// A hello is each end's private data.
type hello struct {
	slots              int
	sendSize, recvSize int
	dropOldest         bool
}

func (cfg *Config) hello() hello {
	return hello{cfg.Slots, cfg.SendSize, cfg.RecvSize, cfg.DropOldest}
}

func (h hello) marshal() []byte {
	var flags byte
	if h.dropOldest {
		flags = flagDropOldest
	}
	b := append([]byte(magic), version, flags, byte(h.slots), 0)
	b = binary.BigEndian.AppendUint32(b, uint32(h.sendSize))
	return binary.BigEndian.AppendUint32(b, uint32(h.recvSize))
}

// parseHello's errors are for both ends to read.
func parseHello(b []byte) (hello, error) {
	if len(b) < helloSize || !bytes.HasPrefix(b, []byte(magic)) {
		return hello{}, errors.New("only one end is a ring; check the address and port")
	}
	if b[4] != version {
		return hello{}, fmt.Errorf("the ends speak versions %d and %d of the ring protocol; upgrade the older", b[4], version)
	}
	slots, sendSize, recvSize := b[6], binary.BigEndian.Uint32(b[8:]), binary.BigEndian.Uint32(b[12:])
	if slots == 0 || slots > maxSlots || max(sendSize, recvSize) > maxFrameSize {
		return hello{}, errors.New("a ring's slots or sizes are out of range")
	}
	return hello{int(slots), int(sendSize), int(recvSize), b[5]&flagDropOldest != 0}, nil
}

func checkSizes(dialer, listener hello) error {
	const format = "the %s's SendSize is %d, but the %s's RecvSize is only %d"
	switch {
	case dialer.sendSize > listener.recvSize:
		return fmt.Errorf(format, "dialer", dialer.sendSize, "listener", listener.recvSize)
	case listener.sendSize > dialer.recvSize:
		return fmt.Errorf(format, "listener", listener.sendSize, "dialer", dialer.recvSize)
	}
	return nil
}

type messageKind uint8

const (
	kindGreeting messageKind = iota + 1 // first: where the sender's slots are
	kindFrame                           // the write before this was a frame
	kindFreed                           // nothing but freed slots
	kindEnd                             // last: seq is past the latest frame that reached the sender
)

// A message of any kind also hands back freed slots.
type message struct {
	kind messageKind
	entry
	freed slotSet
	slots verbena.Remote
}

func (m *message) marshal(b []byte) {
	b[0], b[1] = byte(m.kind), byte(m.index)
	binary.BigEndian.PutUint32(b[4:], uint32(m.length))
	binary.BigEndian.PutUint64(b[8:], m.seq)
	binary.BigEndian.PutUint64(b[16:], uint64(m.freed))
	_, _ = m.slots.AppendBinary(b[:remoteAt]) // only a bad Slice of it can fail
}

func parseMessage(b []byte) (m message, ok bool) {
	if len(b) < messageSize {
		return message{}, false
	}
	m.kind, m.index, m.length = messageKind(b[0]), int(b[1]), int(binary.BigEndian.Uint32(b[4:]))
	m.seq, m.freed = binary.BigEndian.Uint64(b[8:]), slotSet(binary.BigEndian.Uint64(b[16:]))
	err := m.slots.UnmarshalBinary(b[remoteAt:])
	return m, err == nil
}

// immediate stands for the message of a frame that follows the one before without a
// gap, so that a small frame is one packet. The low byte is its slot. Each other byte
// is zero, or one more than a slot that it takes from freed.
func immediate(index int, freed *slotSet) uint32 {
	imm := uint32(index)
	for shift := 8; shift < 32 && *freed != 0; shift += 8 {
		imm |= uint32(freed.take()+1) << shift
	}
	return imm
}

func parseImmediate(imm uint32, length int, seq uint64) (m message, ok bool) {
	m.kind, m.entry = kindFrame, entry{int(imm & 0xff), length, seq}
	for imm >>= 8; imm != 0; imm >>= 8 {
		index := int(imm&0xff) - 1
		if index < 0 || index >= maxSlots {
			return message{}, false
		}
		m.freed.add(index)
	}
	return m, true
}
