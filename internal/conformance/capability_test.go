package conformance

import "github.com/verbena-rdma/verbena"

// A capability is something that a device may lack: the only excuse for a skip.
type capability struct {
	name string
	in   func(verbena.Info) bool
}

var (
	atomics       = capability{"atomics", func(i verbena.Info) bool { return i.Atomics }}
	immediateData = capability{"immediate data", func(i verbena.Info) bool { return i.Immediates }}
	confirmation  = capability{"way to confirm delivery", func(i verbena.Info) bool { return i.ConfirmsDelivery }}
	backPressure  = capability{"way to wait for a receive", func(i verbena.Info) bool { return i.WaitsForReceiver }}
)

// needed returns a case that is skipped unless both devices have the capability.
func (c capability) needed(by halves) halves {
	check := func(then func(*half)) func(*half) {
		return func(h *half) {
			if info := h.control.Info(); !c.in(info) {
				h.giveUp(skipped, "the connection from "+info.Device+" has no "+c.name)
			}
			h.meet()
			then(h)
		}
	}
	return halves{check(by.dialer), check(by.listener)}
}
