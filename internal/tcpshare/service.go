package tcpshare

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena/internal/secure"
)

// maxTurnedAway bounds the dialers that are being told that they need TLS.
const maxTurnedAway = 64

// ErrNeedsKey is why a dialer without TLS is turned away.
var ErrNeedsKey = errors.New("the listener has a key or certificate, and the dialer has none; give both the same key")

// A Service is a protocol that runs either as it is, or inside TLS.
type Service struct {
	Magic    string
	Protocol secure.Protocol
	// Greeting, if set, reads what a plain dialer must send at once. One that stalls in it holds no
	// place at the listener, which gets those bytes again.
	Greeting func(io.Reader) error
	// Refuse tells a dialer without TLS why it is not served, in the protocol's own way and in bounded time.
	Refuse func(conn net.Conn, reason string)
	// Refused learns of each dialer that is turned away, with TLS or without.
	Refused func(peer net.Addr, why error)
}

// ListenService is Listen if cfg is nil. Otherwise its connections are each a [*secure.Conn] that has
// passed the handshake.
func ListenService(addr netip.AddrPort, s Service, cfg *tls.Config) (net.Listener, error) {
	if cfg == nil {
		return add(addr, &listener{magic: s.Magic, greeting: s.Greeting})
	}
	inTLS, err := add(addr, &listener{magic: secure.Magic + string(s.Protocol), tls: cfg, refused: s.Refused})
	if err != nil {
		return nil, err
	}
	// This magic is a byte short, so that a plain listener of the same process comes first.
	plain, err := Listen(inTLS.(*listener).port.addr, s.Magic[:len(s.Magic)-1])
	if err != nil {
		_ = inTLS.Close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	ln := &guarded{Listener: inTLS, plain: plain, stop: stop}
	ln.refusing.Go(func() {
		Serve(ctx, plain, maxTurnedAway, func(conn net.Conn) {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			s.Refused(conn.RemoteAddr(), ErrNeedsKey)
			s.Refuse(conn, ErrNeedsKey.Error())
		})
	})
	return ln, nil
}

// A guarded listener takes a protocol inside TLS, and turns away those who speak it plainly.
type guarded struct {
	net.Listener
	plain    net.Listener
	stop     context.CancelFunc
	refusing sync.WaitGroup
}

func (ln *guarded) Close() error {
	ln.stop()
	err := errors.Join(ln.plain.Close(), ln.Listener.Close())
	ln.refusing.Wait()
	return err
}
