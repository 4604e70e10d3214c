package stream

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena-rdma/verbena"
)

// The rsockets protocol, as rdma-core's librdmacm/docs/rsocket and rsocket.c
// define it. A receiver offers pieces of its memory, by writing where they are
// into the sender's table, and the sender fills each in turn. Every write has an
// immediate, which is the message. As that uses up a receive, data also needs
// credits. See [sender] for devices without immediates.

const protocolVersion = 1

// A message is a kind in the top three bits, and a number in the rest.
type message uint32

const (
	numberMask message = 1<<29 - 1

	// The number is how many bytes were written to the current piece.
	kindData message = 0 << 29
	// The number is how many data messages the peer may have sent in all, modulo
	// 65,536. If the write is not empty, it holds the table's next entry.
	kindCredit message = 4 << 29
	// The number says which.
	kindControl message = 7 << 29

	disconnect = kindControl     // the sender neither writes nor reads any more
	shutdown   = kindControl | 2 // it only reads
)

func (m message) kind() message { return m &^ numberMask }
func (m message) number() int   { return int(m & numberMask) }

// An entry names memory: address, key and length.
const entrySize = 8 + 4 + 4

func putEntry(b []byte, order binary.ByteOrder, r verbena.Remote) {
	order.PutUint64(b, r.Addr)
	order.PutUint32(b[8:], r.Key)
	order.PutUint32(b[12:], uint32(r.Len))
}

func parseEntry(b []byte, order binary.ByteOrder) verbena.Remote {
	return verbena.Remote{Addr: order.Uint64(b), Key: order.Uint32(b[8:]), Len: uint64(order.Uint32(b[12:]))}
}

// A hello is one end's private data. It is big-endian, whatever tableOrder is.
type hello struct {
	tableOrder binary.ByteOrder // in which its sender reads the table
	credits    uint16
	table      verbena.Remote // Len is in bytes here, and in entries on the wire
	firstPiece verbena.Remote // stands for the table's entry 0
	readable   bool           // the table may be read
}

const (
	helloSize     = 8 + 2*entrySize
	flagBigEndian = 1
	flagReadable  = 0x80 // our own, which rdma-core ignores
)

func (h hello) marshal() []byte {
	b := make([]byte, helloSize)
	b[0] = protocolVersion
	if h.tableOrder == binary.BigEndian {
		b[1] = flagBigEndian
	}
	if h.readable {
		b[1] |= flagReadable
	}
	binary.BigEndian.PutUint16(b[2:], h.credits)
	h.table.Len /= entrySize
	putEntry(b[8:], binary.BigEndian, h.table)
	putEntry(b[8+entrySize:], binary.BigEndian, h.firstPiece)
	return b
}

var errNoHello = errors.New("no rsockets greeting")

func parseHello(b []byte) (hello, error) {
	if len(b) < helloSize || b[0] == 0 {
		return hello{}, errNoHello
	}
	if b[0] != protocolVersion {
		return hello{}, fmt.Errorf("%w of version %d (the first byte is %d)", errNoHello, protocolVersion, b[0])
	}
	h := hello{
		tableOrder: binary.LittleEndian,
		readable:   b[1]&flagReadable != 0,
		credits:    binary.BigEndian.Uint16(b[2:]),
		table:      parseEntry(b[8:], binary.BigEndian),
		firstPiece: parseEntry(b[8+entrySize:], binary.BigEndian),
	}
	if b[1]&flagBigEndian != 0 {
		h.tableOrder = binary.BigEndian
	}
	h.table.Len *= entrySize
	if h.credits == 0 || h.table.Len == 0 || h.firstPiece.Len == 0 {
		return hello{}, errors.New("an rsockets greeting that leaves no room for data")
	}
	return h, nil
}

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: the peer broke the rsockets protocol: it %s", verbena.ErrProtocol, fmt.Sprintf(format, args...))
}
