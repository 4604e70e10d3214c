package iwarptcp

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// socketOf returns the TCP connection behind conn.
func socketOf(conn net.Conn) net.Conn {
	if inner, ok := conn.(*secure.Conn); ok {
		conn = inner.Raw()
	}
	return tcpshare.Unwrap(conn)
}

// warnOfRefusals gives at most one warning a second, since anybody can cause them.
func warnOfRefusals(warn func(string)) func(net.Addr, error) {
	var next atomic.Int64
	return func(peer net.Addr, why error) {
		now, allowed := mono.Now(), next.Load()
		if int64(now) >= allowed && next.CompareAndSwap(allowed, int64(now.Add(time.Second))) {
			warn(fmt.Sprintf("cannot accept a connection from %s: %v", peer, why))
		}
	}
}

func refusalUnlessAuth(err error) error {
	if errors.Is(err, secure.ErrAuth) {
		return err
	}
	return fmt.Errorf("%w inside TLS: %w", provider.ErrRefused, err)
}

// refuse rejects the request on conn.
func (t *Table) refuse(conn net.Conn, reason string) {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	if request, err := iwarp.ReadStartup(conn, false); err == nil {
		t.newHandshake(conn, request, provider.Options{}, 0).Reject([]byte(reason))
	}
}

// readRecords is read for a stream inside TLS. Nothing goes straight to its destination: a record is
// opened in place, which writes its bytes before they are known to be good.
func (s *Stream) readRecords(room []byte) (n int, drained bool, err error) {
	if s.tlsErr != nil {
		return 0, false, s.tlsErr
	}
	sealed := room[secure.Headroom:]
	n, err = s.socket.Read(nil, sealed)
	// Behind the start of a record, the end of the stream may be waiting.
	if drained = n == 0 || n < len(sealed) && !s.hungUp; n == 0 && s.tlsAsked {
		return 0, drained, err
	}
	// The first time, TLS may hold records that came with the handshake. An error follows the good ones.
	s.tlsAsked = true
	if n, s.tlsErr = s.tls.Open(room[:secure.Headroom+n]); s.tlsErr != nil && !errors.Is(s.tlsErr, io.EOF) {
		s.tlsErr = fmt.Errorf("%w: data between here and %s was damaged or forged on the way, and none of that was used (%v); "+
			"check the path", provider.ErrProtocol, s.handshake.Info.Remote, s.tlsErr)
	} else if s.tlsErr == nil {
		s.tlsErr = err
	}
	return n, drained && s.tlsErr == nil, nil
}

// seal appends the records of plaintext to the output.
func (s *Stream) seal(plaintext []byte) {
	var err error
	if s.out.bytes, err = s.tls.Seal(s.out.bytes, plaintext); err != nil {
		s.writeErr, s.hungUp = err, true
		s.transport.markReadable(s)
	}
}

// fillRecords is Fill for a stream inside TLS. The output is empty, and has the scratch.
func (s *Stream) fillRecords(now mono.Time) {
	frames := s.transport.plaintext.whole()
	s.seal(frames[:s.Fill(now, frames[:scratchSize-secure.Overhead(scratchSize)])])
}

// sendAlert tells the peer that a record was bad, if the socket takes that at once.
func (s *Stream) sendAlert() {
	if len(s.out.bytes) == 0 && s.writeErr == nil {
		if alert, _ := s.tls.Seal(nil, nil); len(alert) > 0 {
			_, _ = s.socket.Write(alert)
		}
	}
}
