package iwarptcp

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/tcp"
)

const (
	// leastPatience is for a socket that takes nothing. On a slow link, room comes in large steps.
	leastPatience = 10 * time.Second
	// leastLinger is how long a stream that has failed may wait for the peer to close.
	leastLinger = time.Second
	// maxTimeout stands for any longer one, so that no deadline overflows.
	maxTimeout = 10 * 365 * 24 * time.Hour
)

// A Stream is a connection whose startup frames are settled. It is a [shard.Path] and then its
// [shard.Conn]. Its socket outlasts the queue pair, to deliver the last frames.
type Stream struct {
	*iwarp.Conn // nil before Open
	handshake   *Handshake
	table       *Table
	transport   *transport
	host        shard.Host
	id          int
	timeout     time.Duration
	process     *process // nil unless the peer is Verbena

	socket  tcp.Socket // nil once closed
	kernel  tcp.Info   // as it was then
	in, out buffer

	inReadable, inWritable, inDelayed bool // the transport's lists
	hungUp                            bool
	writeEnded                        bool
	writeErr                          error
	blockedAt                         mono.Time // since when the socket has taken none of out, or zero
	closeAt                           mono.Time // once the connection has failed
	cutShort                          bool
	heardAt                           mono.Time

	awaitsDialer      bool
	established, gone chan struct{}
}

// Shard implements [shard.Path].
func (s *Stream) Shard() *shard.Shard { return s.transport.shard }

// Open sends a listener's reply or a dialer's first message.
func (s *Stream) Open(_ uint32, host shard.Host, cfg shard.ConnConfig) (shard.Conn, error) {
	t, h, now := s.transport, s.handshake, s.Shard().Now()
	cfg.Timeout = min(cfg.Timeout, maxTimeout)
	t.add(s)
	socket, err := t.poller.Adopt(h.conn, s.id)
	if h.conn = nil; err != nil {
		t.remove(s)
		return nil, err
	}
	own, reply := h.settle(socket, host.ReceivesPosted(), cfg.Timeout)
	s.socket, s.awaitsDialer = socket, !own.Dialer
	s.Conn, s.host, s.timeout = iwarp.NewConn(now, host, own), host, cfg.Timeout
	if e := h.peer.Extension; e != nil && own.Dialer {
		s.shareKeepalive(e.GUID)
	}
	t.out.take(&s.out)
	s.out.bytes = append(s.out.bytes, reply...)
	s.transmit(now)
	t.sweepBy(now.Add(s.timeout/4), s.timeout)
	s.nudge(now)
	t.schedule(s)
	return s, nil
}

func (s *Stream) shareKeepalive(guid uint64) {
	info := &s.handshake.Info
	s.process = s.table.useProcess(processKey{info.Local.Addr(), info.Remote.Addr(), guid})
	s.ShareKeepalive(&s.process.Process, uint32(s.id))
}

// receive reads and handles up to a scratch of input, and returns how many bytes that was.
//
// The rest of a large payload goes straight to its destination. Frames that are already waiting behind it
// come along into the scratch: a system call for each would cost more than the copy, which also sums them.
func (s *Stream) receive(now mono.Time) (total int) {
	if s.Paused() {
		return 0
	}
	t, direct := s.transport, s.Destination()
	for {
		room := t.in.room(&s.in)
		n, err := s.socket.Read(direct, room)
		switch {
		case err == tcp.ErrNotDirect: //nolint:errorlint // it is never wrapped, and each poll comes here
			direct = nil
			continue
		case err != nil:
			s.endOfStream(cmp.Or(s.writeErr, err)) // the kernel tells an error only once
			return total
		case n == 0:
			return total
		}
		s.heardAt = now
		placed := min(n, len(direct))
		if placed > 0 {
			s.Placed(direct[:placed])
		}
		s.in.bytes, total = s.in.bytes[:len(s.in.bytes)+n-placed], total+n
		s.handleInput(now)
		switch drained := n < len(direct)+len(room) && !s.hungUp; {
		case drained, s.socket == nil, s.Paused():
			return total
		case total >= scratchSize/2:
			t.markReadable(s)
			return total
		}
		direct = s.Destination()
	}
}

func (s *Stream) handleInput(now mono.Time) {
	s.in.drop(s.Receive(now, s.in.bytes))
	if s.awaitsDialer && s.Established() {
		s.establish()
	}
	switch s.PeerEnding {
	case iwarp.Disconnected:
		s.abort(io.EOF)
	case iwarp.CutShort:
		s.abort(provider.ErrCutShort)
	default:
		s.finishOutput()
		s.transport.schedule(s)
	}
}

// establish follows a dialer's first frame, at the listener.
func (s *Stream) establish() {
	close(s.established)
	s.awaitsDialer = false
	if hello := s.PeerHello; hello.Version != 0 {
		s.shareKeepalive(hello.GUID)
		s.handshake.follow(s.socket, hello)
	}
}

// endOfStream explains an end that no message has announced.
func (s *Stream) endOfStream(err error) {
	switch peer := s.handshake.Info.Remote; {
	case s.Cause != 0: // a frame was refused, and that is the error even if Terminate cannot leave
		s.transmit(s.Shard().Now())
		s.TimeOut()
		s.closeSocket()
	case tcp.IsTimeout(err):
		s.abort(fmt.Errorf("%w: TCP gave up on %s (%v); check the path", provider.ErrTimeout, peer, err)) //nolint:errorlint // one cause to match
	case s.handshake.toVerbena():
		s.abort(fmt.Errorf("%w: the connection to %s was closed without notice, so the program there has exited or was restarted, "+
			"or it or a firewall has timed the connection out; connect again", provider.ErrTimeout, peer))
	case s.MidMessage():
		s.abort(fmt.Errorf("%w: %s disconnected in the middle of a message", io.ErrUnexpectedEOF, peer))
	default:
		s.abort(io.EOF)
	}
}

// abort ends the connection for a cause that no completion explains, and closes its socket.
func (s *Stream) abort(cause error) {
	if !s.Failed() {
		s.host.Broken(cause)
		s.Conn.Fail()
	}
	s.closeSocket()
}

func (s *Stream) blocked() bool { return s.blockedAt != 0 }

// transmit makes one system call, and returns how many bytes the socket took.
func (s *Stream) transmit(now mono.Time) int {
	if s.socket == nil {
		return 0
	}
	if len(s.out.bytes) == 0 {
		room := s.transport.out.room(&s.out)
		s.out.bytes = room[:s.Fill(now, room)]
	}
	n := 0
	if len(s.out.bytes) > 0 && s.writeErr == nil {
		// After an error the stream stays blocked, as it must have no hole. The input may still say
		// why the peer has closed.
		if n, s.writeErr = s.socket.Write(s.out.bytes); s.writeErr != nil {
			s.hungUp = true
			s.transport.markReadable(s)
		}
	}
	if s.out.drop(n); len(s.out.bytes) == 0 {
		if s.blockedAt = 0; n > 0 {
			s.Sent(now)
		}
	} else if n > 0 || !s.blocked() {
		s.blockedAt = now
	}
	s.finishOutput()
	return n
}

// finishOutput ends our half of the stream once all is sent. The socket stays open until the peer
// has ended its half. Closed with unread input, it would send a reset, which can overtake our last frames.
func (s *Stream) finishOutput() {
	if !s.Failed() {
		return
	}
	if s.closeAt == 0 {
		s.closeAt = s.Shard().Now().Add(max(s.timeout, leastLinger))
		s.transport.sweepBy(s.closeAt, s.timeout)
		s.transport.in.forget(&s.in)
		s.transport.markReadable(s) // it may have been paused
	}
	if s.Finished() && !s.blocked() && !s.writeEnded {
		s.writeEnded = true
		s.socket.CloseWrite()
	}
}

// expire runs the stream's timers, and returns their next deadline.
func (s *Stream) expire(now mono.Time) mono.Time {
	if s.closeAt != 0 {
		return s.linger(now)
	}
	next, overdue := s.checkAlive(now)
	if overdue { // a poller that is busy with others may not have told all yet
		if s.receive(now); s.socket == nil {
			return mono.Never
		}
		s.transmit(now)
		if next, overdue = s.checkAlive(now); overdue {
			s.TimeOut()
			s.socket.DiscardOnClose() // a FIN would wait behind the data that is not getting through
			s.closeSocket()
			return mono.Never
		}
	}
	s.nudge(now)
	s.transport.schedule(s)
	return next
}

// linger closes the socket of a connection that has failed, if the peer has not by then.
//
// If work was abandoned and the path is down, TCP would deliver it whenever the path returned, long after
// the program has been told that it failed. So a peer that is silent for a second gets a reset.
func (s *Stream) linger(now mono.Time) (next mono.Time) {
	if next = s.closeAt; s.cutShort {
		next = min(next, s.heardAt.Add(leastLinger+2*s.socket.Info().RoundTrip))
	}
	if now < next {
		return next
	}
	if s.cutShort {
		s.socket.DiscardOnClose()
	}
	s.closeSocket()
	return mono.Never
}

func (s *Stream) nudge(now mono.Time) {
	const precision = 10 * time.Millisecond
	s.transport.sweepBy(s.Nudge(now), sweepsPerTimeout*precision)
}

func (s *Stream) checkAlive(now mono.Time) (next mono.Time, overdue bool) {
	next, overdue = s.CheckAlive(now)
	return next, overdue || s.blocked() && now.Sub(s.blockedAt) >= patience(s.timeout)
}

// patience is how long a socket may take nothing.
func patience(timeout time.Duration) time.Duration { return max(timeout, leastPatience) }

func (s *Stream) closeSocket() {
	if s.socket == nil {
		return
	}
	s.kernel = s.socket.Info()
	s.socket.Close()
	s.socket = nil
	s.table.retire(s.Stats(), s.process)
	s.transport.remove(s)
	close(s.gone)
}

// Disconnect ends the stream of a queue pair that has failed. With cutShort, a Verbena peer
// learns that this is no clean end. The channel closes with the socket.
func (s *Stream) Disconnect(cutShort bool) <-chan struct{} {
	s.Shard().Lock()
	defer s.Shard().Unlock()
	how, now := iwarp.Disconnected, s.Shard().Now()
	if cutShort && s.socket != nil {
		how, s.cutShort, s.heardAt = iwarp.CutShort, true, now
		s.transport.sweepBy(now.Add(leastLinger), leastLinger)
	}
	s.Conn.Disconnect(how)
	s.transmit(now)
	s.transport.schedule(s)
	s.Shard().HandOver() // nobody polls for the peer's answer
	return s.gone
}

// PostSend implements [shard.Conn], with the methods below and those of the protocol.
func (s *Stream) PostSend(r *work.Request, buffers []work.Buffer, fault work.Status) {
	if s.Conn.PostSend(r, buffers, fault); !s.inWritable || !s.transport.hasData {
		s.transport.schedule(s)
	}
}

func (s *Stream) ReceivePosted() {
	if s.Conn.ReceivePosted(); s.Paused() && s.socket != nil {
		s.handleInput(s.Shard().Now())
		s.transport.markReadable(s)
	}
	s.transport.schedule(s)
}

func (s *Stream) RevokeSends(lkey uint32) {
	if s.Conn.RevokeSends(lkey); s.Failed() {
		s.Fail()
	}
}

func (s *Stream) RevokeReceive(lkey uint32) {
	s.Conn.RevokeReceive(lkey)
	s.transport.schedule(s)
}

func (*Stream) Modify(shard.ConnConfig) {}

func (s *Stream) NotReadyFor() time.Duration { return s.Conn.NotReadyFor(s.Shard().Now()) }

func (s *Stream) Stats() provider.Stats {
	own, kernel := &s.Conn.Stats, s.kernel
	if s.socket != nil {
		kernel = s.socket.Info()
	}
	return provider.Stats{
		PacketsSent: own.FramesSent, PacketsReceived: own.FramesReceived, BytesSent: own.BytesSent, BytesReceived: own.BytesReceived,
		NotReady: own.NotReady, BadChecksum: own.BadCRCs, Retransmits: kernel.Retransmits, RoundTrip: kernel.RoundTrip,
	}
}

func (s *Stream) Explain(status work.Status) error {
	switch peer := s.handshake.Info.Remote; {
	case status == work.RetryExceeded && s.Paused():
		return fmt.Errorf("%w: its answer is behind a message from %s that has no receive; with a peer that is not Verbena, "+
			"keep a receive posted", provider.ErrTimeout, peer)
	case status == work.RetryExceeded:
		return fmt.Errorf("%w: %s has gone silent, or takes no data; it may have stopped, or the path may be down, filtered or dropping full packets",
			provider.ErrTimeout, peer)
	case s.Cause == iwarp.BadCRC:
		return fmt.Errorf("%w: a frame between here and %s had a bad CRC, which TCP's checksum missed; "+
			"check the NICs and their offloads, and any proxy on the path", provider.ErrProtocol, peer)
	case status == work.BadResponse:
		return fmt.Errorf("%w: %s sent a frame that breaks the protocol (%v)", provider.ErrProtocol, peer, s.Cause)
	case status == work.RemoteInvalidRequest && !s.handshake.toVerbena():
		return fmt.Errorf("%w (on standard iWARP, a message must also find a receive posted)", provider.Explain(status, s.handshake.Info))
	}
	return provider.Explain(status, s.handshake.Info)
}

func (s *Stream) Fail() {
	s.Conn.Fail()
	s.transmit(s.Shard().Now())
}

// Close leaves the socket to Disconnect, and to its timer.
func (*Stream) Close() (release func()) { return func() {} }
