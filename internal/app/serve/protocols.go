package serve

import (
	"context"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/rping"
)

// A protocol is one kind of client, known by its private data.
type protocol struct {
	name   string
	claims func(privateData []byte) bool
	// accept runs in the Setup hook, and run once the connection is up. run must
	// return when the connection or its context ends.
	accept func(conn *verbena.Conn, reserve func(bytes int64) error) (run func(context.Context) error, err error)
}

var protocols = []protocol{
	{"ping", rping.Claims, rping.Accept},
	{"bench", bench.Claims, bench.Accept},
}

// The queue depths are fixed before a client is known, so they suit the hungriest protocol.
const (
	sendDepth = bench.ServerSendDepth
	recvDepth = bench.ServerRecvDepth
)
