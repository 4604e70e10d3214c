package nccllog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// judgeDevices looks at the ports of the hosts that do use RDMA.
func (v *verdict) judgeDevices() {
	var hosts []*host
	for _, g := range v.groups {
		if g.kind == rdma && g.span != oneNode {
			hosts = append(hosts, g.hosts...)
		}
	}
	if affected := slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return h.strays() == nil }); len(affected) > 0 {
		setting := affected[0].clues[deviceFilter]
		filter := ncclenv.DeviceFilter(setting.text)
		v.report(setting.position, finding.Warn, code.HCAPrefix, affected,
			fmt.Sprintf("NCCL_IB_HCA is %s. %s They may be slower, or on another network.", setting.text, ncclenv.PrefixEvidence(filter, affected[0].strays())),
			ncclenv.PrefixFix(filter))
	}
	v.judgeCounts(hosts)
}

// strays are the devices that the host's NCCL_IB_HCA takes by accident.
func (h *host) strays() (names []string) {
	filter := ncclenv.DeviceFilter(h.clues[deviceFilter].text)
	for _, d := range h.devices {
		if !filter.Exclude && filter.ByAccident(strings.TrimSuffix(d.name, "_dma"), d.port) {
			names = append(names, d.name)
		}
	}
	return names
}

// judgeCounts finds hosts with fewer ports than most have.
func (v *verdict) judgeCounts(hosts []*host) {
	hosts = slices.DeleteFunc(hosts, func(h *host) bool { return !h.wholeList })
	votes, usual := make(map[int]int), 0
	for _, h := range hosts {
		n := len(h.devices)
		if votes[n]++; votes[n] > votes[usual] || votes[n] == votes[usual] && n > usual {
			usual = n
		}
	}
	var short, denied []*host
	for _, h := range hosts {
		// NCCL opens every device before it filters them, so a failure alone proves nothing.
		if len(h.devices) < usual && h.clues[cannotOpen].seen() {
			denied = append(denied, h)
		} else if len(h.devices) < usual {
			short = append(short, h)
		}
	}
	fewer := func(h *host) string {
		return fmt.Sprintf("NCCL has %s here and %d on other hosts", finding.Count(len(h.devices), "port"), usual)
	}
	if len(denied) > 0 {
		open := denied[0].clues[cannotOpen]
		v.report(open.position, finding.Fail, code.NoDeviceAccess, denied,
			fmt.Sprintf("%s, as it could not open %s. Ranks with unequal devices can hang at their first collective.", fewer(denied[0]), strings.TrimSpace("the device "+open.text)),
			giveDevices)
	}
	if len(short) > 0 {
		v.report(short[0].devicesAt, finding.Warn, code.UnequalDevices, short,
			fewer(short[0])+". It skips a port that is down without a word, and the slowest node sets the job's pace.", askDoctor)
	}
}

func (v *verdict) judgeGPUDirect() {
	for _, g := range v.groups {
		if g.gdr < gdrOnlySending || g.kind != rdma || g.span == oneNode {
			continue
		}
		at, which := g.processes[0].plainAt, "No connection of "
		if g.gdr == gdrBarred {
			at = g.hosts[0].barsGDR()
		}
		if g.gdr == gdrOnlySending {
			which = "No receiving connection of "
		}
		evidence := which + g.ranks() + " has GPUDirect RDMA, so their data is copied through host memory."
		if level := g.hosts[0].clues[gdrOff]; level.seen() {
			v.report(level.position, finding.Warn, code.GDRDisabled, g.hosts, evidence+" NCCL_NET_GDR_LEVEL="+level.text+" turns it off.", "Remove that setting.")
			continue
		}
		v.report(at, finding.Warn, code.GDRDisabled, g.hosts,
			evidence+" It takes DMA-BUF or nvidia-peermem, and a card near the GPU. GeForce and DGX Spark never have it.",
			"See what is missing, on one of these hosts:", "$ sudo verbena doctor")
	}
}
