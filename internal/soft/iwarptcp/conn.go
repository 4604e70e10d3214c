package iwarptcp

import (
	"fmt"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

// This file is a Stream as its queue pair sees it. The protocol has the rest of [shard.Conn].

// PostSend implements [shard.Conn].
func (s *Stream) PostSend(r *work.Request, buffers []work.Buffer, fault work.Status) {
	if s.Conn.PostSend(r, buffers, fault); !s.inWritable || !s.transport.hasData {
		s.transport.schedule(s)
	}
}

// ReceivePosted implements [shard.Conn].
func (s *Stream) ReceivePosted() {
	if s.Conn.ReceivePosted(); s.Paused() && s.socket != nil {
		s.handleInput(s.Shard().Now())
		s.transport.markReadable(s)
	}
	s.transport.schedule(s)
}

// RevokeSends implements [shard.Conn].
func (s *Stream) RevokeSends(lkey uint32) {
	if s.Conn.RevokeSends(lkey); s.Failed() {
		s.Fail()
	}
}

// RevokeReceive implements [shard.Conn].
func (s *Stream) RevokeReceive(lkey uint32) {
	s.Conn.RevokeReceive(lkey)
	s.transport.schedule(s)
}

// Modify implements [shard.Conn].
func (*Stream) Modify(shard.ConnConfig) {}

// NotReadyFor implements [shard.Conn].
func (s *Stream) NotReadyFor() time.Duration { return s.Conn.NotReadyFor(s.Shard().Now()) }

// Stats implements [shard.Conn].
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

// Explain implements [shard.Conn].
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

// Fail implements [shard.Conn].
func (s *Stream) Fail() {
	s.Conn.Fail()
	s.transmit(s.Shard().Now())
}

// Close leaves the socket to Disconnect, and to its timer.
func (*Stream) Close() (release func()) { return func() {} }
