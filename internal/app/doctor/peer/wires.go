package peer

import (
	"context"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
)

// tryWires makes a round trip on each wire that auto might have taken. Otherwise a
// connection that went by TCP would hide a fault of UDP, and the other way round.
func (x *examination) tryWires(ctx context.Context) {
	if x.here.Verbs || x.wire != verbena.WireAuto {
		return
	}
	x.wireTrips = make(map[verbena.Wire]*trip)
	for _, wire := range softwire.All {
		switch first := x.trips[asConfigured]; {
		case first.info.Wire == wire:
			x.wireTrips[wire] = first
		case x.worthTrying(wire):
			cfg := x.cfg
			cfg.Provider, cfg.Wire = verbena.ProviderSoft, wire
			x.wireTrips[wire] = x.roundTrip(ctx, cfg, extraTripData(x.welcome.Token))
		}
	}
}

// worthTrying is false for a wire whose port is known to be closed, or cannot be had here.
// A dial to a closed port would cost a timeout, and could open this end's stateful firewall.
func (x *examination) worthTrying(wire verbena.Wire) bool {
	if wire == verbena.WireIWARP {
		return x.contact.tcpErr == nil && x.cfg.Tap == nil
	}
	f := formOf(wire)
	return x.here.Hears[f] && x.ways[f][outward] != nil && !x.blocked(wire)
}

// blocked reports whether a wire's port was tested, and is closed in some direction.
func (o *observation) blocked(wire verbena.Wire) bool {
	if wire == verbena.WireIWARP {
		return o.contact.tcpErr != nil
	}
	for _, w := range o.ways[formOf(wire)] {
		if w != nil && w.silent() {
			return true
		}
	}
	return false
}

// formOf is for the wires on UDP.
func formOf(wire verbena.Wire) form {
	if wire == verbena.WireRoCE {
		return roce
	}
	return direct
}
