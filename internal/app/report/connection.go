package report

import (
	"fmt"

	"github.com/verbena-rdma/verbena"
)

// A Connection opens the --json of a command that uses one connection.
type Connection struct {
	Version   string           `json:"version"`
	Peer      string           `json:"peer"`
	Provider  verbena.Provider `json:"provider"`
	Device    string           `json:"device"`
	LinkLayer string           `json:"link_layer"`
	Wire      *verbena.Wire    `json:"wire"` // only the soft provider has one
	MTU       int              `json:"mtu"`
	Encrypted bool             `json:"encrypted"`
}

// NewConnection takes the version of the program.
func NewConnection(version string, info verbena.Info) Connection {
	c := Connection{
		Version: version, Peer: info.RemoteAddr.String(), Provider: info.Provider,
		Device: info.Device, LinkLayer: info.LinkLayer, MTU: info.MTU, Encrypted: info.Encrypted,
	}
	if info.Wire != "" {
		c.Wire = &info.Wire
	}
	return c
}

// OnIWARP reports whether the connection is on the soft provider's iwarp wire.
func (c Connection) OnIWARP() bool { return c.Wire != nil && *c.Wire == verbena.WireIWARP }

// DescribeWire is [Connection.DescribeWire] for a live connection.
func DescribeWire(info verbena.Info) string { return NewConnection("", info).DescribeWire() }

// DescribeWire gives the wire and the RDMA MTU, as far as the connection has them.
func (c Connection) DescribeWire() string {
	switch {
	case c.Wire == nil:
		return fmt.Sprintf("MTU %d", c.MTU)
	case c.OnIWARP():
		return "wire iwarp"
	}
	return fmt.Sprintf("wire %s, MTU %d", *c.Wire, c.MTU)
}

// DescribeProtection is how the first line of each command says whether its connections are protected.
func DescribeProtection(encrypted bool) string {
	if encrypted {
		return "encrypted"
	}
	return "not encrypted"
}

// DescribeOrders is the same for a command that tests the fabric, where a key protects only the orders.
func DescribeOrders(keyed bool) string {
	if keyed {
		return "orders encrypted, probes not encrypted"
	}
	return DescribeProtection(false)
}
