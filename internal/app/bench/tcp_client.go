package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// tcpDialTime is enough for a host that has just answered RDMA, and for two lost SYNs.
const tcpDialTime = 4 * time.Second

// measureTCP measures one TCP stream to the server in the modes and sizes of the
// options. The results pass for sends, which is what they resemble.
func (c *Client) measureTCP(ctx context.Context, server netip.AddrPort) (results []Result, err error) {
	op := Send
	if c.Options.onlyAtomics() {
		op = Atomic
	}
	for _, mode := range c.Options.modes() {
		for _, size := range c.Options.sizes(op, mode) {
			result := Result{Op: Send, Mode: mode, Size: size}
			if err := c.measureStream(ctx, server, &result); err != nil {
				return results, cmp.Or(ctx.Err(), err)
			}
			results = append(results, result)
			if c.OnTCPResult != nil {
				c.OnTCPResult(result)
			}
		}
	}
	return results, nil
}

func (c *Client) measureStream(ctx context.Context, server netip.AddrPort, result *Result) error {
	conn, err := tcpshare.Dial(ctx, server.String(), min(peerTimeout(c.Config), tcpDialTime), c.Config.Key != nil)
	if err != nil {
		return fmt.Errorf("%w; let TCP %d through the firewall, and see whether the server warned that it lacks the port", err, server.Port())
	}
	raw := conn
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	_ = raw.SetDeadline(time.Now().Add(peerTimeout(c.Config)))
	if conn, err = secure.WithKey(ctx, raw, c.Config.Key, TLSProtocol); err != nil {
		return err
	}

	s := tcpStream{conn: &patientConn{Conn: conn, patience: peerTimeout(c.Config)}, iters: c.Options.Iters}
	err = s.measure(result, c.Options.duration())
	switch {
	case err == nil:
		// Wait for the server to hang up, or the next stream may find it at a limit.
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		_, _ = s.conn.Read(s.message)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("TCP port %d was silent for %v; see whether another program or a firewall has it", server.Port(), peerTimeout(c.Config))
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("TCP port %d hung up; see the server's log, and whether another program has the port", server.Port())
	}
	return err
}

type tcpStream struct {
	conn    net.Conn
	iters   uint64
	message []byte
}

func (s *tcpStream) measure(result *Result, duration time.Duration) error {
	if err := s.request(result.Size); err != nil {
		return err
	}
	var err error
	if s.message, err = newBuffer(result.Size); err != nil {
		return err
	}
	pattern(1).fill(s.message, 0)
	round := s.stream
	if result.Mode == Latency {
		round = s.pingPong
	}
	if err := round(result, warmUpTime); err != nil {
		return err
	}
	return round(result, duration)
}

func (s *tcpStream) request(size int) error {
	request := tcpRequest{Magic: [len(TCPMagic)]byte([]byte(TCPMagic)), Version: tcpVersion, Size: uint32(size)}
	if err := binary.Write(s.conn, binary.BigEndian, request); err != nil {
		return err
	}
	var length [1]byte
	if _, err := io.ReadFull(s.conn, length[:]); err != nil || length[0] == 0 {
		return err
	}
	reason := make([]byte, length[0])
	if _, err := io.ReadFull(s.conn, reason); err != nil {
		return err
	}
	return &verbena.RejectedError{Reason: string(reason)}
}

// isLast reports whether a round ends with this message, which counts from 1.
func (s *tcpStream) isLast(message uint64, elapsed, duration time.Duration) bool {
	return message == s.iters || duration > 0 && elapsed >= duration
}

// stream counts the time until the server has read the last byte.
func (s *tcpStream) stream(result *Result, duration time.Duration) error {
	start, sent := mono.Now(), uint64(0)
	for s.message[0] = tcpSilent; s.message[0] == tcpSilent; {
		if sent++; s.isLast(sent, mono.Now().Sub(start), duration) {
			s.message[0] = tcpConfirm
		}
		if _, err := s.conn.Write(s.message); err != nil {
			return err
		}
	}
	_, err := io.ReadFull(s.conn, s.message[:1])
	result.setBandwidth(float64(sent), mono.Now().Sub(start))
	return err
}

func (s *tcpStream) pingPong(result *Result, duration time.Duration) error {
	trips := newRoundTrips()
	start, before := mono.Now(), time.Duration(0)
	for sent := uint64(1); ; sent++ {
		s.message[0] = tcpEcho
		if _, err := s.conn.Write(s.message); err != nil {
			return err
		}
		if _, err := io.ReadFull(s.conn, s.message); err != nil {
			return err
		}
		now := mono.Now().Sub(start)
		trips.record(now - before)
		if before = now; s.isLast(sent, now, duration) {
			result.setLatency(trips)
			return nil
		}
	}
}
