package nccllog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

func (v *verdict) failed() bool {
	return slices.ContainsFunc(v.found, func(f finding.Finding) bool { return f.Severity == finding.Fail })
}

func (v *verdict) has(cause finding.Code) bool {
	return slices.ContainsFunc(v.found, func(f finding.Finding) bool { return f.Code == cause && f.Severity.IsFault() })
}

// judgeBootstrap comes first: ranks that cannot meet never use their transport.
func (v *verdict) judgeBootstrap() {
	if i := slices.IndexFunc(v.problems, func(p *problem) bool { return p.trouble == noInterface }); i >= 0 {
		v.reportProblem(v.problems[i], finding.Fail)
		return
	}
	cannotConnect := slices.ContainsFunc(v.problems, func(p *problem) bool { return p.trouble == refused || p.trouble == unreachablePeer })
	var lonely []*host
	for _, h := range v.hosts {
		stuck := v.namedHosts > 1 && !h.has(started)
		if h.clues[lonelyAddress].seen() && (stuck || cannotConnect && h.span() != oneNode) {
			lonely = append(lonely, h)
		}
	}
	if len(lonely) == 0 {
		return
	}
	address := lonely[0].clues[lonelyAddress]
	severity, outcome := finding.Warn, "The log ends before they meet."
	if cannotConnect {
		severity, outcome = finding.Fail, "Connections then failed."
	}
	v.report(address.position, severity, code.SocketIfname, lonely,
		fmt.Sprintf("NCCL chose %s for the ranks to meet on, which other nodes cannot reach. %s", address.text, outcome), nameIface)
}

// judgeErrors reports the errors nearest the root, and leaves out what follows from them.
func (v *verdict) judgeErrors() {
	for _, p := range v.problems {
		p.trouble = v.narrow(p)
	}
	slices.SortStableFunc(v.problems, func(a, b *problem) int { return cmp.Compare(a.role, b.role) })
	// A job can outlive a closed socket or a warning, but none of NCCL's other troubles.
	fatal := v.died || slices.ContainsFunc(v.problems, func(p *problem) bool { return p.role != unsure && p.trouble != peerClosed && p.role < exit })
	// TCP alone only slows a job, so it explains no death.
	stopped := v.has(code.MixedTransport) || v.has(code.SocketIfname) || slices.ContainsFunc(v.hosts, func(h *host) bool { return h.clues[noNetwork].seen() })
	explained := false
	for _, p := range v.problems {
		switch {
		case v.has(p.code) && p.code != code.NCCLError && p.role < echo:
			explained = explained || p.role <= symptom
		case p.role == cause, p.role == symptom && !explained:
			v.reportProblem(p, finding.Fail)
			explained = true
		case p.trouble == portError && fatal:
			v.reportProblem(p, finding.Fail)
			v.found = slices.Insert(v.found[:len(v.found)-1], 0, v.found[len(v.found)-1])
			stopped = true
		case p.role == unsure && p.trouble != portError && !explained && (p.unwound || p.quoted && !p.outlived):
			v.reportProblem(p, finding.Fail)
			explained = true
		case p.role == unsure, p.trouble == peerClosed && !fatal && !p.unwound && !explained && !stopped:
			v.reportProblem(p, finding.Warn)
		case explained, stopped, p.trouble == peerClosed && !v.died && !p.unwound: // the trouble that ended the job is reported
		case p.trouble == exception:
			v.reportProblem(p, finding.Warn)
		default:
			v.reportProblem(p, finding.Fail)
			stopped = true
		}
	}
	if low := v.lowMemlock; low.seen() && !v.has(code.Memlock) && v.span != oneNode {
		v.report(low.position, finding.Warn, code.Memlock, nil, fmt.Sprintf("libibverbs said: %q RDMA needs far more locked memory.", low.text), raiseLock)
	}
}

func (v *verdict) reportProblem(p *problem, severity finding.Severity) {
	evidence := fmt.Sprintf("The log says: %q. %s%s", p.text, p.means, v.suspects(p))
	if p.count > 1 {
		evidence += fmt.Sprintf(" It is the first of %d such lines.", p.count)
	}
	v.report(p.position, severity, p.code, []*host{p.host}, evidence, p.fix)
}

// narrow uses the rest of the log where a line fits several causes.
func (v *verdict) narrow(p *problem) *trouble {
	switch h := p.host; {
	case p.trouble == otherError && p.outlived && !p.unwound && !v.died:
		return otherWarning
	case p.trouble == badGID && p.isVague() && v.mixesLinks():
		return mixedLinks
	case p.trouble == unresolvedPeer && p.isVague() && v.usesFirstGID(h):
		return badGID
	case p.trouble == badGID && v.usesLink(h, "IB") && !v.usesLink(h, "RoCE") && !h.clues[forcedGID].seen():
		return refusedAddress
	}
	return p.trouble
}

// isVague is true of a failure to connect before NCCL 2.24, which names neither port nor GID.
func (p *problem) isVague() bool {
	return strings.Contains(p.text, "ibv_modify_qp") && !strings.Contains(p.text, "local GID")
}

// usesLink goes by the connections. If those are not shown, or only from one end, any listed device may be used.
func (v *verdict) usesLink(h *host, link string) bool {
	for i, d := range h.devices {
		if d.link == link && (h.used>>i&1 == 1 || h.used == 0 || v.namedHosts < 2 || h.used>>len(h.devices) != 0) {
			return true
		}
	}
	return false
}

func (v *verdict) mixesLinks() bool {
	return slices.ContainsFunc(v.hosts, func(h *host) bool { return v.usesLink(h, "IB") }) &&
		slices.ContainsFunc(v.hosts, func(h *host) bool { return v.usesLink(h, "RoCE") })
}

// usesFirstGID knows that 0 was the default index before NCCL 2.21.
func (v *verdict) usesFirstGID(h *host) bool {
	var major, minor int
	_, err := fmt.Sscanf(v.version, "%d.%d", &major, &minor)
	return h.clues[forcedGID].text == "0" || err == nil && major == 2 && minor < 21 && !h.clues[forcedGID].seen() && v.usesLink(h, "RoCE")
}

// suspects adds what else could have made a connection fail.
func (v *verdict) suspects(p *problem) (text string) {
	if p.code != code.GIDIndex && p.code != code.RetryExceeded && p.code != code.WrongNetwork && !p.isVague() {
		return ""
	}
	if h := p.host; h.clues[forcedGID].seen() {
		text = fmt.Sprintf(" NCCL_IB_GID_INDEX forces index %s on every device; the right one differs between hosts and pods.", h.clues[forcedGID].text)
	} else if v.usesFirstGID(h) && p.trouble != mixedLinks {
		text = fmt.Sprintf(" NCCL %s uses GID index 0 unless NCCL_IB_GID_INDEX is set, and on RoCE that crosses no router: try that first.", v.version)
	}
	if p.trouble != mixedLinks && v.mixesLinks() {
		text += " The job has both InfiniBand and RoCE ports, which cannot reach each other: list one kind in NCCL_IB_HCA."
	}
	if p.isVague() && p.trouble != refusedAddress {
		text += " This NCCL does not name the ports, and prints the same for a wrong GID, for rails with no route between them (NCCL_CROSS_NIC=0), and for InfiniBand facing RoCE."
	}
	return text
}
