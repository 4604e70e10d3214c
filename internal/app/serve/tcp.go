package serve

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/bench"
)

// maxTCPRefusals bounds the strangers who are being told why, since no limit
// counts them. Any more are only disconnected.
const maxTCPRefusals = 64

// startTCPClients returns when the TCP listener is closed.
func (s *Server) startTCPClients(ctx context.Context) {
	for {
		conn, err := s.tcp.Accept()
		if err != nil {
			return
		}
		s.clients.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			if err := s.attendTCP(ctx, conn); err != nil {
				s.refuseTCP(conn, describe(err))
			}
		})
	}
}

// attendTCP serves a client to its end, or returns why it is refused.
func (s *Server) attendTCP(ctx context.Context, conn net.Conn) error {
	if err := s.admits(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()); err != nil {
		return err
	}
	account, err := s.ledger.open()
	if err != nil {
		return err
	}
	defer account.close()
	run, err := bench.AcceptTCP(s.cfg, conn, account.reserve)
	if err != nil {
		return err
	}
	began := time.Now()
	if err = contain(run); ctx.Err() != nil {
		err = ctx.Err()
	}
	account.close() // before the log, which may block
	s.visits.print(fmt.Sprintf("%s bench (TCP) for %v: %s", conn.RemoteAddr(), time.Since(began).Round(time.Millisecond), describeEnd(err)))
	return nil
}

func (s *Server) refuseTCP(conn net.Conn, reason string) {
	s.refusals.print(fmt.Sprintf("%s refused on TCP: %s", conn.RemoteAddr(), reason))
	if s.refusingTCP.Add(1) <= maxTCPRefusals {
		bench.RefuseTCP(conn, reason)
	}
	s.refusingTCP.Add(-1)
}
