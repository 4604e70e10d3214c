package stream_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/stream"
)

// The immediates, spelled out from rdma-core's docs/rsocket.
const (
	immCredit     = 0x8000_0000
	immIomap      = 0xc000_0000
	immDisconnect = 0xe000_0000
	immKeepAlive  = 0xe000_0001
	immShutdown   = 0xe000_0002

	piece = smallBuffer / 4 // what the stream under test offers at a time
)

// A script is an rsockets peer that does just what a test says.
type script struct {
	t      *testing.T
	rdma   *verbena.Conn
	memory *verbena.Region // its table, then its one buffer, then what it writes from
	own    verbena.Remote

	table, buffer verbena.Remote // the stream's
}

const (
	scriptBuffer  = 1024
	scriptScratch = 2048
)

// A greeting is what a script may vary in its private data.
type greeting struct {
	version, flags   byte
	credits          uint16
	entries, bufSize uint32
}

var usual = greeting{version: 1, credits: 16, entries: 2, bufSize: 10}

func appendEntry(b []byte, order binary.AppendByteOrder, addr uint64, key, length uint32) []byte {
	return order.AppendUint32(order.AppendUint32(order.AppendUint64(b, addr), key), length)
}

func entryAt(b []byte, order binary.ByteOrder) verbena.Remote {
	return verbena.Remote{Addr: order.Uint64(b), Key: order.Uint32(b[8:]), Len: uint64(order.Uint32(b[12:]))}
}

func dialScript(t *testing.T, ln net.Listener, g greeting) (*script, error) {
	s, cfg := &script{t: t}, underTest
	cfg.Setup = func(c *verbena.Conn) (err error) {
		s.memory, err = c.Alloc(scriptScratch+2*smallBuffer, verbena.RemoteWrite)
		expect.OK(t, err)
		s.own, err = c.Remote(s.memory)
		expect.OK(t, err)
		expect.OK(t, expect.ErrOf(c.Post(slices.Repeat([]verbena.Op{{Kind: verbena.OpRecv}}, 64))))
		hello := []byte{g.version, g.flags, byte(g.credits >> 8), byte(g.credits), 0, 0, 0, 0}
		hello = appendEntry(hello, binary.BigEndian, s.own.Addr, s.own.Key, g.entries)
		return c.SetPrivateData(appendEntry(hello, binary.BigEndian, s.own.Addr+scriptBuffer, s.own.Key, g.bufSize))
	}
	var err error
	if s.rdma, err = cfg.Dial(t.Context(), ln.Addr().String()); err != nil {
		return nil, err
	}
	t.Cleanup(func() { s.rdma.Close() })
	hello := s.rdma.Info().PrivateData
	s.table, s.buffer = entryAt(hello[8:], binary.BigEndian), entryAt(hello[24:], binary.BigEndian)
	return s, nil
}

func scripted(t *testing.T, g greeting) (*script, *stream.Conn) {
	ln := listen(t, withBuffer(smallBuffer))
	s, err := dialScript(t, ln, g)
	expect.OK(t, err)
	return s, accept(t, ln)
}

// write ignores failures, as the stream may have hung up already.
func (s *script) write(imm uint32, data []byte, addr uint64, key uint32) {
	local := s.memory.Slice(scriptScratch, len(data))
	copy(local.Bytes(), data)
	remote := verbena.Remote{Addr: addr, Key: key, Len: uint64(len(data))}
	_, _ = s.rdma.Post([]verbena.Op{{Kind: verbena.OpWrite, HasImm: true, Imm: imm, Local: local, Remote: remote, ID: 1}})
	done := make([]verbena.Completion, 1)
	for done[0].ID != 1 && expect.ErrOf(s.rdma.Wait(s.t.Context(), done)) == nil {
	}
}

func (s *script) signal(imm uint32) { s.write(imm, nil, 0, 0) }

func (s *script) data(claimed int, data []byte) {
	s.write(uint32(claimed), data, s.buffer.Addr, s.buffer.Key)
	s.buffer.Addr += uint64(len(data))
}

func (s *script) offer(slot int, key, length uint32) {
	entry := appendEntry(nil, binary.LittleEndian, s.own.Addr+scriptBuffer, key, length)
	s.write(immCredit|100, entry, s.table.Addr+uint64(16*slot), s.table.Key)
}

func TestBrokenPeerGivesItsGoodBytesAndThenAnError(t *testing.T) {
	for mention, misbehave := range map[string]func(*script){
		"announced 9 bytes and wrote 3":         func(s *script) { s.data(9, []byte("bad")) },
		"announced 536870911 bytes and wrote 0": func(s *script) { s.signal(1<<29 - 1) },
		"where it had room for 1020":            func(s *script) { s.data(piece, make([]byte, piece)) },
		"after the end":                         func(s *script) { s.signal(immShutdown); s.data(3, []byte("bad")) },
		"0xc0000000, of a kind":                 func(s *script) { s.signal(immIomap) },
		"0x20000003, of a kind":                 func(s *script) { s.data(1<<29|3, []byte("bad")) },
		"3 bytes for a table entry":             func(s *script) { s.write(immCredit, []byte("bad"), s.table.Addr, s.table.Key) },
		"an empty buffer":                       func(s *script) { s.offer(2, s.own.Key, 10) }, // slot 1 is next
		"not a write":                           func(s *script) { _ = s.rdma.Send(s.t.Context(), nil) },
		"more than 8 buffers": func(s *script) {
			for i := range 8 {
				s.offer((1+i)%8, s.own.Key, 10)
			}
		},
	} {
		t.Run(mention, func(t *testing.T) {
			s, c := scripted(t, usual)
			s.data(4, []byte("good"))
			misbehave(s)
			select {
			case <-s.rdma.Done():
			case <-time.After(patience):
				t.Fatal("the stream did not hang up")
			}
			wantErr(t, readAll(t, c, []byte("good")), verbena.ErrProtocol, mention)
			wantErr(t, expect.ErrOf(c.Write([]byte("x"))), verbena.ErrProtocol, mention)
		})
	}
}

func TestPeerCannotWriteOutsideTheBuffer(t *testing.T) {
	s, c := scripted(t, usual)
	s.buffer.Addr += smallBuffer - 2
	s.data(3, []byte("bad"))
	wantErr(t, readAll(t, c, nil), verbena.ErrAccess)
}

func TestOfferWithAWrongKeyFailsWriteAndClose(t *testing.T) {
	s, c := scripted(t, usual)
	s.offer(1, s.own.Key+1, 10)
	wantErr(t, expect.ErrOf(c.Write(make([]byte, 100))), verbena.ErrAccess)
	wantErr(t, c.Close(), verbena.ErrAccess, "may not have arrived")
}

func TestOnlyAnEndMarkerGivesEOF(t *testing.T) {
	for name, imm := range map[string]uint32{"shutdown": immShutdown, "disconnect": immDisconnect, "none": immKeepAlive} {
		t.Run(name, func(t *testing.T) {
			s, c := scripted(t, usual)
			s.data(4, []byte("good"))
			s.signal(imm)
			expect.OK(t, s.rdma.Close()) // as the kernel does for a process that exits
			if err := readAll(t, c, []byte("good")); imm == immKeepAlive {
				wantErr(t, err, io.ErrUnexpectedEOF, "without closing")
			} else {
				expect.OK(t, err)
			}
		})
	}
}

func TestWriterKeepsToItsCredits(t *testing.T) {
	g := usual
	g.credits = 2
	s, c := scripted(t, g)
	wantWrites := func(n int) {
		t.Helper()
		expect.OK(t, c.SetWriteDeadline(time.Now().Add(patience)))
		for range n {
			expect.OK(t, expect.ErrOf(c.Write([]byte("x"))))
		}
		expect.OK(t, c.SetWriteDeadline(time.Now().Add(moment)))
		if _, err := c.Write([]byte("x")); err == nil {
			t.Fatal("wrote without a credit")
		}
	}
	wantWrites(2)
	s.signal(immCredit | 1<<16 | 5) // rdma-core leaves the carry in
	wantWrites(3)
}

func TestOffersAreInThePeersByteOrder(t *testing.T) {
	for flags, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		g := usual
		g.flags = byte(flags)
		s, _ := scripted(t, g)
		expect.OK(t, expect.ErrOf(s.rdma.Wait(t.Context(), make([]verbena.Completion, 1))))
		want := s.buffer
		want.Addr += piece
		if got := entryAt(s.memory.Bytes()[16:], order); got != want {
			t.Errorf("%v: the second entry is %+v, want %+v", order, got, want)
		}
	}
}

func TestListenerRejectsBadGreetings(t *testing.T) {
	ln := listen(t, withBuffer(smallBuffer))
	for g, mention := range map[greeting]string{
		{}:                "no rsockets greeting",
		{2, 0, 16, 2, 10}: "of version 1",
		{1, 0, 0, 2, 10}:  "no room",
		{1, 0, 16, 0, 10}: "no room",
		{1, 0, 16, 2, 0}:  "no room",
	} {
		_, err := dialScript(t, ln, g)
		if rejected, ok := errors.AsType[*verbena.RejectedError](err); !ok || !strings.Contains(rejected.Reason, mention) {
			t.Errorf("greeting %+v gave %v, want a rejection that mentions %q", g, err, mention)
		}
	}
	dial(t, withBuffer(0), ln)
	accept(t, ln)
}

func TestDialExplainsAListenerThatIsNoStream(t *testing.T) {
	ln, err := underTest.Listen(anyPort)
	expect.OK(t, err)
	defer ln.Close()
	wantErr(t, expect.ErrOf(withBuffer(0).Dial(t.Context(), ln.Addr().String())), verbena.ErrProtocol, "not a stream")
}

// RDMA does not say where a write has landed, so a peer can claim bytes that it has put elsewhere.
func TestPeerSeesNothingOfEarlierStreams(t *testing.T) {
	const size = 100
	ln := listen(t, withBuffer(0))
	for range 10 {
		s := expect.Value(dialScript(t, ln, usual))(t)
		c, got := accept(t, ln), make([]byte, size)
		s.data(size, pattern(1, size))
		expect.OK(t, c.Close())

		s = expect.Value(dialScript(t, ln, usual))(t)
		c = accept(t, ln)
		s.write(size, make([]byte, size), s.buffer.Addr+size, s.buffer.Key)
		if expect.Value(io.ReadFull(c, got))(t); !slices.Equal(got, make([]byte, size)) {
			t.Fatalf("read %x", got)
		}
		expect.OK(t, c.Close())
	}
}
