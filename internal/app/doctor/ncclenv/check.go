package ncclenv

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

// A Span says whether a job needs the network.
type Span int

// The spans.
const (
	MaybeManyNodes Span = iota
	OneNode
	ManyNodes
)

// Severity is that of a fault that keeps a job off RDMA.
func (s Span) Severity() finding.Severity {
	return [...]finding.Severity{MaybeManyNodes: finding.Warn, OneNode: finding.Info, ManyNodes: finding.Fail}[s]
}

// Lesser is that of a fault that only slows traffic between nodes.
func (s Span) Lesser() finding.Severity {
	return [...]finding.Severity{MaybeManyNodes: finding.Warn, OneNode: finding.Info, ManyNodes: finding.Warn}[s]
}

func (s Span) caveat() string {
	return [...]string{
		MaybeManyNodes: " That matters if the job spans nodes.",
		OneNode:        " This job stays in one node or NVLink domain, so it does no harm yet.",
		ManyNodes:      "",
	}[s]
}

// IfIntended is the last step for a finding that a job runs on TCP.
func IfIntended(cause finding.Code) string {
	return "If TCP is intended, add --ignore " + string(cause) + "."
}

// A Job is what is known of where settings will be used.
type Job struct {
	Settings Settings
	Span     Span
	// Plugin means that RDMA comes through a plugin, as on EFA, and not NCCL's own verbs.
	Plugin bool
}

type check struct {
	Job
	found finding.List
}

// Check judges settings by their values alone.
func Check(job Job) []finding.Finding {
	c := &check{Job: job}
	c.Plugin = c.Plugin || job.UsesPlugin()
	c.switches()
	if !c.Plugin {
		c.devices()
	}
	c.interfaces()
	c.numbers()
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		if known := meant(name); known != "" && c.Settings[known].Value == "" {
			c.report(finding.Warn, code.EnvInvalid, name, "NCCL has no such variable, and ignores it.", "Call it "+known+".")
		}
	}
	return c.found
}

// UsesPlugin reports whether the settings choose a network that NCCL_IB_DISABLE and
// NCCL_IB_HCA do not govern.
func (j Job) UsesPlugin() bool {
	net := strings.ToLower(j.Settings[Net].Value)
	return slices.Contains([]string{"efa", "cxi"}, j.Settings[Provider].Value) || net == "ofi" || strings.Contains(net, "libfabric")
}

func (c *check) report(severity finding.Severity, cause finding.Code, name, evidence string, fix ...string) {
	s := c.Settings[name]
	c.found.AddAt(s.Place, severity, cause, name+"="+s.Value, evidence, fix...)
}

func (c *check) switches() {
	const slower = " Traffic between nodes then goes over TCP, with no error and often several times slower."
	net := strings.ToLower(c.Settings[Net].Value)
	switch disable := c.Settings[Disable]; {
	case c.Plugin || strings.HasPrefix(net, "ibext"):
	case disable.Number() != 0:
		c.report(c.Span.Severity(), code.IBDisabled, Disable, "It turns off RoCE as well as InfiniBand."+slower+c.Span.caveat(), "Remove it, or set it to 0.")
	case slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(disable.Value)):
		c.report(finding.Info, code.EnvInvalid, Disable, "NCCL reads a word as 0, so RDMA stays on.")
	}
	switch net {
	case "socket":
		c.report(c.Span.Severity(), code.IBDisabled, Net, "It forbids RDMA."+slower+c.Span.caveat(),
			"Remove it, or set it to IB, which is NCCL's name for RoCE too.")
	case "roce", "rdma", "infiniband", "verbs", "tcp", "ethernet":
		c.report(finding.Fail, code.EnvInvalid, Net, "NCCL has no network of that name, and will not start.",
			"Set it to IB, which covers InfiniBand and RoCE, or remove it.")
	}
}

func (c *check) numbers() {
	if TurnsOffGDR(c.Settings[GDRLevel].Value) {
		c.report(c.Span.Lesser(), code.GDRDisabled, GDRLevel,
			"It turns off GPUDirect RDMA, so data between nodes is copied through host memory."+c.Span.caveat(),
			"Remove it. If it hides errors with status 4, their cause is PCIe ACS or the IOMMU: run 'sudo verbena doctor' on a node.")
	}
	const partitionSlots = 128
	if key := c.Settings[PKey].Number(); key >= partitionSlots {
		c.report(c.Span.Severity(), code.PKey, PKey,
			fmt.Sprintf("NCCL takes an index into the port's table of partitions, and %#x looks like a key.%s", key, c.Span.caveat()),
			"Find the key's index on a node:", "$ grep -v 0x0000 /sys/class/infiniband/*/ports/*/pkeys/*")
	}
}
