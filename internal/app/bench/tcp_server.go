package bench

import (
	"bufio"
	"errors"
	"io"
	"math"
	"net"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/memlimit"
)

// tcpReadSize is iperf3's.
const tcpReadSize = 128 << 10

// AcceptTCP reads the request of a connection that starts with [TCPMagic]. It calls
// reserve with the memory that it needs, before it allocates any. After an error, call
// [RefuseTCP]; otherwise run serves until the client leaves or is silent for cfg's PeerTimeout.
func AcceptTCP(cfg verbena.Config, conn net.Conn, reserve func(bytes int64) error) (run func() error, err error) {
	conn = &patientConn{Conn: conn, patience: peerTimeout(cfg)}
	size, err := readTCPRequest(conn)
	if err != nil {
		return nil, err
	}
	if err := reserve(int64(size)); err != nil {
		return nil, err
	}
	message, err := newBuffer(size)
	if err != nil {
		return nil, err
	}
	return func() error {
		defer memlimit.Release(size)
		return serveTCP(conn, message)
	}, nil
}

// RefuseTCP tells a client why it is not served. It takes a second at most.
func RefuseTCP(conn net.Conn, reason string) {
	reason = reason[:min(len(reason), math.MaxUint8)]
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(append([]byte{byte(len(reason))}, reason...))
	// Closing with the request unread would reset the connection, and lose the reason.
	_, _ = io.CopyN(io.Discard, conn, 64)
}

func serveTCP(conn net.Conn, message []byte) error {
	in := bufio.NewReaderSize(conn, tcpReadSize)
	_, err := conn.Write([]byte{0}) // no reason to refuse
	for err == nil {
		var first []byte
		if first, err = in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = answerTCP(conn, in, first[0], message)
		}
	}
	return err
}

func answerTCP(out io.Writer, in *bufio.Reader, kind byte, message []byte) (err error) {
	switch kind {
	case tcpSilent:
		_, err = in.Discard(len(message))
	case tcpConfirm:
		if _, err = in.Discard(len(message)); err == nil {
			_, err = out.Write(message[:1])
		}
	case tcpEcho:
		if _, err = io.ReadFull(in, message); err == nil {
			_, err = out.Write(message)
		}
	default:
		err = errProtocol
	}
	return err
}
