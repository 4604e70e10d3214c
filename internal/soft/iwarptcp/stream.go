package iwarptcp

import (
	"cmp"
	"io"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/tcp"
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
	in, out buffer     // inside TLS, out has records

	tls      *secure.Conn // may be nil
	tlsAsked bool         // it has been read from
	tlsErr   error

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
	socket, err := t.poller.Adopt(socketOf(h.conn), s.id)
	if s.tls, _ = h.conn.(*secure.Conn); s.tls != nil {
		s.tls.Detach()
	}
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
	if t.out.take(&s.out); s.tls == nil {
		s.out.bytes = append(s.out.bytes, reply...)
	} else {
		s.seal(reply)
		t.markReadable(s)
	}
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
		n, drained, err := s.read(direct, t.in.room(&s.in))
		switch {
		case err == tcp.ErrNotDirect: //nolint:errorlint // it is never wrapped, and each poll comes here
			direct = nil
			continue
		case err != nil:
			s.endOfStream(cmp.Or(s.writeErr, err)) // the kernel tells an error only once
			return total
		case n == 0 && drained:
			return total
		}
		s.heardAt = now
		placed := min(n, len(direct))
		if placed > 0 {
			s.Placed(direct[:placed])
		}
		s.in.bytes, total = s.in.bytes[:len(s.in.bytes)+n-placed], total+n
		s.handleInput(now)
		switch {
		case drained && !s.hungUp, s.socket == nil, s.Paused():
			return total
		case total >= scratchSize/2, n == 0:
			t.markReadable(s)
			return total
		}
		direct = s.Destination()
	}
}

// read also reports whether it has left the socket empty.
func (s *Stream) read(direct, room []byte) (n int, drained bool, err error) {
	switch {
	case s.tls == nil:
		n, err = s.socket.Read(direct, room)
		return n, n < len(direct)+len(room), err
	case len(direct) > 0:
		return 0, false, tcp.ErrNotDirect
	}
	return s.readRecords(room)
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

func (s *Stream) blocked() bool { return s.blockedAt != 0 }

// transmit makes one system call, and returns how many bytes the socket took.
func (s *Stream) transmit(now mono.Time) int {
	if s.socket == nil {
		return 0
	}
	if len(s.out.bytes) == 0 {
		if room := s.transport.out.room(&s.out); s.tls == nil {
			s.out.bytes = room[:s.Fill(now, room)]
		} else {
			s.fillRecords(now)
		}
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
