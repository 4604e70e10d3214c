package secure

import (
	"crypto/tls"
	"errors"
	"net"
)

const (
	// A record has up to maxPlaintext bytes, and crypto/tls adds a header, a type and a tag to each
	// (RFC 8446, section 5.2).
	maxPlaintext, recordOverhead = 16 << 10, 5 + 1 + 16
	// maxOwed bounds what TLS has to say of itself: an alert, or its answers to key updates.
	maxOwed = 512

	// Headroom is what Open needs in front of the ciphertext: the start of a record that it has kept
	// from earlier, which padding may have made longer.
	Headroom = maxPlaintext + 512
)

// Overhead is the most that Seal adds to size bytes.
func Overhead(size int) int { return (size/maxPlaintext+1)*recordOverhead + maxOwed }

// A Conn is a TLS connection that can give up its socket. crypto/tls can only block, and a write that
// times out spoils it. So after Detach it works on buffers, and the owner moves the bytes.
type Conn struct {
	*tls.Conn
	link link
}

// Detach returns the socket. From then on, only Seal and Open may be called.
func (c *Conn) Detach() (raw net.Conn) {
	raw, c.link.Conn = c.link.Conn, nil
	return raw
}

// Raw returns the socket, for its options. It is nil after Detach.
func (c *Conn) Raw() net.Conn { return c.link.Conn }

// Seal appends to dst the records that TLS owes, and then those of plaintext.
func (c *Conn) Seal(dst, plaintext []byte) (_ []byte, err error) {
	l := &c.link
	l.out, l.sealing = append(dst, l.out...), true
	if len(plaintext) > 0 {
		_, err = c.Write(plaintext)
	}
	dst, l.out, l.sealing = l.out, nil, false
	return dst, err
}

// Open takes the next bytes of the stream from buf[Headroom:], and puts the plaintext of every record
// that they complete at the start of buf. A record's bytes get there only once its tag has been checked.
// The n bytes are good even with an error.
func (c *Conn) Open(buf []byte) (n int, err error) {
	l := &c.link
	for l.in = buf[Headroom:]; err == nil; {
		room := buf[n : len(buf)-len(l.in)]
		if len(room) == 0 {
			err = errors.New("tls: too much data came with the handshake")
			break
		}
		var more int
		more, err = c.Read(room)
		n += more
	}
	if l.in = nil; errors.Is(err, errNoInput) {
		return n, nil
	}
	return n, err
}

// A link is what crypto/tls takes for its socket.
type link struct {
	net.Conn            // nil once detached
	received, limit int // until then; a limit of zero is none

	in, out []byte
	sealing bool
}

// errNoInput is temporary, so crypto/tls keeps a record's start and goes on at the next Read.
var errNoInput net.Error = noInputError{}

type noInputError struct{}

func (noInputError) Error() string   { return "no input" }
func (noInputError) Timeout() bool   { return true }
func (noInputError) Temporary() bool { return true }

func (l *link) Read(p []byte) (n int, err error) {
	switch {
	case l.Conn == nil && len(l.in) == 0:
		return 0, errNoInput
	case l.Conn == nil:
		n = copy(p, l.in)
		l.in = l.in[n:]
		return n, nil
	case l.limit != 0 && l.received >= l.limit:
		return 0, errors.New("tls: the handshake is too long")
	}
	n, err = l.Conn.Read(p)
	l.received += n
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	switch {
	case l.Conn != nil:
		return l.Conn.Write(p)
	case !l.sealing && len(l.out)+len(p) > maxOwed:
		return 0, errors.New("tls: too many key updates")
	}
	l.out = append(l.out, p...)
	return len(p), nil
}
