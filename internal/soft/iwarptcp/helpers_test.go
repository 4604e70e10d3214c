package iwarptcp

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/tcp"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	// Only a test that skips time can reach timeout, and none reaches forever.
	timeout, forever = 10 * expect.Patience, 1e5 * time.Hour
	regionSize       = 1 << 20
)

var be = binary.BigEndian

// A skippingClock is the real one, which a test can put forward.
type skippingClock struct{ skipped atomic.Int64 }

func (c *skippingClock) Now() mono.Time { return mono.Now() + mono.Time(c.skipped.Load()) }

func (c *skippingClock) Deadline(t mono.Time) time.Time {
	if t != mono.Never {
		t -= mono.Time(c.skipped.Load())
	}
	return t.Deadline()
}

// An end is a stream and its host. The shard's lock guards the fields.
type end struct {
	*sim.Host
	stream  *Stream
	posted  uint32
	watched bool
	err     error
}

func (e *end) Lock() *shard.Shard     { e.stream.Shard().Lock(); return e.stream.Shard() }
func (*end) MoveTo(*shard.Shard)      {}
func (*end) FirstRequest()            {}
func (e *end) ReceivesPosted() uint32 { return e.posted }
func (e *end) WatchReceives()         { e.watched = true }
func (e *end) Broken(cause error)     { e.err = cause }
func (e *end) Failed(s work.Status)   { e.err = e.stream.Explain(s) }

func (e *end) post(op work.Opcode, buf []byte) {
	s := e.Lock()
	e.stream.PostSend(&work.Request{Op: op, Flags: work.Signaled, RKey: sim.Key, RemoteAddr: sim.Base}, sim.Buffers(buf), work.Success)
	s.TransmitAndUnlock()
	s.HandOver()
}

func (e *end) postRecv(buf []byte) {
	defer e.Lock().Unlock()
	e.PostRecv(0, buf)
	if e.posted++; e.watched {
		e.watched = false
		e.stream.ReceivePosted()
	}
}

func (e *end) holds(condition func() bool) bool {
	defer e.Lock().Unlock()
	return condition()
}

func (e *end) await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	expect.Eventually(t, what, func() bool { return e.holds(condition) })
}

func (e *end) closed() bool { return e.stream.socket == nil }

// A fixture is a listener, whose connections all run on one shard.
type fixture struct {
	*testing.T
	clock skippingClock
	table *Table
	ln    *Listener
}

var loopback = netip.MustParseAddrPort("127.0.0.1:0")

func onBothPollers(t *testing.T, name string, test func(f *fixture)) {
	for poller, cfg := range map[string]tcp.Config{"native": {}, "portable": {Portable: true}} {
		t.Run(name+poller, func(t *testing.T) {
			f := &fixture{T: t}
			f.table = NewTable(cfg, &f.clock, 1)
			f.ln = expect.Value(f.table.Listen(loopback, provider.Options{}))(t)
			t.Cleanup(func() { expect.OK(t, f.ln.Close()) })
			test(f)
		})
	}
}

func (f *fixture) open(h *Handshake, timeout time.Duration) *end {
	e := &end{Host: sim.NewHost(regionSize)}
	expect.Value(h.Connect(0, nil, func(path shard.Path) error {
		e.stream = path.(*Stream)
		defer e.Lock().Unlock()
		return expect.ErrOf(path.Open(0, e, shard.ConnConfig{Timeout: timeout}))
	}))(f)
	f.Cleanup(func() {
		defer e.Lock().Unlock()
		if !e.closed() {
			e.stream.abort(net.ErrClosed)
		}
	})
	return e
}

func (f *fixture) dial() *net.TCPConn {
	conn, _, err := Dial(f.Context(), udp.Source{}, netip.AddrPortFrom(loopback.Addr(), f.ln.Port()), expect.Patience)
	expect.OK(f, err)
	f.Cleanup(func() { conn.Close() })
	expect.OK(f, conn.SetDeadline(time.Now().Add(expect.Patience)))
	return conn.(*net.TCPConn)
}

// pair connects two Verbena ends.
func (f *fixture) pair(timeout time.Duration) (dialer, listener *end) {
	conn, replied := f.dial(), make(chan *Handshake)
	go func() {
		h, err := f.table.Request(f.Context(), conn, Request{}, provider.Options{})
		if err != nil {
			f.Error(err)
		}
		replied <- h
	}()
	listener = f.open(expect.Value(f.ln.Next())(f), timeout)
	dialer = f.open(<-replied, timeout)
	expect.OK(f, listener.stream.AwaitDialer(f.Context()))
	return dialer, listener
}

// raw connects a plain socket, as a peer that is not Verbena.
func (f *fixture) raw() (*net.TCPConn, *end) {
	conn, request := f.dial(), iwarp.Startup{CRC: true, Revision: 2, Enhanced: true, IRD: 1, ORD: 16}
	expect.Value(conn.Write(request.Append(nil)))(f)
	e := f.open(expect.Value(f.ln.Next())(f), timeout)
	expect.Value(iwarp.ReadStartup(conn, true))(f)
	return conn, e
}

// withBystander runs trouble beside another connection, which must work before and after.
func (f *fixture) withBystander(trouble func()) {
	a, b := f.pair(forever)
	for i, step := range []func(){func() {}, trouble} {
		step()
		data := pattern(300_000 + i)[i:]
		a.post(work.Write, data)
		a.await(f, "the bystander's WRITE completes", func() bool { return len(a.Sends) > i })
		if !a.holds(func() bool { return a.Sends[i].Status == work.Success && bytes.HasPrefix(b.Memory, data) }) {
			f.Fatal("the bystander's WRITE has not landed")
		}
	}
}

// skip puts the clock forward, and runs the timers of e's shard.
func (f *fixture) skip(e *end) {
	s := e.Lock()
	if t := e.stream.transport; !t.closed {
		f.clock.skipped.Add(int64(timeout / 4))
		t.poller.SetDeadline(time.Now()) // its deadline was converted before the skip
		t.Expire(s.Now())
	}
	s.TransmitAndUnlock()
	s.HandOver()
}

// awaitClose lets time fly until e's socket has closed, and returns why it failed.
func (f *fixture) awaitClose(e *end) error {
	f.Helper()
	for range 100 {
		if e.holds(e.closed) {
			return e.err
		}
		f.skip(e)
	}
	f.Fatal("the socket stays open")
	return nil
}

func pattern(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i%251 + 1)
	}
	return b
}

// frame encodes the last frame of a message. control has DDP's and RDMAP's bytes.
func frame(control uint16, payload []byte, header ...uint32) []byte {
	b := be.AppendUint16(be.AppendUint16(nil, uint16(2+4*len(header)+len(payload))), control)
	for _, word := range header {
		b = be.AppendUint32(b, word)
	}
	b = append(append(b, payload...), make([]byte, -len(payload)&3)...)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

func writeFrame(key, at uint32, data []byte) []byte { return frame(0xc140, data, key, 0, sim.Base+at) }
func sendFrame(msn uint32, data []byte) []byte      { return frame(0x4143, data, 0, 0, msn, 0) }

func readFrame(msn, length uint32) []byte {
	return frame(0x4141, nil, 0, 1, msn, 0, 1, 0, 0, length, sim.Key, 0, sim.Base)
}

func damaged(frame []byte) []byte {
	frame[len(frame)-1]++
	return frame
}

// wantTerminate reads to the end of the stream.
func wantTerminate(t testing.TB, conn net.Conn, cause uint32) {
	t.Helper()
	if got, want := expect.Value(io.ReadAll(conn))(t), frame(0x4147, nil, 0, 2, 1, 0, cause<<16); !bytes.Equal(got, want) {
		t.Errorf("received %x, want %x", got, want)
	}
}
