// Package bulkport lets a server take the connections of package bulk on a port that it shares with
// other protocols. It is not part of bulk's API, since such an engine only lends host memory, and
// starts no reads or writes.
package bulkport

import (
	"bytes"
	"net/netip"

	"github.com/verbena-rdma/verbena"
)

// Magic starts the private data of every version of bulk.
const Magic = "VBULK"

// Claims reports whether a dialer's private data is bulk's.
func Claims(privateData []byte) bool { return bytes.HasPrefix(privateData, []byte(Magic)) }

// A Port takes connections from a listener that has no shared Queue or Domain.
type Port interface {
	// Setup is for the listener's Setup hook. It leaves the connection's Value alone. Once the
	// connection is up, handOver gives it to the engine.
	Setup(conn *verbena.Conn) (handOver func(), err error)
}

// Listen is [bulk.Engine.Listen] for such a listener, whose address addr gives. Package bulk sets it.
// It takes a *bulk.Engine and returns a *bulk.Listener, which this package cannot name.
var Listen func(engine any, addr func() netip.AddrPort) (listener any, port Port, err error)
