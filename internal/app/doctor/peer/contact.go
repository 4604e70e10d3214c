package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	// objectionTime outlasts Linux's limit of one ICMP error a second.
	objectionTime = 1300 * time.Millisecond
	// describeTime is for the server to read its GID tables.
	describeTime = 20 * time.Second
	// closedPort is traceroute's first, on which nothing listens by convention.
	closedPort = 33434

	// TLSProtocol is a session inside TLS, for ends that have a key.
	TLSProtocol = "verbena-doctor"
)

// connect returns a channel to the server, or nil. x.contact says what went wrong.
func (x *examination) connect(ctx context.Context) channel {
	knocking, stop := context.WithCancel(ctx)
	var knocks sync.WaitGroup
	defer knocks.Wait()
	defer stop()
	first := x.remote
	var knockErr error
	objection := udp.KnockFirst(knocking, first)
	knocks.Go(func() { knockErr = objection() })

	conn, err := x.connectTCP(ctx)
	if err == nil {
		return x.openSession(ctx, conn)
	}
	x.contact.tcpErr = err
	defer time.AfterFunc(objectionTime, stop).Stop()
	knocks.Go(func() {
		x.contact.alive = errors.Is(udp.Knock(knocking, netip.AddrPortFrom(first.Addr(), closedPort), 0), udp.ErrRefused)
	})
	if x.key == nil {
		if c := x.connectDirect(ctx); c != nil || x.contact.refusal != "" {
			return c
		}
	}
	if knocks.Wait(); !errors.Is(knockErr, context.Canceled) {
		x.contact.knockErr = knockErr
	}
	return nil
}

func (x *examination) connectTCP(ctx context.Context) (net.Conn, error) {
	conn, err := tcpshare.Dial(ctx, net.JoinHostPort(x.name, strconv.Itoa(int(x.remote.Port()))), x.cfg.PeerTimeout, x.key != nil)
	if err != nil {
		return nil, err
	}
	x.local, x.remote = addrOf(conn.LocalAddr()).Addr(), netip.AddrPortFrom(addrOf(conn.RemoteAddr()).Addr(), x.remote.Port())
	return conn, nil
}

func (x *examination) openSession(ctx context.Context, conn net.Conn) channel {
	ctx, cancel := context.WithTimeoutCause(ctx, x.cfg.PeerTimeout, fmt.Errorf("no answer within %v", x.cfg.PeerTimeout))
	defer cancel()
	conn, err := secure.WithKey(ctx, conn, x.key, TLSProtocol)
	switch {
	case errors.Is(err, secure.ErrAuth):
		x.contact.keyErr = err
	case err != nil:
		x.contact.helloErr = err
	default:
		_, _ = io.WriteString(conn, Magic) // the hello fails if this did
		return tcpChannel{conn}
	}
	return nil
}

func (x *examination) connectDirect(ctx context.Context) channel {
	ctx, cancel := context.WithTimeout(ctx, x.cfg.PeerTimeout/2) // the round trip will try in earnest
	defer cancel()
	conn, err := verbena.Config{
		Provider: verbena.ProviderSoft, Wire: verbena.WireDirect, PeerTimeout: x.cfg.PeerTimeout, Warn: x.cfg.Warn,
		Setup: func(conn *verbena.Conn) error { return conn.SetPrivateData([]byte(Magic)) },
	}.Dial(ctx, x.remote.String())
	if err == nil {
		return conn
	}
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); ok {
		x.contact.refusal = rejected.Reason
	}
	return nil
}

func (c *contact) noteGreeting(err error) {
	if refused, ok := errors.AsType[*refusalError](err); ok {
		c.refusal = refused.reason
	} else {
		c.helloErr = err
	}
}

// unreachable reports whether the network says that nobody has the address.
func (c *contact) unreachable() bool {
	return errors.Is(c.knockErr, udp.ErrUnreachable) && !errors.Is(c.knockErr, udp.ErrProhibited) && !c.alive
}

type refusalError struct{ reason string }

func (e *refusalError) Error() string { return e.reason }

// A server is the far end of a session.
type server struct {
	channel channel
	timeout time.Duration
}

// ask sends a request, and returns the field of the reply that pick chooses.
func ask[T any](ctx context.Context, s *server, req request, pick func(reply) *T) (*T, error) {
	// On a lossy path TCP's own retries take seconds.
	patience := 2*s.timeout + maxWait
	if req.Hello != nil {
		patience += describeTime
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %v", patience))
	defer cancel()
	if err := send(ctx, s.channel, req); err != nil {
		return nil, err
	}
	switch answer, err := receive[reply](ctx, s.channel); {
	case errors.Is(err, io.EOF):
		return nil, errors.New("the other end hung up")
	case err != nil:
		return nil, err
	case answer.Refusal != "":
		return nil, &refusalError{answer.Refusal}
	case pick(answer) == nil:
		return nil, errProtocol
	default:
		return pick(answer), nil
	}
}

func (s *server) greet(ctx context.Context, h hello) (*welcome, error) {
	return ask(ctx, s, request{Hello: &h}, func(r reply) *welcome { return r.Welcome })
}

func (s *server) review(ctx context.Context) (*review, error) {
	return ask(ctx, s, request{Review: true}, func(r reply) *review { return r.Review })
}

func (s *server) fire(ctx context.Context, v volley) (*receipt, error) {
	return ask(ctx, s, request{Send: &v}, func(r reply) *receipt { return r.Sent })
}

func (s *server) count(ctx context.Context, q query) (*tally, error) {
	return ask(ctx, s, request{Count: &q}, func(r reply) *tally { return r.Tally })
}
