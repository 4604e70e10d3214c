package peer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
	"github.com/verbena-rdma/verbena/internal/host"
)

// needsIWARP reports whether this end's connections have no other way than TCP.
func (v *verdicts) needsIWARP() bool {
	p := v.here.onPath()
	return v.wire == verbena.WireIWARP || v.here.Verbs && p != nil && p.Protocol == host.ProtocolIWARP
}

// notServed reports whether an iWARP trip found no iWARP at a TCP port that the session
// did reach. A server that rejects the request has understood it.
func (v *verdicts) notServed(t *trip) bool {
	if !t.failed() || t.stage != connecting || v.contact.tcpErr != nil {
		return false
	}
	_, rejected := errors.AsType[*verbena.RejectedError](t.err)
	return !rejected
}

const whyNoIWARP = "The server is of a release without iWARP, or was started with --wire direct, --wire roce or --pcap."

func (v *verdicts) addIWARPNotServed() {
	v.found.Add(finding.Fail, code.IWARPNotServed, v.name,
		fmt.Sprintf("TCP %d reaches the server, but iWARP does not connect there: %v. %s", v.remote.Port(), v.trip.err, whyNoIWARP),
		fmt.Sprintf("Run this release of 'verbena serve' on %s without those flags, or use --provider soft --wire auto here.", v.name))
}

// judgeOtherWires reports a wire that fails although its port is open, unless a finding explains that.
func (v *verdicts) judgeOtherWires() {
	if v.has(code.MTUMismatch, code.PathMTU, code.Loss, code.Refused, code.Failed) {
		return
	}
	for _, wire := range softwire.All {
		if t := v.wireTrips[wire]; t.failed() && (wire != verbena.WireIWARP || !v.notServed(t)) {
			v.found.Add(finding.Warn, code.Failed, v.name, fmt.Sprintf("RDMA on the %s wire failed, although its port is open: %v.", wire, t.err),
				"Examine that wire by itself:", fmt.Sprintf("$ verbena doctor peer %v --wire %s", v.remote, wire))
		}
	}
}

// describeWires returns sentences that say how each wire did and which auto takes, or "".
func (v *verdicts) describeWires() string {
	var states []string
	var why string
	for _, wire := range softwire.All {
		switch t := v.wireTrips[wire]; {
		case v.wireTrips == nil:
		case t == nil && v.blocked(wire):
			states = append(states, fmt.Sprintf("%s is blocked", wire))
		case t == nil:
		case !t.failed():
			states = append(states, fmt.Sprintf("%s works", wire))
		case wire == verbena.WireIWARP && v.notServed(t):
			states, why = append(states, "iwarp is not served"), " "+whyNoIWARP
		default:
			states = append(states, fmt.Sprintf("%s fails", wire))
		}
	}
	if states == nil || v.trip.info.Wire == "" {
		return ""
	}
	return fmt.Sprintf(" Of the soft provider's wires, %s; auto takes %s.%s", strings.Join(states, ", "), v.trip.info.Wire, why)
}

// stalledOnTCP reports whether the round trip connected on the iwarp wire, and then failed.
func (v *verdicts) stalledOnTCP() bool {
	return v.trip.stalled() && v.trip.info.Wire == verbena.WireIWARP
}

// suggestDirect returns a step for when auto takes a wire that fails and direct works, or "".
func (v *verdicts) suggestDirect() string {
	if t := v.wireTrips[verbena.WireDirect]; t != nil && !t.failed() && v.trip.stalled() {
		return fmt.Sprintf("Until then, use --wire direct, which works here. Without it, programs take the %s wire.", v.trip.info.Wire)
	}
	return ""
}
