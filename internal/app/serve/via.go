package serve

import (
	"context"
	"errors"
	"fmt"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/bulkport"
)

// bulkConnMemory is what package bulk allocates for each connection.
const bulkConnMemory = 128 << 10

// A viaService answers 'bench --via'. Its connections come to the server's own port, and are
// admitted one by one like any others.
type viaService struct {
	engine   *bulk.Engine
	listener *bulk.Listener
	port     bulkport.Port
}

func (s *Server) openVia() (err error) {
	v := &s.via
	if v.engine, err = bulk.New(bulk.Config{RDMA: verbena.Config{PeerTimeout: s.cfg.PeerTimeout, Warn: s.cfg.Warn}}); err != nil {
		return err
	}
	var listener any
	listener, v.port, err = bulkport.Listen(v.engine, s.Addr)
	v.listener, _ = listener.(*bulk.Listener)
	return err
}

func (v *viaService) accept(conn *verbena.Conn, reserve func(int64) error) (func(context.Context) error, error) {
	if err := reserve(bulkConnMemory); err != nil {
		return nil, err
	}
	handOver, err := v.port.Setup(conn)
	return func(ctx context.Context) error {
		handOver()
		<-conn.Done() // when the server stops, the engine closes it
		if err := conn.Err(); errors.Is(err, verbena.ErrTimeout) {
			return err
		}
		return ctx.Err()
	}, err
}

// startViaClients returns when ctx has ended, and with it every peer.
func (s *Server) startViaClients(ctx context.Context) {
	defer s.via.engine.Close()
	for {
		peer, err := s.via.listener.Accept(ctx)
		if err != nil {
			return
		}
		s.clients.Go(func() { s.attendVia(ctx, peer) })
	}
}

// attendVia charges the client's memory apart from its connections, which come and go.
func (s *Server) attendVia(ctx context.Context, peer *bulk.Peer) {
	memory := &account{ledger: &s.ledger, onlyMemory: true}
	defer memory.close()
	err := contain(func() error { return bench.ServeVia(ctx, s.via.engine, peer, memory.reserve) })
	if _, refused := errors.AsType[*verbena.RejectedError](err); refused {
		s.refused.Add(1)
		s.refusals.Print(fmt.Sprintf("%s refused: %s", peer.Addr(), describe(err)))
	} else if err != nil && ctx.Err() == nil {
		s.visits.Print(fmt.Sprintf("%s bench --via: %s", peer.Addr(), describeEnd(err)))
	}
}
