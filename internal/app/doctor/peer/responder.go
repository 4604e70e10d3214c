package peer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/rping"
	"github.com/verbena-rdma/verbena/internal/host"
)

const (
	maxSessions = 32
	sessionTime = 2 * time.Minute
	// maxTrips is twice what a session needs. Anybody who sees its packets has its token.
	maxTrips  = 10
	helloTime = 10 * time.Second
	// sessionMemory is the receive buffers of a spare socket.
	sessionMemory = 512 << 10
)

var (
	errSessionTime = fmt.Errorf("the session lasted more than %v", sessionTime)
	errNoHello     = errors.New("the client did not say hello")
	errBusy        = fmt.Errorf("the server is at its limit of %d diagnoses at once; try later", maxSessions)
)

// A Responder is a server's part in diagnoses. It sends UDP only to an address that
// has finished a handshake with it, so it cannot be turned on a third party.
type Responder struct {
	Machine host.Machine
	// Device is the only one that the server uses, if it names one.
	Device string
	// OnlySessions refuses a round trip that no session has ordered.
	OnlySessions bool

	mu       sync.Mutex
	verbs    bool
	sessions map[token]*visits
}

// visits is what the RDMA listener knows of a session.
type visits struct {
	review
	trips int
	over  context.Context // ends with the session
	end   context.CancelFunc
}

// ListensOnDevices records that the server accepts on the verbs provider.
func (r *Responder) ListensOnDevices() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.verbs = true
}

// Claims reports whether an RDMA connection is a diagnosis's.
func Claims(privateData []byte) bool { return bytes.HasPrefix(privateData, []byte(Magic)) }

// Accept prepares, from a listener's Setup hook, to serve a connection that [Claims]
// knows: a round trip, or a session whose TCP is blocked.
func (r *Responder) Accept(conn *verbena.Conn, reserve func(bytes int64) error) (run func(context.Context) error, err error) {
	info := conn.Info()
	if t, which, ok := parseTripData(info.PrivateData); ok {
		return r.acceptTrip(conn, t, which, reserve)
	}
	if info.Wire != verbena.WireDirect { // elsewhere the address may be only the dialer's word
		return nil, &verbena.RejectedError{Reason: "a diagnosis needs TCP or the direct wire form"}
	}
	return func(ctx context.Context) error { return r.serve(ctx, conn, info.LocalAddr, info.RemoteAddr.Addr()) }, reserve(sessionMemory)
}

// acceptTrip ends a round trip with its session, if it has one.
func (r *Responder) acceptTrip(conn *verbena.Conn, t token, which tripID, reserve func(int64) error) (func(context.Context) error, error) {
	r.mu.Lock()
	v := r.sessions[t]
	if v != nil {
		v.Requests[which] = true
	} else {
		v = r.sessions[extraTripToken(conn.Info().PrivateData)]
	}
	ordered := v != nil && v.trips < maxTrips
	if ordered {
		v.trips++
	}
	r.mu.Unlock()
	if !ordered && r.OnlySessions {
		return nil, &verbena.RejectedError{Reason: "no diagnosis has ordered this round trip"}
	}
	run, err := rping.Accept(conn, reserve)
	if err != nil || !ordered {
		return run, err
	}
	return func(ctx context.Context) error {
		defer context.AfterFunc(v.over, conn.Abort)()
		return run(ctx)
	}, nil
}

// ClaimsTrip reports whether an RDMA connection is a round trip, and not a session.
func ClaimsTrip(privateData []byte) bool {
	_, _, ok := parseTripData(privateData)
	return ok
}

// AcceptTCP prepares to serve a connection that starts with [Magic]. After an error,
// call [RefuseTCP]; otherwise run serves until the client leaves or ctx ends.
func (r *Responder) AcceptTCP(ctx context.Context, conn net.Conn, reserve func(bytes int64) error) (run func() error, err error) {
	if _, err := io.CopyN(io.Discard, conn, int64(len(Magic))); err != nil {
		return nil, err
	}
	local, client := addrOf(conn.LocalAddr()), addrOf(conn.RemoteAddr()).Addr()
	return func() error { return r.serve(ctx, tcpChannel{conn}, local, client) }, reserve(sessionMemory)
}

// RefuseTCP tells a client why it is not served. It takes a second at most.
func RefuseTCP(conn net.Conn, reason string) {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = send(context.Background(), tcpChannel{conn}, reply{Refusal: reason})
	// Closing with the hello unread would reset the connection, and lose the reason.
	_, _ = io.CopyN(io.Discard, conn, maxMessage)
}

func addrOf(tcp net.Addr) netip.AddrPort {
	addr := tcp.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

func (r *Responder) serve(ctx context.Context, c channel, local netip.AddrPort, client netip.Addr) error {
	ctx, cancel := context.WithTimeoutCause(ctx, sessionTime, errSessionTime)
	defer cancel()
	greeting, stop := context.WithTimeoutCause(ctx, helloTime, errNoHello)
	first, err := receive[request](greeting, c)
	stop()
	if err != nil {
		return err
	}
	s, err := r.open(first.Hello, local, client)
	if err != nil {
		return refuse(ctx, c, err)
	}
	defer s.close()
	for answer := (reply{Welcome: &s.welcome}); ; {
		if err := send(ctx, c, answer); err != nil {
			return err
		}
		next, err := receive[request](ctx, c)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if answer, err = s.answer(ctx, next); err != nil {
			return refuse(ctx, c, err)
		}
	}
}

func refuse(ctx context.Context, c channel, cause error) error {
	_ = send(ctx, c, reply{Refusal: cause.Error()})
	return cause
}

// A session is the server's side of one diagnosis.
type session struct {
	responder *Responder
	site      site
	welcome   welcome
	before    errorCounts
	reviewed  bool
}

func (r *Responder) open(h *hello, local netip.AddrPort, client netip.Addr) (*session, error) {
	switch {
	case h == nil:
		return nil, errNoHello
	case h.Version != version:
		return nil, fmt.Errorf("the client speaks version %d of the diagnosis and the server version %d; "+
			"run one release of verbena at both ends", h.Version, version)
	}
	t, verbs, err := r.register()
	if err != nil {
		return nil, err
	}
	e := ownEnd(local.Addr(), client)
	e.Verbs, e.Ports = verbs, readPorts(r.Machine, local.Addr(), r.Device)
	if e.onPath() == nil && !h.HasDevice {
		e.Ports = nil
	}
	s := &session{responder: r, before: readErrors(r.Machine, e)}
	s.site = site{token: t, local: local.Addr(), remote: netip.AddrPortFrom(client, h.Port), followsNAT: true}
	if local.Port() != rocePort {
		s.site.stations[direct] = borrowStation(local, t)
	}
	if !e.takesRoCE() {
		s.site.stations[roce] = borrowStation(netip.AddrPortFrom(local.Addr(), rocePort), t)
	}
	s.site.describe(&e)
	s.welcome = welcome{Token: t, Seen: client.WithZone(""), Forwarded: withoutZone(h.Dialed) != withoutZone(local), End: e}
	return s, nil
}

func withoutZone(addr netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(addr.Addr().WithZone(""), addr.Port())
}

func (r *Responder) register() (t token, verbs bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.sessions) >= maxSessions {
		return t, false, errBusy
	}
	if r.sessions == nil {
		r.sessions = make(map[token]*visits)
	}
	_, _ = rand.Read(t[:]) // never fails
	v := new(visits)
	v.over, v.end = context.WithCancel(context.Background())
	r.sessions[t] = v
	return t, r.verbs, nil
}

func (s *session) close() {
	s.site.close()
	s.responder.mu.Lock()
	defer s.responder.mu.Unlock()
	s.responder.sessions[s.site.token].end()
	delete(s.responder.sessions, s.site.token)
}

func (s *session) answer(ctx context.Context, req request) (reply, error) {
	switch {
	case req.Send != nil:
		sent, err := s.site.fire(ctx, *req.Send)
		return reply{Sent: sent}, err
	case req.Count != nil:
		heard, err := s.site.count(ctx, *req.Count)
		return reply{Tally: heard}, err
	case req.Review && !s.reviewed:
		s.reviewed = true // once, as each counter may cost a firmware command
		r := s.responder
		r.mu.Lock()
		noticed := r.sessions[s.site.token].review
		r.mu.Unlock()
		noticed.Errors = readErrors(r.Machine, s.welcome.End).since(s.before)
		return reply{Review: &noticed}, nil
	}
	return reply{}, errProtocol
}
