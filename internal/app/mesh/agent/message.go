// Package agent is a node's part in a mesh: it describes its ports, and measures
// the path to another node when the leader orders it.
//
// Orders travel on a [ControlConn]. A measurement is one RDMA connection, which the other
// node accepts only with the ticket that it gave the leader. So an agent can load
// no host but one that takes part in the same run.
package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena"
)

// The limits of orders and of what a node says about itself.
const (
	MinDuration = time.Millisecond
	MaxDuration = 10 * time.Second
	MinTimeout  = 100 * time.Millisecond
	MaxTimeout  = 5 * time.Minute
	MaxPorts    = 64

	maxDelay     = time.Second
	maxAddresses = 8 // of one port
	maxText      = 1024
	maxFigure    = 1e9 // Gb/s or µs
)

// Soft is the name of the port that the soft provider stands for.
const Soft = "soft"

// A message is one line of JSON, with one field set. With none it is a heartbeat.
type message struct {
	// From the leader: Open once, any number of Orders, and Done.
	Open  *Selection `json:"open,omitempty"`
	Order *Order     `json:"order,omitempty"`
	Done  bool       `json:"done,omitempty"`

	// The agent's answers.
	Inventory *Inventory `json:"inventory,omitempty"`
	Outcome   *Outcome   `json:"outcome,omitempty"`
}

// A Selection opens a run, and says which ports take part.
type Selection struct {
	SoftOnly bool     `json:"soft_only"`
	Devices  []string `json:"devices"` // each DEV or DEV:PORT; none means all
	// Wire is the only one that the soft port must take. If empty, it takes iwarp and direct.
	Wire verbena.Wire `json:"wire,omitempty"`
	// Deputy is the address of the rank that takes over from a lost leader.
	Deputy netip.Addr `json:"deputy"`
}

// A Ticket admits measurements to a node for as long as its run lasts.
type Ticket [16]byte

// An Inventory is what a node has to offer.
type Inventory struct {
	Ticket Ticket `json:"ticket"`
	Ports  []Port `json:"ports"`
	// NoDevice says why no RDMA device is listed.
	NoDevice string `json:"no_device"`
}

// A Port is one port of an RDMA device, or [Soft].
type Port struct {
	Name      string         `json:"name"` // as mlx5_0:1
	LinkLayer string         `json:"link_layer"`
	Gbps      float64        `json:"gbps"`     // the link's rate, or 0
	Hardware  bool           `json:"hardware"` // not soft or rxe
	IWARP     bool           `json:"iwarp"`
	Addresses []netip.Prefix `json:"addresses"`
	// Wires are those of the soft port. See [Port.Takes].
	Wires []verbena.Wire `json:"wires,omitempty"`
	// Service is the port number that it listens on. If that is 0, Problem says why.
	Service uint16 `json:"service"`
	Problem string `json:"problem"`
}

// An Order asks for one measurement, with the node that gets it as the sender.
type Order struct {
	Port   string         `json:"port"`
	Target netip.AddrPort `json:"target"`
	Ticket Ticket         `json:"ticket"`
	// Duration is how long to write for, after a warm-up of a quarter of that.
	Duration time.Duration `json:"duration_ns"`
	// Delay, if set, makes senders begin together: that long after the order came.
	// Latency is then not measured.
	Delay time.Duration `json:"delay_ns"`
	// Wire is for the soft port, and is direct if empty. Auto is iwarp, or else direct.
	Wire verbena.Wire `json:"wire,omitempty"`
}

// An Outcome is a measurement, or why there is none.
type Outcome struct {
	Gbps float64 `json:"gbps"`
	// The round trip of an 8-byte write, in microseconds.
	MedianRTT float64 `json:"median_rtt_us"`
	LeastRTT  float64 `json:"least_rtt_us"`
	Err       string  `json:"error"`
	// Wire is what the soft port used. An agent of the first release does not say.
	Wire verbena.Wire `json:"wire,omitempty"`
}

var errProtocol = errors.New("it broke the mesh protocol")

func (o *Order) check() error {
	switch {
	case o.Duration < MinDuration || o.Duration > MaxDuration:
		return fmt.Errorf("an order lasts from %v to %v, not %v", MinDuration, MaxDuration, o.Duration)
	case o.Delay < 0 || o.Delay > maxDelay:
		return fmt.Errorf("an order waits at most %v, not %v", maxDelay, o.Delay)
	case !o.Target.IsValid() || o.Target.Addr().IsMulticast():
		return errors.New("the order names no host")
	case !validWire(o.Wire) && o.Wire != verbena.WireAuto:
		return fmt.Errorf("this node has no wire %q", o.Wire)
	}
	return nil
}

func (inv *Inventory) valid() bool {
	for _, p := range inv.Ports {
		if p.Name == "" || len(p.Addresses) > maxAddresses || !plausible(p.Gbps) {
			return false
		}
	}
	return len(inv.Ports) <= MaxPorts+1
}

func (o *Outcome) valid() bool {
	return plausible(o.Gbps) && plausible(o.MedianRTT) && plausible(o.LeastRTT) && len(o.Err) <= 3*maxText && validWire(o.Wire)
}

func plausible(figure float64) bool { return figure >= 0 && figure <= maxFigure }

// brief words an error for a message. JSON may make three bytes of one that is cut off.
func brief(err error) string {
	text := err.Error()
	return text[:min(len(text), maxText)]
}
