package serve

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// maxTCPRefusals bounds the strangers who are being told why, since no limit
// counts them. Any more are only disconnected.
const maxTCPRefusals = 64

// listenTCP takes the server's port number for all TCP protocols, or for none.
func (s *Server) listenTCP() error {
	keyed := secure.ForKey(s.key)
	for _, p := range s.tcpProtocols() {
		ln, err := tcpshare.ListenService(s.Addr(), tcpshare.Service{
			Magic: p.magic, Protocol: p.inTLS, Refuse: p.refuse,
			Refused: func(peer net.Addr, why error) { s.noteTCPRefusal(peer, why.Error()) },
		}, keyed)
		if err != nil {
			s.closeTCP()
			s.tcp = nil
			return err
		}
		s.tcp = append(s.tcp, tcpListener{ln, p})
	}
	return nil
}

type tcpListener struct {
	net.Listener
	protocol tcpProtocol
}

func (s *Server) closeTCP() {
	for _, ln := range s.tcp {
		_ = ln.Close()
	}
}

// startTCPClients returns when ln is closed.
func (s *Server) startTCPClients(ctx context.Context, ln tcpListener) {
	for {
		conn, err := ln.Accept()
		if err != nil {
			return
		}
		s.clients.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			if err := s.attendTCP(ctx, ln.protocol, conn); err != nil {
				s.refuseTCP(ln.protocol, conn, describe(err))
			}
		})
	}
}

// attendTCP serves a client to its end, or returns why it is refused.
func (s *Server) attendTCP(ctx context.Context, p tcpProtocol, conn net.Conn) error {
	if err := s.admitsClient(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()); err != nil {
		return err
	}
	account, err := s.ledger.open()
	if err != nil {
		return err
	}
	defer account.close()
	var run func() error
	err = contain(func() (err error) {
		run, err = p.accept(ctx, conn, account.reserve)
		return err
	})
	if err != nil {
		return err
	}
	s.accepted.Add(1)
	began := time.Now()
	if err = contain(run); ctx.Err() != nil {
		err = ctx.Err()
	}
	account.close() // before the log, which may block
	s.visits.Print(fmt.Sprintf("%s %s (TCP) for %v: %s", conn.RemoteAddr(), p.name, time.Since(began).Round(time.Millisecond), describeEnd(err)))
	return nil
}

func (s *Server) noteTCPRefusal(peer net.Addr, reason string) {
	s.refused.Add(1)
	s.refusals.Print(fmt.Sprintf("%s refused on TCP: %s", peer, reason))
}

func (s *Server) refuseTCP(p tcpProtocol, conn net.Conn, reason string) {
	s.noteTCPRefusal(conn.RemoteAddr(), reason)
	if s.refusingTCP.Add(1) <= maxTCPRefusals {
		p.refuse(conn, reason)
	}
	s.refusingTCP.Add(-1)
}
