package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
	"github.com/verbena-rdma/verbena/internal/app/doctor/probe"
	"github.com/verbena-rdma/verbena/internal/host"
)

const printSettings = "This prints the right value:\n$ verbena doctor env"

func (e *exam) reportSetting(severity finding.Severity, cause finding.Code, name, evidence string, fix ...string) *finding.Finding {
	s := e.environment[name]
	return e.findings.AddAt(s.Place, severity, cause, name+"="+s.Value, evidence, fix...)
}

// faulted reports whether something is already known to be wrong with a variable.
func (e *exam) faulted(name string) bool {
	return slices.ContainsFunc(e.findings, func(f finding.Finding) bool { return f.Severity.IsFault() && strings.HasPrefix(f.Subject, name+"=") })
}

func (e *exam) portsWhere(is func(port) bool) []port {
	return slices.DeleteFunc(slices.Clone(e.ports), func(p port) bool { return !is(p) })
}

// forNCCL is true of the ports that NCCL's own transport considers.
func (p port) forNCCL() bool {
	return p.State == host.StateActive && (p.LinkLayer == host.LinkInfiniBand || p.LinkLayer == host.LinkEthernet)
}

func (p port) isEFA() bool { return p.adapter.Driver == "efa" }

func portList(ports []port) (names []string) {
	for _, p := range ports {
		names = append(names, p.String())
	}
	return names
}

func portNames(ports []port) string { return finding.Names(portList(ports)) }

// checkNCCL checks the variables of the doctor's own environment against the machine.
func checkNCCL(e *exam) {
	job := ncclenv.Job{Settings: e.environment, Span: ncclenv.ManyNodes, Plugin: e.anyPort(port.isEFA)}
	if !e.anyPort(port.forNCCL) {
		job.Span = ncclenv.MaybeManyNodes // as on a login node, whose environment its jobs inherit
	}
	for _, f := range ncclenv.Check(job) {
		// The machine's own devices say better than a list's numbers what a prefix takes.
		if f.Code != code.HCAPrefix && (f.Code != code.IBDisabled || len(e.ports) > 0) {
			e.findings = append(e.findings, f)
		}
	}
	e.checkSocketInterface()
	if !job.Plugin && !job.UsesPlugin() && e.Err == nil && e.environment[ncclenv.Disable].Number() == 0 {
		chosen := e.checkHCA()
		e.checkForcedGID(ncclenv.GIDIndex, chosen)
		e.checkForcedPKey(chosen)
	}
}

// checkHCA returns the ports that NCCL would use.
func (e *exam) checkHCA() []port {
	value := e.environment[ncclenv.HCA].Value
	filter := ncclenv.DeviceFilter(value)
	usable := e.portsWhere(port.forNCCL)
	chosen := e.portsWhere(func(p port) bool { return p.forNCCL() && filter.Takes(p.adapter.Name, p.Number) })
	if value == "" || e.faulted(ncclenv.HCA) {
		return chosen
	}
	var idle, strays []string
	for _, entry := range filter.Entries {
		if !slices.ContainsFunc(usable, func(p port) bool { return filter.Matches(entry, p.adapter.Name, p.Number) }) {
			idle = append(idle, entry.Text)
		}
	}
	for _, p := range usable {
		if filter.ByAccident(p.adapter.Name, p.Number) {
			strays = append(strays, p.adapter.Name)
		}
	}
	const fallsBack = "NCCL falls back to TCP without an error."
	switch {
	case len(usable) == 0:
		f := e.reportSetting(finding.Warn, code.HCANoMatch, ncclenv.HCA, "This machine has no active RDMA port, so here "+fallsBack,
			"Run the doctor where the job runs.")
		for _, cause := range []finding.Code{code.NoDevice, code.LinkDown, code.WrongMode, code.NoSM, code.NotActivated, code.NoGUID, code.NoDeviceAccess} {
			f.EchoOf = append(f.EchoOf, finding.Cause{Code: cause})
		}
	case len(chosen) == 0:
		e.reportSetting(finding.Fail, code.HCANoMatch, ncclenv.HCA,
			fmt.Sprintf("It leaves none of the active ports, which are %s. %s", portNames(usable), fallsBack), printSettings)
	case len(strays) > 0:
		e.reportSetting(finding.Warn, code.HCAPrefix, ncclenv.HCA, ncclenv.PrefixEvidence(filter, strays), ncclenv.PrefixFix(filter))
	case len(idle) > 0 && !filter.Exclude:
		e.reportSetting(finding.Warn, code.HCANoMatch, ncclenv.HCA,
			fmt.Sprintf("No active port matches %s, so NCCL uses only %s.", finding.Names(idle), portNames(chosen)), printSettings)
	case slices.ContainsFunc(chosen, func(p port) bool { return p.LinkLayer != chosen[0].LinkLayer }):
		e.reportSetting(finding.Warn, code.MixedTransport, ncclenv.HCA,
			fmt.Sprintf("It takes both InfiniBand and RoCE ports: %s. A job fails if NCCL pairs one with the other.", portNames(chosen)), printSettings)
	default:
		e.reportSetting(finding.Info, code.Transport, ncclenv.HCA, "NCCL would use "+portNames(chosen)+".")
	}
	return chosen
}

// checkForcedGID knows that an index applies to every port, and that nothing checks it.
func (e *exam) checkForcedGID(name string, ports []port) {
	setting := e.environment[name]
	index := int(setting.Number())
	if setting.Value == "" || index < 0 || name == ucxGIDIndex && setting.Value == "auto" {
		return
	}
	for _, p := range ports {
		best, addressed := p.bestGID()
		if !p.isRoCE() || !p.GIDsRead || !addressed {
			continue
		}
		fix := fmt.Sprintf("Unset it, or set it to %d. UCX, and NCCL from 2.21, find the index by themselves.", best.Index)
		i := slices.IndexFunc(p.GIDs, func(gid host.GID) bool { return gid.Index == index })
		switch {
		case i < 0:
			e.reportSetting(finding.Fail, code.GIDIndex, name, fmt.Sprintf("That slot of %v's table has no GID here, so every connection on it fails.", p), fix)
		case !p.GIDs[i].Addr.Is4In6() && p.GIDs[i].Addr.IsLinkLocalUnicast():
			e.reportSetting(finding.Warn, code.GIDIndex, name, fmt.Sprintf("On %v that is a link-local GID, which crosses no router.", p), fix)
		case p.GIDs[i].RoCEVersion == 1 && best.RoCEVersion == 2:
			e.reportSetting(finding.Warn, code.GIDIndex, name, fmt.Sprintf("On %v that is a RoCE v1 GID, which crosses no router.", p), fix)
		default:
			continue
		}
		return
	}
}

func (e *exam) checkForcedPKey(ports []port) {
	index := int(e.environment[ncclenv.PKey].Number())
	for _, p := range ports {
		if _, found := p.PKeys[index]; index != 0 && !found && len(p.PKeys) > 0 && !e.faulted(ncclenv.PKey) {
			e.reportSetting(finding.Fail, code.PKey, ncclenv.PKey, fmt.Sprintf("That slot of %v's table of partitions is empty.", p), printSettings)
		}
	}
}

// meetingInterface returns the one on which NCCL's ranks would meet (ncclFindInterfaces).
func (e *exam) meetingInterface() (probe.Interface, bool) {
	filters := []string{"ib", "^docker,lo,virbr", "docker", "lo", "virbr"}
	if _, heeded := e.environment.InterfaceFilter(); heeded {
		filters = []string{e.environment[ncclenv.Ifname].Value}
	}
	for _, value := range filters {
		filter := ncclenv.InterfaceFilter(value)
		for _, iface := range e.probes.Interfaces {
			if filter.Takes(iface.Name, ncclenv.AnyPort) {
				return iface, true
			}
		}
	}
	return probe.Interface{}, false
}

func (e *exam) checkSocketInterface() {
	_, set := e.environment.InterfaceFilter()
	iface, found := e.meetingInterface()
	unreachable := fmt.Sprintf("NCCL's ranks would meet on %s, whose address %v is link-local. Other nodes are unlikely to reach it.", iface.Name, iface.Addr)
	switch linkLocal := iface.Addr.Is4() && iface.Addr.IsLinkLocalUnicast(); {
	case e.faulted(ncclenv.Ifname):
	case set && e.probes.Interfaces == nil:
		e.reportSetting(finding.Unknown, code.SocketIfname, ncclenv.Ifname, "The interfaces could not be listed.")
	case set && !found:
		var names []string
		for _, iface := range e.probes.Interfaces {
			names = append(names, iface.Name)
		}
		e.reportSetting(failUnless(len(e.Adapters) == 0), code.SocketIfname, ncclenv.Ifname,
			"It matches none of the interfaces that have an address, which are "+finding.Names(names)+". NCCL will not start here.", printSettings)
	case set && linkLocal:
		e.reportSetting(finding.Warn, code.SocketIfname, ncclenv.Ifname, unreachable, printSettings)
	case linkLocal && len(e.NVIDIA.GPUs) > 0:
		e.report(finding.Warn, code.SocketIfname, iface.Name, unreachable, "Set "+ncclenv.Ifname+". "+printSettings)
	}
}
