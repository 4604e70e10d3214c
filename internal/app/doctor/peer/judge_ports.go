package peer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/host"
)

// pairPorts returns the port at each end that RDMA between devices would use, if any.
func (v *verdicts) pairPorts() (ours, theirs *port) {
	here, there := v.here.Ports, v.there().Ports
	for i := range here {
		if j := slices.IndexFunc(there, func(p port) bool { return p.Protocol == here[i].Protocol }); j >= 0 {
			return &here[i], &there[j]
		}
	}
	if len(here) > 0 {
		ours = &here[0]
	}
	if len(there) > 0 {
		theirs = &there[0]
	}
	return ours, theirs
}

// judgePorts compares the RDMA ports. Two cards are compared even if the soft
// provider is in use, as a fault in them may be the very reason for that.
func (v *verdicts) judgePorts() {
	ours, theirs := v.pairPorts()
	severity := failIf(v.here.Verbs && v.trip.failed())
	switch before := len(v.found); {
	case ours == nil, !v.here.Verbs && (theirs == nil || !ours.Card || !theirs.Card):
	case theirs == nil:
		if v.judgePort(thisMachine, ours, severity); len(v.found) == before {
			v.judgeAgainstSoft(ours, severity)
		}
	case ours.Protocol != theirs.Protocol:
		v.judgeProtocols(ours, theirs, severity)
	default:
		v.judgePort(thisMachine, ours, severity)
		if v.judgePort(v.name, theirs, severity); len(v.found) == before {
			v.judgeVersions(ours, theirs, severity)
			v.judgeKeys(ours, theirs, severity)
		}
	}
	v.judgeListener()
}

func (v *verdicts) judgeProtocols(ours, theirs *port, severity finding.Severity) {
	evidence := fmt.Sprintf("%v on this machine is %s, and %v on %s is %s.", ours, ours.Protocol, theirs, v.name, theirs.Protocol)
	if ours.Protocol != host.ProtocolInfiniBand && theirs.Protocol != host.ProtocolInfiniBand {
		v.found.Add(severity, code.MixedTransport, v.name, evidence+" Both run on Ethernet, but they cannot talk to each other.",
			"Set both cards to one protocol, if they can do either; or use --provider soft.")
		return
	}
	v.found.Add(severity, code.WrongMode, v.name, evidence+" An InfiniBand port and an Ethernet port get no link on one cable, and no RDMA through any switch.",
		"Give both ports one mode, if a card can do either. On its machine, this shows the steps (or eth in place of ib):", "$ verbena setup port-mode ib")
}

// judgePort reports what keeps one port from carrying anything.
func (v *verdicts) judgePort(machine string, p *port, severity finding.Severity) {
	subject := fmt.Sprintf("%v on %s", p, machine)
	switch {
	case p.State == host.StateDown:
		v.found.Add(severity, code.LinkDown, subject, "The port is down.", fmt.Sprintf("Check its cable and the far end of that. On %s:", machine), "$ verbena doctor")
	case p.State == host.StateInit && p.SMLID != nil && *p.SMLID == 0:
		v.found.Add(severity, code.NoSM, subject, "The port has a link, and no subnet manager has set it up.",
			"Run one subnet manager for the fabric. On one of the machines, this shows the steps:", "$ verbena setup infiniband")
	case p.NoGIDs:
		v.found.Add(severity, code.GIDEmpty, subject, "The port has no GID, so it has no interface in the program's network namespace.",
			"Give the container an interface on the card (macvlan or SR-IOV), or the host's network.")
	case p.Protocol == host.ProtocolRoCE && p.V1 == nil && p.V2 == nil:
		v.found.Add(severity, code.GIDIndex, subject, "The port has no GID for the address in use, so no index reaches the other end.",
			"Remove the address and add it again. If the table is full, remove addresses that are not needed.")
	}
}

// judgeAgainstSoft is for a device here and none there.
func (v *verdicts) judgeAgainstSoft(ours *port, severity finding.Severity) {
	switch {
	case ours.Protocol == host.ProtocolIWARP && ours.OnPath:
		if v.notServed(v.trip) {
			v.addIWARPNotServed()
		}
	case ours.Protocol != host.ProtocolRoCE || v.named && !ours.OnPath && v.trip.failed():
		v.found.Add(severity, code.MixedTransport, v.name, fmt.Sprintf("This machine uses %v (%s), and %s has no RDMA device. "+
			"The soft provider there talks only to RoCE v2 and iWARP on the route to it.", ours, ours.Protocol, v.name),
			fmt.Sprintf("Use --provider soft here. If %s should have a device, run this there:", v.name), "$ verbena doctor")
	case ours.V2 == nil:
		v.found.Add(severity, code.RoCEVersion, v.name, fmt.Sprintf("%v on this machine has only RoCE v1, and the soft provider on %s only v2.", ours, v.name),
			"Use --provider soft here, or a card with RoCE v2.")
	}
}

func (v *verdicts) judgeVersions(ours, theirs *port, severity finding.Severity) {
	if ours.Protocol != host.ProtocolRoCE || ours.V2 != nil && theirs.V2 != nil {
		return
	}
	old, other, oldName, otherName := ours, theirs, thisMachine, v.name
	if ours.V2 != nil {
		old, other, oldName, otherName = theirs, ours, v.name, thisMachine
	}
	evidence := fmt.Sprintf("%v on %s has only RoCE v1", old, oldName)
	const otherwise = "Use cards with RoCE v2 (ConnectX-3 Pro or later), or --provider soft."
	switch routed := ours.OnPath && !v.here.Neighbour; {
	case other.V1 == nil:
		v.found.Add(severity, code.RoCEVersion, v.name, fmt.Sprintf("%s, and %v on %s only v2.", evidence, other, otherName), otherwise)
	case routed:
		v.found.Add(severity, code.GIDIndex, v.name, evidence+", whose packets cannot cross the router between the two.", "Put both in one subnet. "+otherwise)
	case other.V2 != nil && (v.trip.failed() || !v.here.Verbs):
		v.found.Add(severity, code.RoCEVersion, v.name, fmt.Sprintf("%s, and %v on %s uses v2 unless it is told otherwise.", evidence, other, otherName),
			fmt.Sprintf("On %s, use GID index %d, and make v1 the connection manager's default:", otherName, *other.V1),
			fmt.Sprintf("$ sudo mkdir -p /sys/kernel/config/rdma_cm/%[1]s && echo 'IB/RoCE v1' | sudo tee /sys/kernel/config/rdma_cm/%[1]s/ports/%d/default_roce_mode",
				word(other.Device, "DEVICE"), other.Number))
	}
}

func keysMatch(a, b uint16) bool {
	return a&^host.FullMember != 0 && a&^host.FullMember == b&^host.FullMember && (a|b)&host.FullMember != 0
}

func (v *verdicts) judgeKeys(ours, theirs *port, severity finding.Severity) {
	if len(ours.Keys) == 0 || len(theirs.Keys) == 0 || keysMatch(ours.Keys[0], theirs.Keys[0]) {
		return
	}
	evidence := fmt.Sprintf("The partition keys at index 0, which most programs use, cannot talk: %#04x here and %#04x there.", ours.Keys[0], theirs.Keys[0])
	for _, i := range slices.Sorted(maps.Keys(ours.Keys)) {
		for _, j := range slices.Sorted(maps.Keys(theirs.Keys)) {
			if keysMatch(ours.Keys[i], theirs.Keys[j]) {
				v.found.Add(severity, code.PKey, v.name, fmt.Sprintf("%s Partition %#04x can.", evidence, ours.Keys[i]|host.FullMember),
					fmt.Sprintf("Use index %d here and %d on %s (NCCL_IB_PKEY, or perftest's --pkey_index), or the address of an IPoIB interface on that partition.", i, j, v.name))
				return
			}
		}
	}
	v.found.Add(severity, code.PKey, v.name, evidence+" Nor can any other two that were read.",
		"In the subnet manager's partitions.conf, put both ports in one partition, at least one as a full member.")
}

// judgeListener reports a server that a device, or the roce form, cannot reach.
func (v *verdicts) judgeListener() {
	there := v.there()
	needsIt := v.here.Verbs || v.wire == verbena.WireRoCE
	if !needsIt || v.needsIWARP() || !v.trip.failed() || v.explained() || v.translated() {
		return
	}
	for _, s := range v.sides() {
		if s.DirectOnly {
			v.found.Add(finding.Fail, code.RoCENotServed, v.name, fmt.Sprintf("The system of %s is not Linux, and there standard RoCE works only over IPv6: "+
				"its checksum covers a part of IPv4's header that programs cannot know.", s.name), "Use an IPv6 address, or --wire iwarp or direct.")
			return
		}
	}
	if there.Verbs || there.Hears[roce] && v.here.speaksRoCEv2() {
		return
	}
	v.found.Add(finding.Fail, code.RoCENotServed, v.name,
		fmt.Sprintf("The server listens neither on an RDMA device nor on UDP %d, so RoCE does not reach it.", rocePort),
		"Start 'verbena serve' there without --wire and --provider, and read its warnings. Or use --provider soft --wire auto here.")
}

// judgeFabric is for failures between two devices that nothing on the IP path explains.
func (v *verdicts) judgeFabric() {
	ours, theirs := v.pairPorts()
	// By way of TCP the request arrives, and then either end fails to find the other's GID.
	metOnTCP := v.trip.failed() && v.review != nil && v.review.Requests[asConfigured]
	if !v.here.Verbs || ours == nil || theirs == nil || v.explained() || !v.trip.stalled() && !v.trip.unanswered() && !metOnTCP {
		return
	}
	twoManagers := ours.SMLID != nil && theirs.SMLID != nil && *ours.SMLID != *theirs.SMLID
	const choose = "Name ports that share a cable or a switch, with -d at both ends. To see them:"
	switch {
	case v.trip.stage == pingingLarge && ours.NDR && theirs.NDR:
		v.found.Add(finding.Fail, code.OldSM, v.name, fmt.Sprintf("Small pings cross this NDR fabric and large ones do not: %v. "+
			"That is known of fabrics set up by an OpenSM too old for NDR.", v.trip.err), "Run the card vendor's subnet manager, or the switch's own.")
	case v.trip.stage == pingingLarge:
	case twoManagers:
		v.found.Add(finding.Fail, code.WrongNetwork, v.name, fmt.Sprintf("%v here and %v there have different subnet managers, at LIDs %d and %d, "+
			"so they are on different fabrics.", ours, theirs, *ours.SMLID, *theirs.SMLID), choose, "$ verbena devices")
	case v.named && !ours.OnPath:
		v.found.Add(finding.Fail, code.WrongNetwork, v.name, fmt.Sprintf("%v here and %v there are both up, and nothing passes between them: %v. "+
			"They are likely on different networks.", ours, theirs, v.trip.err), choose, "$ verbena devices")
	}
}
