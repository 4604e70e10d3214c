package stream

import (
	"encoding/binary"

	"github.com/verbena-rdma/verbena"
)

const (
	// tableSize is how many pieces the peer may offer ahead. rdma-core offers two.
	tableSize = 8
	// dataDepth is how many data messages may be in flight.
	dataDepth = 128
	// maxChunk lets a long write leave, and be read, while the rest is still copied.
	maxChunk = 256 << 10
)

// tableOrder is the same on every machine, as the peer converts to what the greeting says.
var tableOrder = binary.LittleEndian

// outbound is the half of the protocol that sends. Bytes wait in the ring from
// their post to their completion.
type outbound struct {
	ring              *verbena.Region
	posted, confirmed uint64 // bytes
	inFlight, depth   int    // data messages
	messages, allowed uint16 // data messages; both wrap

	table           []byte                    // the peer writes it at any time
	pieces          [tableSize]verbena.Remote // so this is what counts: checked copies, less what is filled
	filled, offered uint64                    // pieces
	pieceSize       uint64                    // of the first

	finished   bool // this end writes no more
	peerClosed bool // the peer reads no more
}

// allocate returns the table, for the greeting.
func (out *outbound) allocate(rdma *verbena.Conn, ring *verbena.Region) (verbena.Remote, error) {
	out.ring = ring
	table, err := rdma.Alloc(tableSize*entrySize, verbena.RemoteWrite|verbena.RemoteRead)
	if err != nil {
		return verbena.Remote{}, err
	}
	out.table = table.Bytes()
	return rdma.Remote(table)
}

func (out *outbound) meet(peer hello) {
	out.allowed, out.pieces[0], out.offered = peer.credits, peer.firstPiece, 1
	out.depth, out.pieceSize = dataDepth, peer.firstPiece.Len
}

// hasEntry reports whether the table's next entry has been written. It may be arriving as we look,
// for a later message. But its length comes last, and a peer's pieces all have one size.
func (out *outbound) hasEntry() bool {
	entry := out.table[out.offered%tableSize*entrySize:][:entrySize]
	return out.offered-out.filled < tableSize && uint64(tableOrder.Uint32(entry[entrySize-4:])) == out.pieceSize
}

// credit accounts for a credit message, on a write of so many bytes.
func (out *outbound) credit(allowed uint16, written int) error {
	out.allowed = allowed
	switch {
	case written == 0:
		return nil
	case written != entrySize:
		return violation("wrote %d bytes for a table entry of %d", written, entrySize)
	case out.offered-out.filled == tableSize:
		return violation("offered more than %d buffers at once", tableSize)
	}
	slot := out.offered % tableSize
	entry := out.table[slot*entrySize:][:entrySize]
	out.pieces[slot] = parseEntry(entry, tableOrder)
	clear(entry) // or an offer that went to another slot would revive this one, a lap later
	if out.pieces[slot].Len == 0 {
		return violation("offered an empty buffer")
	}
	out.offered++
	return nil
}

func (out *outbound) unconfirmed() int { return int(out.posted - out.confirmed) }

// room returns how many of wanted bytes the next message can carry. It would
// rather wait for the ring than cut a long write into crumbs.
func (out *outbound) room(wanted int) int {
	size := out.ring.Len()
	wanted = min(wanted, size/4, maxChunk, size-int(out.posted%uint64(size)))
	if out.messages == out.allowed || out.filled == out.offered || out.inFlight == out.depth ||
		wanted > size-out.unconfirmed() {
		return 0
	}
	return int(min(uint64(wanted), out.pieces[out.filled%tableSize].Len))
}

// reserve returns the place for the next message's bytes, and changes nothing.
func (out *outbound) reserve(wanted int) verbena.Slice {
	return out.ring.Slice(int(out.posted%uint64(out.ring.Len())), out.room(wanted))
}

// commit returns the write that sends what reserve returned.
func (out *outbound) commit(local verbena.Slice) verbena.Op {
	n, piece := uint64(local.Len()), &out.pieces[out.filled%tableSize]
	op := write(kindData|message(n), local, *piece)
	piece.Addr += n
	if piece.Len -= n; piece.Len == 0 {
		out.filled++
	}
	out.posted += n
	out.inFlight++
	out.messages++
	op.Lazy = out.unconfirmed() < out.ring.Len()/4 // nobody waits for room yet
	return op
}

func (out *outbound) confirm(bytes int) {
	out.confirmed += uint64(bytes)
	out.inFlight--
}
