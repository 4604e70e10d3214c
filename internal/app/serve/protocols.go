package serve

import (
	"context"
	"net"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/doctor/peer"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
	"github.com/verbena-rdma/verbena/internal/app/rping"
	"github.com/verbena-rdma/verbena/internal/bulkport"
	"github.com/verbena-rdma/verbena/internal/secure"
)

// A protocol is one kind of client, known by its private data.
type protocol struct {
	name   string
	claims func(privateData []byte) bool
	// accept runs in the Setup hook, and run once the connection is up. run must
	// return when the connection or its context ends. The connection's Value is the server's.
	accept func(conn *verbena.Conn, reserve func(bytes int64) error) (run func(context.Context) error, err error)
}

func (s *Server) rdmaProtocols() []protocol {
	return []protocol{
		{"ping", rping.Claims, rping.Accept},
		{"bench", bench.Claims, s.bench.Accept},
		{"bench --via", bulkport.Claims, s.via.accept},
		{"doctor", peer.Claims, s.doctor.Accept},
		{"mesh", agent.Claims, s.mesh.Accept},
	}
}

// A tcpProtocol is one kind of client on TCP, known by its first bytes.
type tcpProtocol struct {
	name, magic string
	inTLS       secure.Protocol
	accept      func(ctx context.Context, conn net.Conn, reserve func(bytes int64) error) (run func() error, err error)
	refuse      func(conn net.Conn, reason string)
}

func (s *Server) tcpProtocols() []tcpProtocol {
	acceptBench := func(_ context.Context, conn net.Conn, reserve func(int64) error) (func() error, error) {
		return bench.AcceptTCP(s.cfg, conn, reserve)
	}
	acceptMesh := func(ctx context.Context, conn net.Conn, reserve func(int64) error) (func() error, error) {
		if err := reserve(agent.ControlConnMemory); err != nil {
			return nil, err
		}
		return s.mesh.AcceptTCP(ctx, conn, s.token)
	}
	return []tcpProtocol{
		{"bench", bench.TCPMagic, bench.TLSProtocol, acceptBench, bench.RefuseTCP},
		{"doctor", peer.Magic, peer.TLSProtocol, s.doctor.AcceptTCP, peer.RefuseTCP},
		{"mesh", agent.LeaderMagic, agent.LeaderProtocol, acceptMesh, agent.Refuse},
	}
}

// The queue depths are fixed before a client is known, so they suit the hungriest protocol.
const (
	sendDepth = bench.ServerSendDepth
	recvDepth = bench.ServerRecvDepth
)
