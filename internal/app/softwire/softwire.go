// Package softwire has what the tools need to know of how the library chooses a wire.
package softwire

import (
	"cmp"

	"github.com/verbena-rdma/verbena"
)

// All are the soft provider's wires, in the order in which auto prefers them.
var All = []verbena.Wire{verbena.WireIWARP, verbena.WireDirect, verbena.WireRoCE}

// RulesOutDevices reports whether asking for a wire means the soft provider.
func RulesOutDevices(wire verbena.Wire) bool {
	return wire == verbena.WireIWARP || wire == verbena.WireDirect
}

// NeedsUDP reports whether cfg sets something that keeps auto off iwarp.
func NeedsUDP(cfg verbena.Config) bool {
	return cfg.MTU != 0 || cfg.Tap != nil || cfg.DCQCN.Off || len(cfg.DCQCN.Params) > 0
}

// KeepOnUDP takes iwarp out of auto's choice. Naming direct would rule out roce and devices too.
func KeepOnUDP(cfg *verbena.Config) {
	const largestMTU = 4096 // caps nothing
	cfg.MTU = cmp.Or(cfg.MTU, largestMTU)
}
