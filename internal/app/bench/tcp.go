package bench

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"
)

// The TCP baseline uses one connection for each measurement. The client sends a
// tcpRequest, and the server a length byte and that much of a reason to refuse.
// With no reason, messages follow. The server echoes one that starts with
// tcpEcho, and answers one that starts with tcpConfirm with a byte.
const (
	// TCPMagic starts a request, so that other protocols can share the port.
	TCPMagic   = "\x89VRBTCPB"
	tcpVersion = 1
	// TLSProtocol is the same inside TLS, for ends that have a key.
	TLSProtocol = "verbena-bench"

	tcpSilent, tcpConfirm, tcpEcho = 0, 1, 2
)

// A tcpRequest travels big-endian.
type tcpRequest struct {
	Magic   [len(TCPMagic)]byte
	Version uint8
	Size    uint32
}

func readTCPRequest(r io.Reader) (size int, err error) {
	var request tcpRequest
	switch err := binary.Read(r, binary.BigEndian, &request); {
	case err != nil:
		return 0, err
	case request.Version != tcpVersion:
		return 0, fmt.Errorf("the client speaks version %d of the TCP benchmark and the server version %d; "+
			"run one release of verbena at both ends", request.Version, tcpVersion)
	case request.Size < 1 || request.Size > maxSize:
		return 0, fmt.Errorf("the size is %d bytes, and must be 1 to %d", request.Size, maxSize)
	}
	return int(request.Size), nil
}

// A patientConn fails once its peer has stalled. It moves its deadline only now and
// then, since that takes a part of a fast round trip.
type patientConn struct {
	net.Conn
	patience time.Duration
	renewed  time.Time
}

func (c *patientConn) renew() {
	if time.Since(c.renewed) > c.patience/8 {
		c.renewed = time.Now()
		_ = c.SetDeadline(c.renewed.Add(c.patience)) // the next call fails if this did
	}
}

func (c *patientConn) Read(b []byte) (int, error) {
	c.renew()
	return c.Conn.Read(b)
}

// Write goes in pieces, so that a long message on a slow link is not a stall.
func (c *patientConn) Write(b []byte) (written int, err error) {
	const piece = 1 << 20
	for written < len(b) && err == nil {
		c.renew()
		var n int
		n, err = c.Conn.Write(b[written:min(written+piece, len(b))])
		written += n
	}
	return written, err
}
