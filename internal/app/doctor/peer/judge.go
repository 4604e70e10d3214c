package peer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

// verdicts are the conclusions so far from an observation. A fault is a Fail if it
// explains why the round trip failed, and otherwise a Warn.
type verdicts struct {
	*observation
	trip  *trip // as configured; nil if it was not tried
	found finding.List
}

func judge(o *observation) []finding.Finding {
	v := &verdicts{observation: o, trip: o.trips[asConfigured]}
	switch {
	case o.welcome == nil:
		v.judgeContact()
	case o.wire == verbena.WireIWARP:
		v.judgeTCP()
		if v.notServed(v.trip) {
			v.addIWARPNotServed()
		}
		v.judgeSizes()
		v.judgeGaps()
	default:
		v.judgePorts()
		v.judgeAddresses()
		v.judgeTCP()
		v.judgeUDP(direct)
		v.judgeUDP(roce)
		v.judgeSizes()
		v.judgeLoss()
		v.judgeMarks()
		v.judgeFabric()
		v.judgeGaps()
	}
	v.judgeTrips()
	return v.found
}

func failIf(explains bool) finding.Severity {
	if explains {
		return finding.Fail
	}
	return finding.Warn
}

func (v *verdicts) has(codes ...finding.Code) bool {
	return slices.ContainsFunc(v.found, func(f finding.Finding) bool { return slices.Contains(codes, f.Code) })
}

func (v *verdicts) explained() bool {
	return slices.ContainsFunc(v.found, func(f finding.Finding) bool { return f.Severity == finding.Fail })
}

const thisMachine = "this machine"

// A side is an end and what to call it.
type side struct {
	end
	name string
}

func (v *verdicts) near() side     { return side{v.here, thisMachine} }
func (v *verdicts) far() side      { return side{v.there(), v.name} }
func (v *verdicts) sides() [2]side { return [2]side{v.near(), v.far()} }

// toward words a set of directions, as in "to and from pc2".
func (v *verdicts) toward(set [directions]bool) string {
	switch {
	case set[outward] && set[back]:
		return "to and from " + v.name
	case set[back]:
		return "from " + v.name
	}
	return "to " + v.name
}

// passingWays yields each way on which some probe arrived.
func (v *verdicts) passingWays(yield func(direction, *way) bool) {
	for _, ways := range v.ways {
		for d, w := range ways {
			if w != nil && !w.silent() && !yield(direction(d), w) {
				return
			}
		}
	}
}

var harmlessName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)

// word returns a name for use in a fix. A server's text must not become a command.
func word(name, placeholder string) string {
	return cmp.Or(harmlessName.FindString(name), placeholder)
}

// judgeGaps owns up to what could not be tested.
func (v *verdicts) judgeGaps() {
	there := v.there()
	switch subject := fmt.Sprintf("UDP %d", rocePort); {
	case v.sessionErr != nil:
		v.found.Add(finding.Unknown, code.NotTested, v.name, fmt.Sprintf("The session with the server broke off before the tests were done: %v.", v.sessionErr),
			"Check that 'verbena serve' still runs there, and try again; on a slow path, with a longer --timeout.")
	case !v.wants(roce) || v.has(code.RoCENotServed) || v.named && v.here.onPath() == nil:
	case !there.Hears[roce] && (!there.takesRoCE() || !there.Verbs):
		v.found.Add(finding.Unknown, code.NotTested, subject, "The server does not listen on this port, which cards and rxe need.",
			"Start 'verbena serve' there without --wire and --provider, and read its warnings.")
	case v.rocePortBy != "":
		v.found.Add(finding.Unknown, code.NotTested, subject, fmt.Sprintf("It could not be opened here, where it seems to be held by %s.", v.rocePortBy),
			"Stop that for the time of the test.")
	}
}

func (v *verdicts) judgeTrips() {
	if v.trip.failed() && !v.explained() {
		if rejected, ok := errors.AsType[*verbena.RejectedError](v.trip.err); ok {
			v.addRefusal(rejected.Reason)
		}
	}
	if !v.trip.failed() {
		v.judgeOtherWires()
	}
	switch t := v.trip; {
	case t == nil:
	case !t.failed():
		v.found.Add(finding.Info, code.Works, v.name, v.describeSuccess())
	case !v.explained():
		v.found.Add(finding.Fail, code.Failed, v.name, fmt.Sprintf("No fault of the path explains this: %v.", t.err),
			"Look at each machine by itself:", "$ verbena doctor", v.suggestDirect())
	}
	if t := v.trips[toDevice]; t.failed() && !v.has(code.Firewall, code.MTUMismatch, code.PathMTU, code.Failed) {
		v.found.Add(finding.Warn, code.Failed, v.name, fmt.Sprintf("RDMA with its device %v failed: %v.", v.there().onPath(), t.err),
			"Look at that machine by itself:", "$ verbena doctor")
	}
}

func (v *verdicts) describeSuccess() string {
	t := v.trip
	text := fmt.Sprintf("RDMA works with %v: provider %s, device %s, %s. A ping of %d bytes took %v",
		v.remote, t.info.Provider, t.info.Device, report.DescribeWire(t.info), smallPing, t.small.Round(time.Microsecond))
	if t.large > 0 {
		text += fmt.Sprintf(", and one of %d bytes %v", largePing, t.large.Round(time.Microsecond))
	}
	text += "." + v.describeWires()
	if other := v.trips[toDevice]; other != nil && !other.failed() {
		text += fmt.Sprintf(" Its device %v works too, at MTU %d.", v.there().onPath(), other.info.MTU)
	}
	sent, lost := 0, 0
	for _, w := range v.passingWays {
		sent, lost = sent+w.sent, lost+w.lost
	}
	if sent > 0 {
		text += fmt.Sprintf(" Of %d counted probes, %d arrived.", sent, sent-lost)
	}
	var indices []string
	for _, s := range v.sides() {
		if s.takesRoCE() {
			indices = append(indices, fmt.Sprintf("%d on %s", *s.onPath().V2, s.name))
		}
	}
	if indices != nil {
		text += fmt.Sprintf(" Programs that ask for a GID index need %s.", strings.Join(indices, " and "))
	}
	return text
}
