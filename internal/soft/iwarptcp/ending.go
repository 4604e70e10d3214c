package iwarptcp

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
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

// endOfStream explains an end that no message has announced.
func (s *Stream) endOfStream(err error) {
	switch peer := s.handshake.Info.Remote; {
	case s.Cause != 0: // a frame was refused, and that is the error even if Terminate cannot leave
		s.transmit(s.Shard().Now())
		s.TimeOut()
		s.closeSocket()
	case errors.Is(s.tlsErr, provider.ErrProtocol):
		s.sendAlert()
		s.abort(s.tlsErr)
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
