package nccllog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

const (
	oneNode   = ncclenv.OneNode
	manyNodes = ncclenv.ManyNodes
	maybeMany = ncclenv.MaybeManyNodes
)

// A verdict is the findings on a log, as they are being made.
type verdict struct {
	*Log
	namedHosts int
	span       ncclenv.Span // the widest of any group
	groups     []*group
	found      finding.List
}

// A group is the processes that communicate in one way.
type group struct {
	way
	at        position
	hosts     []*host
	processes []*process
}

type way struct {
	network *network
	kind    kind
	span    ncclenv.Span
	gdr     gdr
}

type gdr int

const (
	gdrNotShown gdr = iota
	gdrOn
	gdrPartly
	gdrOnlySending
	gdrNone
	gdrBarred // though no connection is shown
)

// Findings judges all the files that were read as one job, causes first.
func (l *Log) Findings() []finding.Finding {
	if !l.first.seen() {
		return nil
	}
	v := &verdict{Log: l, namedHosts: len(l.hosts)}
	if l.hostNamed[""] != nil {
		v.namedHosts--
	}
	v.gather()
	v.judgeBootstrap()
	v.judgeFallback()
	v.judgeErrors()
	v.judgeUndecided()
	v.judgeDevices()
	v.judgeGPUDirect()
	v.describe()
	return v.found
}

func (v *verdict) report(at position, severity finding.Severity, cause finding.Code, hosts []*host, evidence string, fix ...string) {
	v.found.AddAt(v.place(at), severity, cause, hostNames(hosts), evidence, fix...)
}

func hostNames(hosts []*host) string {
	var names []string
	for _, h := range hosts {
		if h.name != "" {
			names = append(names, h.name)
		}
	}
	slices.Sort(names)
	return cmp.Or(finding.Names(slices.Compact(names)), "the job")
}

// span is what a host's own lines say of its job.
func (h *host) span() ncclenv.Span {
	const mostGPUs = 16
	ranks, size, nodes := 0, 0, 0
	for _, p := range h.processes {
		ranks += len(p.ranks)
		size, nodes = max(size, int(p.size)), max(nodes, int(p.nodes))
	}
	switch {
	case nodes == 1 || h.has(nvlinkFabric) && h.used == 0:
		return oneNode
	case nodes > 1 || h.used != 0:
		return manyNodes
	case size > 0 && size <= ranks:
		return oneNode
	case size > mostGPUs:
		return manyNodes
	}
	return maybeMany
}

func (v *verdict) gather() {
	anyDirect := slices.ContainsFunc(v.hosts, func(h *host) bool { return h.has(direct) })
	groups := make(map[way]*group)
	v.span = oneNode
	for _, h := range v.hosts {
		span, connects := h.span(), h.used != 0
		if v.namedHosts > 1 && (span == maybeMany || connects) {
			span = manyNodes
		}
		if v.span != manyNodes && span != oneNode {
			v.span = span
		}
		for _, p := range h.processes {
			if p.network == nil {
				continue
			}
			w := way{p.network, h.kind(p), span, h.gdr(p, anyDirect)}
			if w.gdr == gdrNotShown && w.kind == rdma && !connects && h.barsGDR().seen() {
				w.gdr = gdrBarred
			}
			if p.nodes == 1 && p.proof != connected {
				w.span = oneNode // a helper, with a communicator of its own
			}
			g := groups[w]
			if g == nil {
				g = &group{way: w, at: p.networkAt}
				groups[w], v.groups = g, append(v.groups, g)
			}
			if g.processes = append(g.processes, p); len(g.hosts) == 0 || g.hosts[len(g.hosts)-1] != h {
				g.hosts = append(g.hosts, h)
			}
		}
	}
}

// gdr goes by receiving, as GPUs before Ampere may send through host memory by design.
func (h *host) gdr(p *process, anyDirect bool) gdr {
	switch {
	case h.kind(p) == tcp:
		return gdrNotShown
	case p.has(direct) && p.has(plainReceive) && !p.has(directReceive):
		return gdrOnlySending
	case p.has(direct) && !p.plainAt.seen():
		return gdrOn
	case p.has(direct), p.plainAt.seen() && anyDirect && !p.has(plainReceive) && p.proof == connected:
		return gdrPartly
	case p.has(plainReceive), p.plainAt.seen() && !anyDirect:
		return gdrNone
	}
	return gdrNotShown
}

// barsGDR returns the line that rules out GPUDirect RDMA before any connection is made.
func (h *host) barsGDR() position {
	if h.clues[gdrOff].seen() || h.clues[cardWithGDR].seen() {
		return h.clues[gdrOff].position
	}
	return h.clues[cardWithoutGDR].position
}

// ranks writes "ranks 0-7, 9".
func (g *group) ranks() string {
	var numbers []int32
	unnumbered := 0
	for _, p := range g.processes {
		for _, r := range p.ranks {
			numbers = append(numbers, r.rank)
		}
		if len(p.ranks) == 0 {
			unnumbered++
		}
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	var runs, parts []string
	for i := 0; i < len(numbers); i++ {
		run, first := fmt.Sprint(numbers[i]), i
		for i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			i++
		}
		if i > first {
			run += fmt.Sprint("-", numbers[i])
		}
		runs = append(runs, run)
	}
	if len(numbers) == 1 {
		parts = append(parts, "rank "+runs[0])
	} else if len(numbers) > 1 {
		parts = append(parts, "ranks "+finding.Names(runs))
	}
	if unnumbered > 0 {
		parts = append(parts, finding.Count(unnumbered, "unnumbered rank"))
	}
	return strings.Join(parts, " and ")
}

const logMore = "Run the job again with NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,ENV,NET, past its first collective, and give the logs of all ranks."

// describe says what each rank used, and what the log leaves open.
func (v *verdict) describe() {
	if len(v.groups) == 0 && v.span == oneNode && len(v.hosts) > 0 {
		v.report(position{}, finding.Info, code.Transport, v.hosts, "The job ran on one node, and needs no network.")
		return
	}
	if len(v.groups) == 0 && (!v.failed() || v.has(code.PeerLost)) {
		v.report(position{}, finding.Warn, code.LogTooQuiet, v.hosts, "Cannot tell which transport was used: the log has none of the lines that say.", logMore)
	}
	for _, g := range v.groups {
		severity, fix := finding.Info, ""
		if g.kind == unknownKind && g.span != oneNode {
			severity, fix = finding.Warn, "See the plugin's manual. If it is the one that you want, add --ignore transport."
		}
		v.found.AddAt(v.place(g.at), severity, code.Transport, g.ranks()+" on "+hostNames(g.hosts), v.describeWay(g), fix)
	}
	connects := slices.ContainsFunc(v.groups, func(g *group) bool { return g.gdr != gdrNotShown && g.gdr != gdrBarred })
	if i := slices.IndexFunc(v.groups, func(g *group) bool { return g.kind == rdma && g.span != oneNode }); i >= 0 && !connects && !v.failed() {
		v.report(v.groups[i].at, finding.Warn, code.LogTooQuiet, v.groups[i].hosts,
			"RDMA was chosen, but the log shows no connection over it. So it cannot tell whether that worked, or whether GPUDirect RDMA was on.", logMore)
	}
}

func (v *verdict) describeWay(g *group) string {
	h := g.hosts[0]
	text := "Network " + g.network.name
	if v.version != "" {
		text = "NCCL " + v.version + ", network " + g.network.name
	}
	if name := h.clues[provider].text; name != "" && g.network.kind == libfabric {
		text += " with provider " + name
	}
	switch g.kind {
	case tcp:
		text += ": TCP"
	case unknownKind, libfabric:
		text += ": a plugin, of which the log does not say whether it uses RDMA"
	case rdma:
		text += ": RDMA"
		var names []string
		for _, d := range h.devices {
			names = append(names, fmt.Sprintf("%s:%d/%s", d.name, d.port, d.link))
		}
		if len(names) > 0 && len(g.hosts) > 1 {
			text += fmt.Sprintf(" (%s has %s)", hostNames(g.hosts[:1]), finding.Names(names))
		} else if len(names) > 0 {
			text += " on " + finding.Names(names)
		}
	}
	if g.span == oneNode {
		return text + ". These ranks share one node or NVLink domain, and need no network."
	}
	return text + [...]string{
		gdrNotShown: ".", gdrOn: ", with GPUDirect RDMA.", gdrNone: ", without GPUDirect RDMA.",
		gdrBarred: ", without GPUDirect RDMA.", gdrOnlySending: ", with GPUDirect RDMA only for sending.",
		gdrPartly: ". Some connections lack GPUDirect RDMA, as is usual for sending on GPUs before Ampere.",
	}[g.gdr]
}
