// Package doctor finds out why RDMA does not work on a machine, or works badly.
//
// A machine is read once, into plain data. The checks are functions of that data,
// so a saved machine gives the findings that the live one did.
package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
	"github.com/verbena-rdma/verbena/internal/app/doctor/probe"
	"github.com/verbena-rdma/verbena/internal/host"
)

// checks go from the card up to the program, so that causes come before effects.
var checks = []func(*exam){
	checkCards, checkIncidental, checkPorts, checkNodes, checkLibraries, checkLockedMemory,
	checkPartitions, checkGIDs, checkIPoIB, checkFirewall, checkSubnets, checkVLANs,
	checkPCIe, checkRates, checkPriorities, checkCounters, checkGPUDirect, checkNCCL, checkUCX,
	describeMachine, checkSocketBuffers,
}

// machine is the subject of what concerns no one part.
const machine = "this machine"

// An exam is the facts, and what has been found in them so far.
type exam struct {
	host.Survey
	probes      probe.Results
	environment ncclenv.Settings
	ports       []port
	// incidental are the adapters that were set aside, as nobody here means to use them.
	incidental []host.Adapter
	findings   finding.List
}

// A port knows its adapter.
type port struct {
	host.AdapterPort
	adapter *host.Adapter
	// usualGbps is its own rate, unless most ports like it are faster.
	usualGbps float64
}

func (p port) String() string { return fmt.Sprintf("%s:%d", p.adapter.Name, p.Number) }

func (p port) active() bool {
	return p.State == host.StateActive || p.State == host.StateActiveDefer
}

func (p port) onCard() bool { return p.adapter.Function != nil }

func (p port) virtual() bool { return p.onCard() && p.adapter.Function.Virtual }

// sameCard is true of a port and itself too.
func (p port) sameCard(other port) bool {
	return p.adapter == other.adapter || p.onCard() && other.onCard() &&
		p.adapter.Function.Address != "" && p.adapter.Function.Slot() == other.adapter.Function.Slot()
}

func newExam(survey host.Survey, environment ncclenv.Settings) *exam {
	e := &exam{Survey: survey, environment: environment}
	e.Adapters = slices.DeleteFunc(slices.Clone(e.Adapters), func(a host.Adapter) bool { return a.ManagesNVSwitch })
	if e.rdmaIsIncidental() {
		e.Adapters, e.incidental = nil, e.Adapters
	}
	for i, adapter := range e.Adapters {
		for _, p := range adapter.Ports {
			e.ports = append(e.ports, port{p, &e.Adapters[i], p.Gbps})
		}
	}
	e.compareRates()
	return e
}

// questions are what the checks will want from the probes.
func (e *exam) questions() probe.Questions {
	q := probe.Questions{KernelLog: len(e.silentCards()) > 0 || len(e.NVIDIA.GPUs) > 0}
	q.Interfaces = len(e.Adapters) > 0 || len(e.environment) > 0
	for _, adapter := range e.Adapters {
		if node := e.Verbs.Nodes[adapter.Name]; node.File == host.Present {
			q.Nodes = append(q.Nodes, node.Name)
		}
	}
	if e.Verbs.CM.File == host.Present {
		q.Nodes = append(q.Nodes, e.Verbs.CM.Name)
	}
	for _, p := range e.ports {
		if p.hasPriorities() {
			q.Priorities = append(q.Priorities, p.Interface)
		}
	}
	if !e.lacksModule("nf_tables") { // asking would load it
		q.Packets = e.filteredPackets()
	}
	return q
}

func (e *exam) diagnose() []finding.Finding {
	for _, check := range checks {
		check(e)
	}
	return finding.MergeAlike(finding.NewReport(e.findings).Findings)
}

// report adds a finding. Its evidence should not repeat the subject, so that those
// of eight like cards can be merged.
func (e *exam) report(severity finding.Severity, cause finding.Code, subject any, evidence string, fix ...string) *finding.Finding {
	return e.findings.Add(severity, cause, fmt.Sprint(subject), evidence, fix...)
}

// failUnless is for a fault that matters less if there is another way.
func failUnless(otherWay bool) finding.Severity {
	if otherWay {
		return finding.Warn
	}
	return finding.Fail
}

func (e *exam) anyPort(is func(port) bool) bool { return slices.ContainsFunc(e.ports, is) }

func (e *exam) lacksModule(name string) bool {
	module := e.Kernel.Modules[name]
	return module.Loaded == host.Absent && module.Installed != 0 && !module.BuiltIn
}

var plainWord = regexp.MustCompile(`^\w[\w.:/-]*$`)

// word is a name for a command that people paste into a shell, or a placeholder.
// It may have come from a stranger's archive.
func word(name, placeholder string) string { return cmp.Or(plainWord.FindString(name), placeholder) }

func (p port) iface() string { return word(p.Interface, "INTERFACE") }

// setup is the step that runs one of the recipes of 'verbena setup'.
func setup(arguments ...string) string {
	return "$ sudo verbena setup " + strings.Join(arguments, " ") + " --apply"
}

// flag names the port to a recipe.
func (p port) flag() string { return fmt.Sprintf("-d %s:%d", word(p.adapter.Name, "DEVICE"), p.Number) }

// ibArguments name the port to infiniband-diags.
func (p port) ibArguments() string {
	return fmt.Sprintf("-C %s -P %d", word(p.adapter.Name, "DEVICE"), p.Number)
}
