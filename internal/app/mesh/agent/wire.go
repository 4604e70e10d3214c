package agent

import (
	"slices"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
)

// Takes reports whether the soft port can be ordered to use a wire. An agent of the
// first release lists none, and uses direct whatever the order says.
func (p *Port) Takes(wire verbena.Wire) bool {
	return slices.Contains(p.Wires, wire) || p.Wires == nil && wire == verbena.WireDirect
}

// validWire allows for the empty wire of the first release's messages.
func validWire(wire verbena.Wire) bool { return wire == "" || slices.Contains(softwire.All, wire) }

// wires lists what the agent's soft port takes.
func (a *Agent) wires() []verbena.Wire {
	switch {
	case slices.Contains(softwire.All, a.Config.Wire):
		return []verbena.Wire{a.Config.Wire}
	case a.Config.Tap != nil: // only UDP has packets to tap
		return []verbena.Wire{verbena.WireDirect, verbena.WireRoCE}
	}
	return softwire.All
}

// wireFor returns the wire to use when the leader asks for one. The agent's own comes first.
func (a *Agent) wireFor(asked verbena.Wire) verbena.Wire {
	switch {
	case slices.Contains(softwire.All, a.Config.Wire):
		return a.Config.Wire
	case asked == "": // a leader of the first release, which compares every path with direct ones
		return verbena.WireDirect
	}
	return asked
}
