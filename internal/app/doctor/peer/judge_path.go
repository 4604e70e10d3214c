package peer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

func (v *verdicts) judgeAddresses() {
	for _, s := range v.sides() {
		if s.Owner != "" {
			v.found.Add(finding.Warn, code.SameSubnet, s.name, fmt.Sprintf("The address in use belongs to %s, but its packets leave by %s, "+
				"which is in the same subnet. RDMA traffic may cross the wrong port, and time out.", s.Owner, s.Interface),
				"Give each interface a subnet of its own, or a routing table of its own with an 'ip rule' for its address.")
		}
	}
	if !v.translated() {
		return
	}
	var evidence []string
	if seen := v.seenAs(); seen.IsValid() {
		evidence = append(evidence, fmt.Sprintf("Packets from %v port %d arrive from %v port %d.", v.local, v.directFrom, seen.Addr(), seen.Port()))
	}
	if v.welcome.Forwarded {
		evidence = append(evidence, fmt.Sprintf("Packets for %v arrive at another address or port.", v.remote))
	}
	needsRoCE := v.here.Verbs || v.wire == verbena.WireRoCE
	v.found.Add(failIf(needsRoCE && v.trip.failed()), code.NAT, v.name, strings.Join(evidence, " ")+
		" RoCE's checksum covers the addresses and ports, so cards and rxe cannot cross NAT. Verbena's iwarp and direct wires can.",
		"Use an address that is routed without translation, or a tunnel; in a container, the host's network. Or use --wire iwarp or --wire direct.")
}

func (v *verdicts) judgeSizes() {
	v.judgeLinkMTUs()
	largest, tried, told := 0, 0, true
	var narrow [directions]bool
	for d, w := range v.passingWays {
		if len(w.sizes) == 0 || w.heard.Counts[linkSize] > 0 {
			continue
		}
		passes := minProbe
		for _, p := range w.sizes {
			if w.heard.Counts[p.Kind] > 0 {
				passes = p.Size
			}
		}
		if passes += headerSize(v.local); largest == 0 || passes < largest {
			largest = passes
		}
		narrow[d], tried, told = true, w.sizes[len(w.sizes)-1].Size+headerSize(v.local), told && w.TooBig
	}
	expected, carried := rdmaMTU(tried, v.local), rdmaMTU(largest, v.local)
	if largest == 0 || told && carried == expected { // as on most paths across the Internet
		return
	}
	evidence := fmt.Sprintf("Both links take packets of %d bytes, but the path drops them without a word.", tried)
	if told {
		evidence = fmt.Sprintf("Both links take packets of %d bytes, but a route or a router refuses them.", tried)
	}
	evidence += fmt.Sprintf(" The largest probe to arrive had %d.", largest)
	if carried < expected {
		evidence += fmt.Sprintf(" Cards and rxe choose RDMA MTU %d from their links, so they connect and then fail on large messages.", expected)
	} else {
		evidence += fmt.Sprintf(" The packets of RDMA MTU %d do fit, but TCP may hang.", expected)
	}
	if !told && v.stalledOnTCP() {
		evidence += " The iwarp wire hangs on this path."
	}
	fix := []string{"Raise the MTU of every switch port, bridge and tunnel between the two, or lower that of both links to what the path carries."}
	if largest == ethernetMTU {
		fix = slices.Concat(fix, []string{fmt.Sprintf("For the latter, here and likewise on %s:", v.name)}, v.here.setMTU(ethernetMTU))
	}
	v.found.Add(failIf(carried < expected && v.trip.stalled() || carried == 0 && v.trip.failed() || !told && v.stalledOnTCP()),
		code.PathMTU, "path "+v.toward(narrow), evidence, append(fix, v.suggestDirect())...)
}

func (v *verdicts) judgeLinkMTUs() {
	sides := v.sides()
	small, large := sides[0], sides[1]
	if small.MTU > large.MTU {
		small, large = large, small
	}
	// InfiniBand's RDMA MTU is not IPoIB's, and IPoIB's two modes settle their own difference.
	if v.here.onInfiniBand() && v.there().onInfiniBand() {
		return
	}
	ofSmall, ofLarge := rdmaMTU(small.MTU, v.local), rdmaMTU(large.MTU, v.local)
	// Routers deal with unequal links, but RDMA does not listen to them.
	if small.MTU <= 0 || small.MTU == large.MTU || ofSmall == ofLarge && !v.here.Neighbour {
		return
	}
	evidence := fmt.Sprintf("%s on %s has MTU %d, and %s on %s has %d.", large.Interface, large.name, large.MTU, small.Interface, small.name, small.MTU)
	if ofSmall != ofLarge {
		evidence += fmt.Sprintf(" That makes RDMA MTUs of %d and %d. Verbena's soft provider takes the smaller, "+
			"but cards and rxe may connect and then fail on large messages.", ofLarge, ofSmall)
	} else {
		evidence += " RDMA's packets fit both, but other large packets are lost."
	}
	v.found.Add(failIf(ofSmall != ofLarge && v.trip.stalled()), code.MTUMismatch, v.name, evidence,
		slices.Concat([]string{fmt.Sprintf("If every switch between them takes it, on %s:", small.name)}, small.setMTU(large.MTU),
			[]string{fmt.Sprintf("Or else, on %s:", large.name)}, large.setMTU(small.MTU))...)
}

func (v *verdicts) judgeLoss() {
	const chance = 1 // one lost probe proves no fault
	var sent, lost [directions]int
	for d, w := range v.passingWays {
		if w.lost > chance {
			sent[d], lost[d] = sent[d]+w.sent, lost[d]+w.lost
		}
	}
	var lossy [directions]bool
	var evidence []string
	sides, counts := v.sides(), [2]errorCounts{v.errorsHere}
	for d := range directions {
		if lossy[d] = lost[d] > 0; lossy[d] {
			evidence = append(evidence, fmt.Sprintf("Of %d probes from %s, %d were lost (%.1f%%).",
				sent[d], sides[d].name, lost[d], 100*float64(lost[d])/float64(sent[d])))
		}
	}
	if v.review != nil {
		counts[1] = v.review.Errors
	}
	// Packets that are too large or blocked leave gaps too.
	countGaps := evidence == nil && !v.has(code.MTUMismatch, code.PathMTU) && !v.trip.failed()
	for i, s := range sides {
		if counts[i].Damaged > 0 {
			v.found.Add(failIf(v.trip.stalled()), code.LinkMarginal, s.name, fmt.Sprintf("Its port counted %d CRC, symbol or link errors during the test.", counts[i].Damaged),
				"Reseat or replace the cable and the transceivers, or pin both ports to a lower speed.")
		}
		if countGaps && counts[i].Gaps > 0 && (v.here.Verbs || v.trips[toDevice] != nil) {
			lossy = [directions]bool{true, true}
			evidence = append(evidence, fmt.Sprintf("The device of %s counted sequence errors or timeouts during the test: %d.", s.name, counts[i].Gaps))
		}
	}
	if evidence == nil {
		return
	}
	v.found.Add(failIf(!v.explained() && (v.trip.stalled() || v.trip.unanswered())), code.Loss, "path "+v.toward(lossy),
		strings.Join(evidence, " ")+" RDMA repeats everything after a lost packet, so a little loss costs much speed.",
		"Look for errors and drops on the cables and switch ports, and for a rate limit on UDP. "+
			"If it happens only under load, set up PFC or ECN on both cards and on the switch.",
	).EchoOf = []finding.Cause{{Code: code.LinkMarginal}}
}

func (v *verdicts) judgeMarks() {
	if !v.here.SeesTOS || !v.there().SeesTOS { // such a system may not set the marks either
		return
	}
	var dropped, noECN, noDSCP [directions]bool
	var became uint8
	for d, w := range v.passingWays {
		if w.heard.Counts[marked] == 0 {
			dropped[d] = true
			continue
		}
		tos := w.heard.TOS[marked]
		noECN[d] = noECN[d] || tos&0b11 == 0 // a switch may change it to "congested"
		if tos>>2 != markDSCP {
			noDSCP[d], became = true, tos>>2
		}
	}
	var none [directions]bool
	if dropped != none {
		v.found.Add(finding.Warn, code.MarksLost, "path "+v.toward(dropped),
			fmt.Sprintf("Plain probes arrive, and those with DSCP %d and ECN do not. Cards mark their packets so.", markDSCP),
			"Find the access list or the queue that drops this class, in a switch or a firewall.")
	}
	if noECN != none {
		v.found.Add(finding.Warn, code.ECNStripped, "path "+v.toward(noECN),
			"Probes sent as ECN-capable arrive with the ECN bits cleared. A congested switch then has to drop or pause a card's packets, "+
				"where it could have told the card to slow down.",
			"Find the router, tunnel or firewall rule that rewrites the TOS byte, and make it keep the ECN bits.")
	}
	if noDSCP != none {
		v.found.Add(finding.Warn, code.DSCPStripped, "path "+v.toward(noDSCP),
			fmt.Sprintf("Probes sent with DSCP %d arrive with %d. From there on, RoCE is not in the class that PFC and ECN protect.", markDSCP, became),
			"Make every switch port on the way trust DSCP, and remove any rule that rewrites it.")
	}
}
