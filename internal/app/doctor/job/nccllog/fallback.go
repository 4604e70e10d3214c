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

// A reason is why a host has no RDMA.
type reason struct {
	code      finding.Code
	says, fix string
}

const (
	giveDevices = "Give the container the devices: an RDMA resource in Kubernetes, --device /dev/infiniband for Docker, " +
		"or --container-mounts /dev/infiniband:/dev/infiniband for srun."
	failLoudly = "With NCCL's own transport, NCCL_NET=IB makes the job stop rather than fall back."
)

// whyNoRDMA returns the most specific cause that the log shows. Filters are the
// values of NCCL_IB_HCA with which other hosts found devices.
func (v *verdict) whyNoRDMA(h *host, filters map[string]bool) (reason, position) {
	const matchProviders = "Install providers that match libibverbs and the host's driver: the package ibverbs-providers, or the card vendor's."
	c := &h.clues
	switch wrong, unloaded := v.wrongProvider, v.unloadedProvider; {
	case providerKinds[c[provider].text] == tcp:
		return reason{
			code.SocketFallback, "The libfabric plugin selected its provider " + c[provider].text + ".",
			"Give the job its EFA devices (vpc.amazonaws.com/efa in Kubernetes), and set FI_PROVIDER=efa. On a node, check:\n$ fi_info -p efa",
		}, c[provider].position
	case c[tcpPlugin].seen():
		return reason{code.SocketFallback, "NCCL took the plugin " + c[tcpPlugin].text + ", which runs on TCP.", "If the nodes have RDMA cards, set NCCL_NET=IB."}, c[tcpPlugin].position
	case c[disabled].seen():
		return reason{
			code.IBDisabled, c[disabled].text + " turns off RoCE as well as InfiniBand.",
			"Remove it. If the job does not set it, look in the image, /etc/nccl.conf and ~/.nccl.conf.",
		}, c[disabled].position
	case c[noLibrary].seen():
		return reason{
			code.NoVerbsLibrary, "NCCL could not load libibverbs.",
			"Install it where the job runs, which for a container is its image:\n$ apt-get install libibverbs1 ibverbs-providers",
		}, c[noLibrary].position
	case c[cannotOpen].seen():
		return reason{code.NoDeviceAccess, "The RDMA devices are listed, but could not be opened.", giveDevices}, c[cannotOpen].position
	case wrong.seen():
		return reason{code.ProviderMismatch, fmt.Sprintf("libibverbs could not drive the devices: %q.", wrong.text), matchProviders}, wrong.position
	case unloaded.seen():
		return reason{code.ProviderMismatch, fmt.Sprintf("libibverbs could not load a provider: %q.", unloaded.text), matchProviders}, unloaded.position
	case c[deviceFilter].seen() && !h.devicesAt.seen() && !filters[c[deviceFilter].text]:
		return reason{
			code.HCANoMatch, fmt.Sprintf("No active port matches NCCL_IB_HCA=%s. The names are wrong, or the job was given no devices.", c[deviceFilter].text),
			"In the job's container or allocation, this prints the right value, or what is missing:\n$ verbena doctor env",
		}, c[deviceFilter].position
	case c[pluginFailed].seen():
		return reason{
			code.SocketFallback, fmt.Sprintf("The libfabric plugin did not start: %q.", c[pluginFailed].text),
			"On AWS, give the job its EFA devices (vpc.amazonaws.com/efa in Kubernetes).\n" + askDoctor,
		}, c[pluginFailed].position
	case c[noDevice].seen():
		return reason{
			code.SocketFallback, "NCCL found no active RDMA port. The ports are down, the job was not given the devices, or the fabric needs a plugin, as EFA does.",
			askDoctor + "\n" + failLoudly,
		}, c[noDevice].position
	}
	return reason{code.SocketFallback, "The log does not say why NCCL passed over RDMA.", askDoctor + "\n" + failLoudly}, position{}
}

// judgeFallback finds the hosts that need RDMA and are without it.
func (v *verdict) judgeFallback() {
	var onTCP, onRDMA []*host
	var firstTCP *group
	filters := make(map[string]bool)
	for _, g := range v.groups {
		switch {
		case g.span == oneNode:
		case g.kind == tcp:
			onTCP = append(onTCP, g.hosts...)
			if firstTCP == nil || g.span == manyNodes && firstTCP.span != manyNodes {
				firstTCP = g
			}
		case g.kind == rdma:
			onRDMA = append(onRDMA, g.hosts...)
			for _, h := range g.hosts {
				filters[h.clues[deviceFilter].text] = true
			}
		}
	}
	v.judgeRefusals(filters)
	if firstTCP == nil {
		return
	}
	severity, outcome := finding.Fail, " Traffic between nodes went over TCP, which is often several times slower."
	if len(onRDMA) > 0 {
		outcome = " NCCL chose TCP there."
	} else if firstTCP.span == maybeMany {
		severity, outcome = finding.Warn, " NCCL chose TCP. The log does not show whether the job spans nodes; if so, it is slow."
	}
	for _, blamed := range v.blame(onTCP, filters) {
		if len(onRDMA) == 0 || blamed.code != code.SocketFallback {
			v.report(cmp.Or(blamed.at, firstTCP.at), severity, blamed.code, blamed.hosts, blamed.says+outcome, blamed.fix, ncclenv.IfIntended(blamed.code))
		}
	}
	if len(onRDMA) > 0 {
		why, _ := v.whyNoRDMA(onTCP[0], filters)
		if v.has(why.code) {
			why.says = ""
		}
		v.report(firstTCP.at, finding.Fail, code.MixedTransport, onTCP,
			strings.TrimSpace(fmt.Sprintf("Ranks here chose TCP, while those on %s chose RDMA. Each rank chooses alone, and a job whose ranks differ hangs or fails. %s",
				hostNames(onRDMA), why.says)),
			"Repair these hosts, or leave them out of the job.", askDoctor)
	}
}

// judgeRefusals finds the hosts on which NCCL stopped, as it was not allowed to fall back.
func (v *verdict) judgeRefusals(filters map[string]bool) {
	refusing := slices.DeleteFunc(slices.Clone(v.hosts), func(h *host) bool { return !h.clues[noNetwork].seen() })
	for _, blamed := range v.blame(refusing, filters) {
		refusal := blamed.hosts[0].clues[noNetwork]
		if blamed.code == code.SocketFallback {
			blamed.code, blamed.fix, blamed.at = code.NoDeviceAccess, "Check the name in NCCL_NET.\n"+askDoctor, refusal.position
		}
		v.report(blamed.at, finding.Fail, blamed.code, blamed.hosts, fmt.Sprintf("%s NCCL then stopped: %q", blamed.says, refusal.text), blamed.fix)
	}
}

// judgeUndecided finds the hosts that met an obstacle to RDMA, in a log that never names their transport.
func (v *verdict) judgeUndecided() {
	if len(v.groups) > 0 || v.span == oneNode || v.failed() {
		return
	}
	hindered := slices.DeleteFunc(slices.Clone(v.hosts), func(h *host) bool {
		return !h.clues[noLibrary].seen() && !h.clues[noDevice].seen() && !h.clues[cannotOpen].seen() && !h.clues[pluginFailed].seen()
	})
	for _, blamed := range v.blame(hindered, nil) {
		severity, outcome := finding.Warn, " With no other way to RDMA, NCCL then uses TCP between nodes, but the log does not show its choice."
		if blamed.code == code.NoDeviceAccess && !blamed.hosts[0].clues[noDevice].seen() {
			severity, blamed.says, outcome = finding.Unknown, "An RDMA device could not be opened.", " That is harmless if the job was given others."
		}
		v.report(blamed.at, severity, blamed.code, blamed.hosts, blamed.says+outcome, blamed.fix)
	}
}

type blame struct {
	reason
	at    position
	hosts []*host
}

// blame sorts hosts by their causes, the vaguest last.
func (v *verdict) blame(hosts []*host, filters map[string]bool) (blames []blame) {
	for _, h := range hosts {
		why, at := v.whyNoRDMA(h, filters)
		if i := slices.IndexFunc(blames, func(b blame) bool { return b.code == why.code }); i >= 0 {
			blames[i].hosts = append(blames[i].hosts, h)
		} else if b := (blame{why, at, []*host{h}}); len(blames) > 0 && blames[len(blames)-1].code == code.SocketFallback {
			blames = slices.Insert(blames, len(blames)-1, b)
		} else {
			blames = append(blames, b)
		}
	}
	return blames
}
