package shell

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// SpanOf reads a number of nodes, or a range such as "2-4" or torchrun's "1:4".
func SpanOf(nodes string) ncclenv.Span {
	bounds := strings.FieldsFunc(nodes, func(r rune) bool { return r == '-' || r == ':' || r == ',' })
	if len(bounds) == 0 {
		return ncclenv.MaybeManyNodes
	}
	least, _ := strconv.Atoi(bounds[0])
	switch {
	case least > 1:
		return ncclenv.ManyNodes
	case least == 1 && bounds[len(bounds)-1] == "1":
		return ncclenv.OneNode
	}
	return ncclenv.MaybeManyNodes
}

// slots follow a host's name in mpirun's list.
var slots = regexp.MustCompile(`:[^,]*`)

// Span is what the command's launcher of ranks, such as torchrun, is told.
func (c Command) Span() ncclenv.Span {
	if slices.Contains(c.Args, "--standalone") {
		return ncclenv.OneNode
	}
	if args, isMPI := c.Runs("mpirun", "mpiexec"); isMPI {
		list, _ := Option(args, "-H", "-host", "--host", "-hosts")
		hosts := strings.Split(slots.ReplaceAllString(list, ""), ",")
		if len(slices.Compact(hosts)) > 1 {
			return ncclenv.ManyNodes
		}
	}
	nodes, _ := Option(c.Args, "--nnodes", "--num_nodes", "--num-nodes", "--num_machines", "--num-machines")
	return SpanOf(nodes)
}

// Check judges the command's settings. A fault in a branch is unknown, as that may never run.
func (c Command) Check(job ncclenv.Job) []finding.Finding {
	if c.Wraps {
		return nil
	}
	job.Settings = c.Settings
	found := finding.List(ncclenv.Check(job))
	job.Plugin = job.Plugin || job.UsesPlugin()
	for _, name := range slices.Sorted(maps.Keys(c.Branches)) {
		for _, setting := range c.Branches[name] {
			job.Settings = ncclenv.Settings{name: setting}
			for _, f := range ncclenv.Check(job) {
				if f.Severity.IsFault() {
					f.Severity, f.Evidence = finding.Unknown, f.Evidence+" Whether the job gets this value depends on a condition in the script."
					found = append(found, f)
				}
			}
		}
	}
	const usable, ample = 1 << 10, 1 << 20 // KiB, as for a machine
	if limit, err := strconv.Atoi(c.Memlock.Value); err == nil && limit < ample {
		severity := job.Span.Lesser()
		if limit < usable {
			severity = job.Span.Severity()
		}
		found.AddAt(c.Memlock.Place, severity, code.Memlock, "ulimit -l "+c.Memlock.Value,
			"The limit is in KiB. RDMA pins its buffers, and past the limit that fails with \"Cannot allocate memory\".", "$ ulimit -l unlimited")
	}
	return found
}

// Mistakes are the findings on the settings that no command gets.
func (s Script) Mistakes(span ncclenv.Span) []finding.Finding {
	found := slices.Clone(s.mistakes)
	for i, f := range found {
		if f.Code == code.EnvMisplaced {
			found[i].Severity = span.Lesser()
		}
	}
	return found
}
