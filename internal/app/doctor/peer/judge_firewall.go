package peer

import (
	"fmt"
	"strings"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/firewall"
)

func (v *verdicts) judgeTCP() {
	if v.contact.tcpErr == nil {
		return
	}
	port := v.remote.Port()
	evidence := fmt.Sprintf("The machine answers on UDP, but not on TCP: %v.", v.contact.tcpErr)
	if v.contact.tcpRefused() {
		evidence += " A firewall rejects it, or the server could not take the port and warned of that."
	}
	if !v.here.Verbs && v.wire == verbena.WireAuto && v.trip != nil && v.trip.info.Wire != verbena.WireIWARP {
		evidence += " So a dial waits up to 0.3 s for TCP and then stays on UDP, " +
			"which is slower on most links, and much slower where they are long or reorder packets. " +
			"The program then skips that wait for 10 s, and twice as long each further time, up to 5 minutes."
	}
	needed := v.needsIWARP() || v.named && v.here.onPath() == nil
	v.found.Add(failIf(needed && v.trip.failed()), code.Firewall, fmt.Sprintf("TCP %d to %s", port, v.name),
		evidence+" The iwarp wire and iWARP devices need this port, as do devices that have no IP address, 'verbena mesh' and 'verbena bench --tcp'.",
		v.far().letIn(firewall.TCP(port))...)
}

// addBlockedUnseen is for a port whose silence no server could explain.
func (v *verdicts) addBlockedUnseen(port uint16, severity finding.Severity) {
	v.found.Add(severity, code.Firewall, fmt.Sprintf("UDP %d to or from %s", port, v.name),
		"The server does not answer on this port. Which way it is blocked shows only once TCP gets through.", v.far().letIn(firewall.UDP(port))...)
}

// A block is the proof that one way is closed.
type block struct {
	evidence string
	bySender bool
}

func (v *verdicts) judgeUDP(f form) {
	port, needed := v.remote.Port(), !v.here.Verbs
	consequence := "Verbena's soft provider uses this port."
	if v.trip != nil && v.trip.info.Wire == verbena.WireIWARP {
		consequence = "The iwarp wire works without this port, but a dial waits up to 0.25 s for UDP before it tries TCP, " +
			"unless the program has dialed this server in the last 10 s. " +
			"The direct wire needs the port, and so does a dial to a program that listens without ListenTCP."
	}
	if f == roce {
		port, needed = rocePort, true
		consequence = "Cards and rxe need this port, both ways."
	}
	var blocked [directions]bool
	var evidence, fix []string
	sides := v.sides()
	for d := range directions {
		b := v.findBlock(f, d)
		if b == nil {
			continue
		}
		blocked[d], evidence = true, append(evidence, b.evidence)
		sender, receiver := sides[d], sides[1-d]
		switch {
		case b.bySender:
			fix = append(fix, sender.letOut(firewall.UDP(port))...)
		case f == direct && d == back:
			fix = append(fix, fmt.Sprintf("On this machine, and in any router on the way, let in UDP from source port %d, or all replies.", port))
		default:
			fix = append(fix, receiver.letIn(firewall.UDP(port))...)
		}
	}
	if evidence == nil {
		return
	}
	if f == roce && blocked[outward] && !blocked[back] && v.ways[roce][back] == nil {
		evidence = append(evidence, "The way back could not be tested.")
	}
	v.found.Add(failIf(needed && v.trip.unanswered()), code.Firewall, fmt.Sprintf("UDP %d %s", port, v.toward(blocked)),
		strings.Join(append(evidence, consequence), " "), fix...)
}

func (v *verdicts) findBlock(f form, d direction) *block {
	sides := v.sides()
	sender, receiver := sides[d].name, sides[1-d].name
	switch w := v.ways[f][d]; {
	case w == nil && f == roce:
		return v.inferBlock(d)
	case w == nil || !w.silent():
		return nil
	case w.Blocked:
		return &block{fmt.Sprintf("The firewall of %s does not let the probes out.", sender), true}
	}
	return &block{evidence: fmt.Sprintf("No probe from %s reached %s.", sender, receiver)}
}

// inferBlock is for a way into a device, which hears no probes. There the
// connection request is the probe.
func (v *verdicts) inferBlock(d direction) *block {
	which := toDevice
	if v.trips[toDevice] == nil && (v.here.Verbs && v.here.takesRoCE() || !v.wants(direct)) {
		which = asConfigured
	}
	there := v.there()
	listens := there.Hears[roce] || there.takesRoCE() && there.Verbs
	if v.review == nil || !v.wants(roce) || !listens || !v.trips[which].unanswered() || v.explained() && !v.has(code.Firewall) {
		return nil
	}
	switch arrived := v.review.Requests[which]; {
	case d == outward && !arrived:
		return &block{evidence: fmt.Sprintf("No RDMA connection request reached %s.", v.name)}
	case d == back && arrived:
		return &block{evidence: fmt.Sprintf("An RDMA connection request reached %s, and the reply never came.", v.name)}
	}
	return nil
}
