package secure

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

// Magic is how a TLS stream starts: a handshake record, and the major version (RFC 8446, section 5.1).
const Magic = "\x16\x03"

// maxHandshake bounds what a stranger can make a listener hold. A chain of certificates takes a few KiB.
const maxHandshake = 48 << 10

var errNoTLS = fmt.Errorf("%w: the listener has no key or certificate, or is another program; "+
	"check the port, and give both ends the same key or neither", ErrAuth)

// Client makes the dialer's handshake on raw, which it takes over. The listener checks the dialer
// only afterwards, so give the error of the first Read to [Explain].
func Client(ctx context.Context, raw net.Conn, cfg *tls.Config, p Protocol) (*Conn, error) {
	c := &Conn{link: link{Conn: raw}}
	c.Conn = tls.Client(&c.link, narrow(cfg, p))
	err := c.HandshakeContext(ctx)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case err == nil && c.ConnectionState().NegotiatedProtocol == string(p):
		return c, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err == nil, notTLS:
		err = errNoTLS
	default:
		err = Explain(err)
	}
	_ = raw.Close()
	return nil, err
}

// Server makes the listener's handshake, for the first of the dialer's protocols that has a configuration.
func Server(ctx context.Context, raw net.Conn, configFor func(Protocol) *tls.Config) (*Conn, error) {
	c := &Conn{link: link{Conn: raw, limit: maxHandshake}}
	c.Conn = tls.Server(&c.link, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		for _, name := range hello.SupportedProtos {
			cfg := configFor(Protocol(name))
			if cfg == nil {
				continue
			}
			if cfg.GetConfigForClient != nil {
				if own, err := cfg.GetConfigForClient(hello); err != nil {
					return nil, err
				} else if own != nil {
					cfg = own
				}
			}
			return narrow(cfg, Protocol(name)), nil
		}
		return &tls.Config{NextProtos: []string{"none"}}, nil // which has no certificate, and makes TLS say why
	}})
	if err := c.HandshakeContext(ctx); err != nil {
		return nil, Explain(err)
	}
	c.link.limit = 0
	return c, nil
}

func isHangUp(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || ok && (op.Op == "read" || op.Op == "write")
}

// Explain turns the error of a handshake into its cause and its fix. It wraps [ErrAuth] unless the
// connection just ended, or timed out.
func Explain(err error) error {
	var alert string // from the peer; crypto/tls does not export its type
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		alert = strings.TrimPrefix(op.Err.Error(), "tls: ")
	}
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	unverified, isUnverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case isHangUp(err):
		return fmt.Errorf("the peer closed the connection without a reply (%v); it may be shutting down, "+ // not %w: io.EOF would pass for a clean end
			"overloaded, or a release that takes no key", err)
	case strings.Contains(alert, "application protocol"):
		return errNoTLS
	case strings.Contains(alert, "certificate"):
		return fmt.Errorf("%w: the peer refused this end's key or certificate (%s); give both ends the same key, "+
			"or certificates that are in date and that the other trusts", ErrAuth, alert)
	case isUnverified && unverified.UnverifiedCertificates[0].Subject.CommonName == keyHolder:
		return fmt.Errorf("%w: the peer has a key, and this end certificates; use one or the other at both ends", ErrAuth)
	case isInvalid && invalid.Reason == x509.Expired:
		return fmt.Errorf("%w: %w; renew the peer's certificate, or check both clocks", ErrAuth, invalid)
	}
	return fmt.Errorf("%w: %w", ErrAuth, err)
}

// WithKey is Client for a key. Without one it returns raw as it is.
func WithKey(ctx context.Context, raw net.Conn, key []byte, p Protocol) (net.Conn, error) {
	if key == nil {
		return raw, nil
	}
	c, err := Client(ctx, raw, ForKey(key), p)
	if err != nil {
		return nil, err
	}
	return c, nil
}
