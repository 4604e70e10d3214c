package iwarptcp

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/tcp"
)

func TestStreamsShareTheirShardsBuffers(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		const pairs, messages = 4, 12
		data := pattern(regionSize + pairs*messages)
		message := func(pair, i int) []byte { return data[pair*messages+i:][:regionSize>>(i%4*3)-i] }
		var dialers, listeners [pairs]*end
		var inboxes [pairs][messages][]byte
		for p := range pairs {
			dialers[p], listeners[p] = f.pair(timeout)
		}
		for i := range messages {
			for p := range pairs {
				inboxes[p][i] = make([]byte, len(message(p, i)))
				listeners[p].post(work.Send, message(p, i))
				dialers[p].post(work.Write, message(p, i))
				dialers[p].postRecv(inboxes[p][i])
			}
		}
		for p, d := range dialers {
			l := listeners[p]
			d.await(f, "all completes", func() bool { return len(d.Sends) == messages && len(l.Sends) == messages })
			want := make([]byte, regionSize)
			for i, inbox := range inboxes[p] {
				if copy(want, message(p, i)); !bytes.Equal(inbox, message(p, i)) {
					f.Fatalf("pair %d: message %d has other data", p, i)
				}
			}
			if d.err != nil || !bytes.Equal(l.Memory, want) {
				f.Fatalf("pair %d: the WRITEs left other data; %v", p, d.err)
			}
		}
	})
}

func TestDisconnectClosesBothSockets(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		for cutShort, want := range map[bool]error{false: io.EOF, true: provider.ErrCutShort} {
			d, l := f.pair(timeout)
			s := d.Lock()
			d.stream.Fail()
			s.Unlock()
			d.stream.Disconnect(cutShort)
			d.await(f, "both close", func() bool { return d.closed() && l.closed() })
			expect.Err(f, l.err, want)
		}
		d, l := f.pair(timeout)
		s := d.Lock()
		d.stream.abort(io.EOF)
		s.Unlock()
		l.await(f, "the peer closes", l.closed)
		expect.Err(f, l.err, provider.ErrTimeout, "without notice")
		l.await(f, "the shard ends", func() bool { return l.stream.transport.closed })
		if totals := f.table.Totals(); totals.PacketsSent == 0 || len(f.table.processes) > 0 {
			f.Errorf("totals %+v, and %d processes", totals, len(f.table.processes))
		}
		f.withBystander(func() {})
	})
}

func TestRefusedFrameEndsItsConnectionAlone(t *testing.T) {
	for name, c := range map[string]struct {
		frame []byte
		lacks work.Access
		cause uint32
	}{
		"key":        {writeFrame(sim.Key+1, 0, pattern(8)), 0, 0x1100},
		"range":      {writeFrame(sim.Key, regionSize-7, pattern(8)), 0, 0x1100},
		"right":      {writeFrame(sim.Key, 0, pattern(8)), work.RemoteWrite, 0x1100},
		"READ range": {readFrame(1, regionSize+1), 0, 0x0100},
		"CRC":        {damaged(writeFrame(sim.Key, 0, pattern(60000))), 0, 0x2002},
	} {
		onBothPollers(t, name+" ", func(f *fixture) {
			f.withBystander(func() {
				conn, e := f.raw()
				s := e.Lock()
				e.Access &^= c.lacks
				s.Unlock()
				expect.Value(conn.Write(slices.Concat(c.frame, writeFrame(sim.Key, 0, pattern(8)))))(f)
				wantTerminate(f, conn, c.cause)
				// The peer leaves its half open.
				if f.awaitClose(e) == nil || !bytes.Equal(e.Memory, make([]byte, regionSize)) {
					f.Errorf("the region has changed, or there is no error: %v", e.err)
				}
			})
		})
	}
}

func TestStreamThatStopsMidFrame(t *testing.T) {
	for name, half := range map[string][]byte{
		"WRITE ": writeFrame(sim.Key, 0, pattern(60000))[:30000], "SEND ": sendFrame(1, pattern(60000))[:30000], "length ": {0},
	} {
		onBothPollers(t, name, func(f *fixture) {
			f.withBystander(func() {
				for _, closes := range []bool{false, true} {
					conn, e := f.raw()
					e.postRecv(make([]byte, 60000))
					expect.Value(conn.Write(half))(f)
					if e.await(f, "the half arrives", e.stream.MidMessage); closes {
						expect.OK(f, conn.Close())
						e.await(f, "the socket closes", e.closed)
						expect.Err(f, e.err, io.ErrUnexpectedEOF)
					} else {
						expect.Err(f, f.awaitClose(e), provider.ErrTimeout)
					}
					if e.Receives[0].Status != work.Flushed || !bytes.Equal(e.Memory, make([]byte, regionSize)) {
						f.Errorf("the half has had an effect: %v", e.Receives)
					}
				}
			})
		})
	}
}

func TestPeerThatNeverReads(t *testing.T) {
	// Each makes the peer's next frame.
	for name, next := range map[string]func(i uint32) []byte{
		"silent ":  nil,
		"writing ": func(uint32) []byte { return writeFrame(sim.Key, 0, pattern(100)) },
		"reading ": func(i uint32) []byte { return readFrame(i, regionSize) },
	} {
		onBothPollers(t, name, func(f *fixture) {
			f.withBystander(func() {
				conn, e := f.raw()
				expect.OK(f, conn.SetReadBuffer(4096))
				expect.Value(conn.Write(writeFrame(0, 0, nil)))(f)
				const requests = 64
				data := make([]byte, regionSize)
				for range requests {
					e.post(work.Write, data)
				}
				e.await(f, "the socket fills", e.stream.blocked)
				for i := uint32(1); next != nil && !e.holds(e.closed); i++ {
					if _, err := conn.Write(next(i)); err != nil {
						break
					}
					if i%100 != 0 {
						continue
					}
					f.skip(e)
					if e.holds(func() bool { return len(e.stream.in.bytes)+len(e.stream.out.bytes) > 2*scratchSize }) {
						f.Fatal("the stream's buffers grow")
					}
					if i > 100_000 {
						f.Fatal("the socket stays open")
					}
				}
				if f.awaitClose(e) == nil || len(e.Sends) != requests {
					f.Errorf("%d requests have completed, with the error %v", len(e.Sends), e.err)
				}
			})
		})
	}
}

func TestForeignPeerWaitsInTCPForReceives(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		const messages, size = 30, 40001
		conn, e := f.raw()
		data := pattern(size + messages)
		go func() {
			for i := range uint32(messages) {
				_, _ = conn.Write(sendFrame(i+1, data[i:][:size]))
			}
			_ = conn.CloseWrite()
		}()
		f.withBystander(func() { e.await(f, "input pauses", e.stream.Paused) })
		for i := range messages {
			buf := make([]byte, size)
			e.postRecv(buf)
			if e.await(f, "a message arrives", func() bool { return len(e.Receives) > i }); !bytes.Equal(buf, data[i:][:size]) {
				f.Fatalf("message %d has other data", i)
			}
		}
		e.await(f, "the socket closes", e.closed)
		expect.Err(f, e.err, io.EOF)
	})
}

func TestEndOfStreamDoesNotHideABadFrame(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		conn, e := f.raw()
		s := e.Lock() // so that the frame and the end are read together
		_, err := conn.Write(damaged(writeFrame(sim.Key, 0, pattern(8))))
		_ = conn.CloseWrite()
		e.stream.hungUp = true
		s.Unlock()
		expect.OK(f, err)
		e.await(f, "the socket closes", e.closed)
		expect.Err(f, e.err, provider.ErrProtocol, "bad CRC")
	})
}

func TestDeregistrationEndsAPausedStream(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		conn, e := f.raw()
		expect.Value(conn.Write(sendFrame(1, pattern(8))))(f)
		e.await(f, "input pauses", e.stream.Paused)
		e.post(work.Read, make([]byte, 8))
		if !e.holds(func() bool { e.stream.RevokeSends(sim.Key); return len(e.stream.in.bytes) == 0 }) {
			f.Error("input is kept, which may leave no room for the next read")
		}
		expect.OK(f, conn.Close())
		e.await(f, "the socket closes", e.closed)
	})
}

type refusingSocket struct{ tcp.Socket }

func (refusingSocket) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestWriteThatTCPRefusesDoesNotSucceed(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		conn, e := f.raw()
		expect.Value(conn.Write(writeFrame(0, 0, nil)))(f)
		e.await(f, "the dialer speaks", e.stream.Established)
		s := e.Lock()
		e.stream.socket = refusingSocket{e.stream.socket}
		s.Unlock()
		e.post(work.Write, pattern(8))
		expect.OK(f, conn.Close())
		if e.await(f, "the socket closes", e.closed); e.Sends[0].Status != work.Flushed {
			f.Errorf("completed %+v", e.Sends)
		}
	})
}

// A hiccupingSocket refuses one Write, as a system that is short of buffers may.
type hiccupingSocket struct {
	tcp.Socket
	refused bool
}

func (s *hiccupingSocket) Write(p []byte) (int, error) {
	if s.refused {
		return s.Socket.Write(p)
	}
	s.refused = true
	return 0, io.ErrClosedPipe
}

// The stream is paused, so no read finds an end either.
func TestNothingFollowsAFailedWrite(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		conn, e := f.raw()
		expect.Value(conn.Write(append(writeFrame(0, 0, nil), sendFrame(1, pattern(8))...)))(f)
		e.await(f, "input pauses", e.stream.Paused)
		s := e.Lock()
		e.stream.socket = &hiccupingSocket{Socket: e.stream.socket}
		s.Unlock()
		e.post(work.Write, pattern(8))
		e.post(work.Write, pattern(8))
		expect.Err(f, f.awaitClose(e), provider.ErrTimeout)
		if got, _ := io.ReadAll(conn); len(got) > 0 || e.Sends[0].Status == work.Success || e.Sends[1].Status == work.Success {
			f.Errorf("sent %x, and completed %+v", got, e.Sends)
		}
	})
}

func TestAbandonedWorkDoesNotWaitForASilentPeer(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		conn, e := f.raw()
		expect.OK(f, conn.SetReadBuffer(4096))
		expect.Value(conn.Write(writeFrame(0, 0, nil)))(f)
		for range 64 {
			e.post(work.Write, e.Memory)
		}
		e.await(f, "the socket fills", e.stream.blocked)
		s := e.Lock()
		e.stream.Fail()
		s.Unlock()
		e.stream.Disconnect(true)
		e.await(f, "the socket closes, long before the timeout", e.closed)
		if _, err := io.Copy(io.Discard, conn); err == nil {
			f.Error("the peer got the rest, and no reset")
		}
	})
}

func TestBusyStreamStillWakesItsShard(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		a, b := f.pair(forever)
		conn, e := f.raw()
		for i := range 3 * longStreak {
			if i == 2*longStreak {
				a.post(work.Write, pattern(8))
				b.await(f, "another stream is served", func() bool { return b.Memory[0] != 0 })
			}
			expect.Value(conn.Write(writeFrame(sim.Key, uint32(i), []byte{1})))(f)
			e.await(f, "the WRITE lands", func() bool { return e.Memory[i] == 1 })
			time.Sleep(time.Millisecond) // in which the shard falls asleep
		}
	})
}
