package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/probe"
	"github.com/verbena-rdma/verbena/internal/host"
)

// Counters run from when the driver loaded, so errors are judged against the traffic.
const (
	fewestErrors = 100 // plugging a cable in causes some
	fewestDrops  = 10  // of the link; a restart of the switch causes one
	// With packets of 4 KiB this is a few times the bit error rate that InfiniBand
	// and Ethernet allow, 1e-12.
	damagedShare = 1e-7
	// Each loss resends a whole window, so this costs about a percent.
	lostShare = 1e-5
)

// hasPriorities reports whether the port's flow control is its own to set.
func (p port) hasPriorities() bool {
	return p.isRoCE() && p.onCard() && !p.virtual() && p.Interface != ""
}

// checkPriorities finds PFC that RoCE's packets would miss. No PFC at all is a
// choice, and a fault only if packets are lost.
func checkPriorities(e *exam) {
	for _, p := range e.ports {
		if !p.hasPriorities() {
			continue
		}
		settings, known := e.probes.Priorities[p.Interface]
		if !known {
			e.report(finding.Unknown, code.Loss, p, "Its PFC and DSCP settings could not be read.")
			continue
		}
		if len(settings.PFC) == 0 {
			continue
		}
		lossless, trustsDSCP, dscp := protectedDSCPs(settings), p.trustsDSCP(settings), p.losslessDSCP(settings)
		untagged := p.GIDsRead && !slices.ContainsFunc(p.GIDs, func(gid host.GID) bool { return gid.Interface != p.Interface })
		pfc := "PFC protects priority " + strings.ReplaceAll(strings.Trim(fmt.Sprint(settings.PFC), "[]"), " ", ", ")
		steps := []string{"Run this, with the switch's numbers if they differ:", setup("roce", p.iface(), "--dscp 26 --priority", fmt.Sprint(settings.PFC[0]))}
		switch {
		case !trustsDSCP && untagged && settings.PFC[0] != 0:
			e.report(finding.Warn, code.Loss, p, pfc+", but the card takes priorities from VLAN tags and has no VLAN. So RoCE travels in priority 0, unprotected.", steps...)
		case trustsDSCP && len(lossless) == 0 && settings.PFC[0] != 0:
			e.report(finding.Warn, code.Loss, p, pfc+", but no DSCP value leads there. So RoCE travels unprotected.", steps...)
		case dscp != 0:
			e.report(finding.Info, code.Lossless, p, fmt.Sprintf("%s, which DSCP %d leads to. Programs that send the default DSCP 0 are unprotected.", pfc, dscp),
				fmt.Sprintf("Give them traffic class %d: NCCL_IB_TC=%[1]d, UCX_IB_TRAFFIC_CLASS=%[1]d, or --tclass=%[1]d for perftest.", trafficClass(dscp)))
		}
	}
}

func protectedDSCPs(settings probe.Priorities) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(settings.DSCP)), func(dscp int) bool {
		return !slices.Contains(settings.PFC, settings.DSCP[dscp])
	})
}

func (p port) trustsDSCP(settings probe.Priorities) bool {
	return len(settings.DSCP) > 0 && p.Interfaces[0].Trust != "pcp"
}

// losslessDSCP is the mark that programs must send for PFC to protect them, or 0.
func (p port) losslessDSCP(settings probe.Priorities) int {
	const usual = 26
	switch lossless := protectedDSCPs(settings); {
	case !p.trustsDSCP(settings) || len(lossless) == 0:
		return 0
	case lossless[0] != 0 && slices.Contains(lossless, usual):
		return usual
	default:
		return lossless[0]
	}
}

func trafficClass(dscp int) int {
	const ecnCapable = 2
	return dscp<<2 | ecnCapable
}

// A tally is a sum of counters.
type tally struct {
	total     float64
	saturated bool
	parts     []string
}

func (t *tally) add(name string, counter host.Counter) {
	if counter.Value > 0 {
		t.total += float64(counter.Value)
		t.saturated = t.saturated || counter.Saturated
		t.parts = append(t.parts, fmt.Sprintf("%s %d", name, counter.Value))
	}
}

func (t tally) String() string { return strings.Join(t.parts, ", ") }

func (p port) count(names ...string) (t tally) {
	for _, name := range names {
		t.add(name, p.Counters.Errors[name])
	}
	return t
}

func (p port) packets() float64 {
	return float64(p.Counters.Packets.Sent.Value) + float64(p.Counters.Packets.Received.Value)
}

func (p port) exceeds(t tally, share float64) bool {
	return t.total >= fewestErrors && t.total > share*p.packets() || t.saturated
}

func checkCounters(e *exam) {
	const since = "Since its counters were last reset, "
	watch := []string{"See whether they still grow:", "$ verbena devices --watch"}
	for _, p := range e.ports {
		if p.State != host.StateActive {
			continue
		}
		damaged := p.count("symbol_error", "port_rcv_errors", "link_error_recovery", "local_link_integrity_errors")
		if p.isRoCE() && len(p.Interfaces) > 0 {
			damaged = tally{} // the port's own repeat the interface's
			damaged.add("rx_crc_errors", p.Interfaces[0].CRCErrors)
		}
		switch drops := p.count("link_downed"); {
		case drops.total >= fewestDrops:
			e.report(finding.Warn, code.LinkMarginal, p, fmt.Sprintf("%sthe link has kept dropping: %v. Each drop can end a job with status 12.", since, drops),
				append(watch, "If so, reseat or replace the cable or its transceivers.")...)
		case len(p.Counters.Errors) == 0 && damaged.total == 0 && p.Protocol != "":
			e.report(finding.Unknown, code.LinkMarginal, p, "Its error counters could not be read.").EchoOf = []finding.Cause{
				{Code: code.GIDEmpty, Subject: p.String()}, // a container is not shown them
			}
		case p.exceeds(damaged, damagedShare):
			steps := append(slices.Clone(watch), "If so, clean or replace the cable.")
			if p.isRoCE() && p.Gbps == 56 {
				steps = append(steps, "Not every card and cable holds 56 GbE, so try 40:", "$ sudo ethtool -s "+p.iface()+" speed 40000 autoneg off")
			}
			e.report(finding.Warn, code.LinkMarginal, p, fmt.Sprintf("%sthe link has damaged packets: %v.", since, damaged), steps...)
		}

		// Timeouts alone are no sign of loss: a peer that was killed causes them too.
		if lost := p.count("out_of_sequence", "packet_seq_err", "out_of_seq_request", "rcvd_seq_err"); p.isRoCE() && p.exceeds(lost, lostShare) {
			lost.add("local_ack_timeout_err", p.Counters.Errors["local_ack_timeout_err"])
			steps := slices.Clone(watch)
			if p.onCard() {
				steps = append(steps, "If so, set up ECN and PFC, here and on every switch:", setup("roce", p.iface()))
			}
			e.report(finding.Warn, code.Loss, p, fmt.Sprintf("%spackets were lost on the way: %v.", since, lost), steps...).EchoOf = []finding.Cause{
				{Code: code.LinkMarginal, Subject: p.String()}, {Code: code.Loss, Subject: p.String()},
			}
		}

		// The rest are programs' faults, not the machine's.
		if t := p.count("rnr_nak_retry_err", "req_rnr_retries_exceeded", "retry_rnr_exceeded_err"); t.total > 0 {
			e.report(finding.Info, code.RNRExceeded, p, fmt.Sprintf("%sa program has sent before its peer had posted a receive: %v. With no retries left, that is status 13.", since, t),
				"In the program, post receives first, and set rnr_retry to 7.")
		}
		if t := p.count("req_remote_access_errors", "resp_remote_access_errors"); t.total > 0 {
			e.report(finding.Info, code.RemoteAccess, p, fmt.Sprintf("%sa read or write was refused, with status 10: %v.", since, t),
				"In the program, check the remote key and its byte order, the address, the length and the region's access flags.")
		}
	}
}
