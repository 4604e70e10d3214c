package stream

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/verbena-rdma/verbena"
)

func FuzzHello(f *testing.F) {
	f.Add(hello{binary.BigEndian, 384, verbena.Remote{Addr: 1, Len: 32, Key: 2}, verbena.Remote{Addr: 3, Len: 9}, true}.marshal())
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := parseHello(data)
		if err != nil {
			return
		}
		if b := h.marshal(); !bytes.Equal(b[2:4], data[2:4]) || !bytes.Equal(b[8:], data[8:helloSize]) {
			t.Errorf("%x was read as %x", data, b)
		}
	})
}

// halves returns a stream's protocol state with no connection under it.
func halves(t *testing.T, size int, entries uint64) *Conn {
	var memory verbena.Domain
	alloc := func(size int) *verbena.Region {
		r, err := memory.Alloc(size, verbena.LocalOnly)
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	c := &Conn{
		in: inbound{
			ring: make([]byte, size), exposed: verbena.Remote{Len: uint64(size)}, pieceSize: uint64(size / piecesInRing),
			allowed: credits, entries: alloc(grantDepth * entrySize),
		},
		out: outbound{ring: alloc(size), table: make([]byte, tableSize*entrySize)},
	}
	peer := hello{binary.LittleEndian, 3, verbena.Remote{Len: entries * entrySize}, c.in.nextPiece(), false}
	c.in.meet(peer)
	c.out.meet(peer)
	return c
}

// FuzzMessages plays a peer that sends any messages and scribbles on the table,
// beside a program that reads and writes.
func FuzzMessages(f *testing.F) {
	f.Add(uint8(1), []byte("\x00\x09\x09\x05"+"\x80\x09\x10\x07"+"\x00\x07\x07\xff"+"\xe0\x02\x00\x00"))
	f.Fuzz(func(t *testing.T, entries uint8, steps []byte) {
		const size = 64
		c := halves(t, size, 1+uint64(entries))
		in, out := &c.in, &c.out
		for ; len(steps) >= 4; steps = steps[4:] {
			copy(out.table, bytes.Repeat(steps[3:4], len(out.table)))
			if c.hear(message(steps[0])<<24|message(steps[1]), int(steps[2])) != nil {
				return
			}
			head, tail := in.peek()
			in.consumed += uint64(min(int(steps[3]), len(head)+len(tail)))
			for in.owesGrant() {
				if op := in.grant(); op.Remote.Addr+uint64(op.Local.Len()) > in.table.Len {
					t.Fatalf("a grant goes to %d, past the peer's table", op.Remote.Addr)
				}
				in.grantsDone++
			}
			if in.consumed > in.received || in.received > in.offered || in.offered > in.consumed+size {
				t.Fatalf("consumed %d, received %d and offered %d", in.consumed, in.received, in.offered)
			}
			if local := out.reserve(int(steps[3])); len(local.Bytes()) > 0 {
				if op := out.commit(local); uint64(local.Len()) > op.Remote.Len {
					t.Fatalf("wrote %d bytes to a piece of %d", local.Len(), op.Remote.Len)
				}
				out.confirm(local.Len())
			}
		}
	})
}

// Through a connection this would be a race with the next grant.
func TestDataNeedsACredit(t *testing.T) {
	c := halves(t, minBuffer, 2)
	for i := range credits + 1 {
		if err := c.hear(kindData|1, 1); (err != nil) != (i == credits) {
			t.Fatalf("message %d with %d credits: %v", i+1, credits, err)
		}
	}
}

func TestCreditsWrapAround(t *testing.T) {
	c := halves(t, minBuffer, tableSize) // which talks to itself
	c.out.allowed = credits
	for i := range 3 << 16 {
		local := c.out.reserve(1)
		if local.Len() == 0 {
			t.Fatalf("message %d has no credit or no room", i)
		}
		err := c.hear(message(c.out.commit(local).Imm), 1)
		c.out.confirm(1)
		for c.in.consumed++; err == nil && c.in.owesGrant(); c.in.grantsDone++ {
			op := c.in.grant()
			copy(c.out.table[op.Remote.Addr:], op.Local.Bytes())
			err = c.hear(message(op.Imm), op.Local.Len())
		}
		if err != nil {
			t.Fatalf("message %d: %v", i, err)
		}
	}
}
