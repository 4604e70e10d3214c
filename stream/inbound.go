package stream

import (
	"encoding/binary"

	"github.com/verbena-rdma/verbena"
)

const (
	// piecesInRing lets the peer fill some pieces while another is read.
	piecesInRing = 4
	// credits is how many data messages the peer may send before it hears from us.
	credits = 256
	// grantDepth is how many credit messages may be in flight.
	grantDepth = 2 * piecesInRing
)

// inbound is the half of the protocol that receives. Its counts only grow:
// consumed ≤ received ≤ offered ≤ consumed + the ring's size.
type inbound struct {
	ring      []byte
	exposed   verbena.Remote // the ring, as the peer names it
	pieceSize uint64

	consumed, received, offered uint64 // bytes
	messages, allowed           uint64 // data messages
	finished                    bool   // the peer writes no more

	table      verbena.Remote // the peer's
	tableOrder binary.ByteOrder
	entries    *verbena.Region // the source of each grant in flight

	grantsPosted, grantsDone uint64
}

// allocate returns the piece that the greeting offers.
func (in *inbound) allocate(rdma *verbena.Conn, ring *verbena.Region) (_ verbena.Remote, err error) {
	if in.entries, err = rdma.Alloc(grantDepth*entrySize, verbena.LocalOnly); err != nil {
		return verbena.Remote{}, err
	}
	in.ring, in.pieceSize, in.allowed = ring.Bytes(), uint64(ring.Len()/piecesInRing), credits
	in.exposed, err = rdma.Remote(ring)
	return in.nextPiece(), err
}

func (in *inbound) meet(peer hello) { in.table, in.tableOrder = peer.table, peer.tableOrder }

func (in *inbound) unread() int { return int(in.received - in.consumed) }

// peek returns the unread bytes, which may wrap around.
func (in *inbound) peek() (head, tail []byte) {
	head = in.ring[in.consumed%uint64(len(in.ring)):]
	head = head[:min(len(head), in.unread())]
	return head, in.ring[:in.unread()-len(head)]
}

// arrive accounts for a data message that claims so many bytes, on a write of so many.
func (in *inbound) arrive(claimed, written int) error {
	room := min(in.offered-in.received, in.pieceSize-in.received%in.pieceSize)
	switch {
	case in.finished:
		in.finished = false // or the stream would seem to have ended well
		return violation("sent data after the end of the stream")
	case claimed != written:
		return violation("announced %d bytes and wrote %d", claimed, written)
	case uint64(written) > room:
		return violation("wrote %d bytes where it had room for %d", written, room)
	case in.messages == in.allowed:
		return violation("sent data without a credit")
	}
	in.received += uint64(written)
	in.messages++
	return nil
}

// canOffer reports whether the ring has a free piece, and the peer's table an
// entry for it. An entry is the peer's until it has filled that piece.
func (in *inbound) canOffer() bool {
	unfilled := in.offered/in.pieceSize - in.received/in.pieceSize
	return in.offered+in.pieceSize <= in.consumed+uint64(len(in.ring)) && unfilled < in.table.Len/entrySize
}

func (in *inbound) nextPiece() verbena.Remote {
	piece := in.exposed.Slice(int(in.offered%uint64(len(in.ring))), int(in.pieceSize))
	in.offered += in.pieceSize
	return piece
}

// owesGrant reports whether grant has something to say, and room to say it.
// Credits go back as messages arrive, not as they are read, so that only the
// ring's size bounds what a peer can send in small writes.
func (in *inbound) owesGrant() bool {
	return (in.allowed-in.messages <= credits/2 || in.canOffer()) &&
		!in.finished && in.grantsPosted-in.grantsDone < grantDepth
}

// grant returns a write that renews the peer's credits, and offers a piece if it can.
func (in *inbound) grant() verbena.Op {
	in.allowed = in.messages + credits
	op := in.signal(kindCredit | message(uint16(in.allowed)))
	if in.canOffer() {
		op.Remote.Addr += in.offered / in.pieceSize * entrySize % in.table.Len
		op.Local = in.entries.Slice(int(in.grantsPosted%grantDepth)*entrySize, entrySize)
		putEntry(op.Local.Bytes(), in.tableOrder, in.nextPiece())
	}
	in.grantsPosted++
	return op
}

// signal returns an empty write that carries m. Any address would do for that.
func (in *inbound) signal(m message) verbena.Op { return write(m, verbena.Slice{}, in.table) }

// write returns the operation for a message, which is also its ID.
func write(m message, local verbena.Slice, remote verbena.Remote) verbena.Op {
	return verbena.Op{Kind: verbena.OpWrite, HasImm: true, Imm: uint32(m), ID: uint64(m), Local: local, Remote: remote}
}
