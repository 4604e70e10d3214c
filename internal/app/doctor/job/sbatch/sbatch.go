// Package sbatch checks a Slurm batch script before it is submitted.
package sbatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/shell"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// A directive is an #SBATCH line.
type directive struct {
	finding.Place
	args []string
}

type check struct {
	script shell.Script
	// options are those of the directives that sbatch heeds.
	options []string
	span    ncclenv.Span
	// export is the directives' --export, if srun inherits it.
	export   string
	inherits bool
	// told is the widest span that a command gives by itself.
	told  ncclenv.Span
	found finding.List
}

// Check reads a script, whose lines end in \n.
func Check(file, text string) ([]finding.Finding, error) {
	top := finding.Place{File: file, Line: 1}
	c := new(check)
	var budget shell.Budget
	var err error
	if c.script, err = budget.Follow(top, text, nil); err != nil {
		return nil, err
	}
	environment := ncclenv.Settings{}
	all := directives(file, text)
	hasOwn := len(all) > 0 && !c.script.Embeds(all[0].Line)
	for _, d := range all {
		switch embedded := c.script.Embeds(d.Line); {
		case embedded && hasOwn: // for a later job
		case embedded:
			c.options = append(c.options, d.args...)
		case c.script.FirstCommand != 0 && d.Line > c.script.FirstCommand:
			c.checkIgnored(d)
		default:
			c.options = append(c.options, d.args...)
			list, _ := shell.Option(d.args, "--export")
			for name, value := range shell.Exports(list) {
				environment[name] = ncclenv.Setting{Value: value, Place: d.Place}
			}
		}
	}
	if len(environment) > 0 {
		if c.script, err = budget.Follow(top, text, environment); err != nil {
			return nil, err
		}
	}
	c.span = allocationSpan(c.options)
	if !strings.Contains(text, "SLURM_EXPORT_ENV") {
		c.export, c.inherits = shell.Option(c.options, "--export")
	}
	for _, command := range c.script.Commands {
		c.told = max(c.told, command.Span())
	}
	for _, command := range c.script.Commands {
		span := c.spanOf(command)
		c.found = append(c.found, command.Check(ncclenv.Job{Span: span})...)
		c.checkExport(command, span)
		c.checkContainer(command, span)
	}
	c.found = append(c.found, c.script.Mistakes(c.span)...)
	c.describe(top)
	return c.found, nil
}

func directives(file, text string) (list []directive) {
	for i, line := range strings.Split(text, "\n") {
		if rest, found := strings.CutPrefix(line, "#SBATCH"); found {
			rest, _, _ = strings.Cut(strings.ReplaceAll(rest, "\t", " "), " #")
			list = append(list, directive{finding.Place{File: file, Line: i + 1}, strings.Fields(unquote.Replace(rest))})
		}
	}
	return list
}

var unquote = strings.NewReplacer(`"`, "", `'`, "")

func (c *check) checkIgnored(d directive) {
	if _, matters := shell.Option(d.args, "--nodes", "-N", "--export", "--propagate"); matters {
		c.found.AddAt(d.Place, finding.Warn, code.EnvMisplaced, "#SBATCH "+strings.Join(d.args, " "),
			fmt.Sprintf("sbatch reads no directive after the first command, on line %d.", c.script.FirstCommand), "Move it above that line.")
	}
}

// allocationSpan cannot know of one node unless told: sbatch's command line may ask for more.
func allocationSpan(options []string) ncclenv.Span {
	if slices.Contains(options, "hetjob") { // each component has nodes of its own
		return ncclenv.ManyNodes
	}
	if nodes, found := shell.Option(options, "--nodes", "-N"); found {
		return shell.SpanOf(nodes)
	}
	number := func(names ...string) int {
		text, _ := shell.Option(options, names...)
		n, _ := strconv.Atoi(text[strings.LastIndex(text, ":")+1:]) // after a GPU's type
		return n
	}
	tasks, tasksEach := number("--ntasks", "-n"), number("--ntasks-per-node")
	gpus, gpusEach := number("--gpus", "-G"), number("--gpus-per-node")
	list, _ := shell.Option(options, "--nodelist", "-w")
	_, numbers, _ := strings.Cut(list, "[")
	switch {
	case tasksEach > 0 && tasks > tasksEach, gpusEach > 0 && gpus > gpusEach, strings.Contains(list, ","), strings.Contains(numbers, "-"):
		return ncclenv.ManyNodes
	case tasks == 1:
		return ncclenv.OneNode
	}
	return ncclenv.MaybeManyNodes
}

// srunOptions are srun's own arguments, as far as can be told without knowing which take a value.
func srunOptions(command shell.Command) (options []string, isSrun bool) {
	args, isSrun := command.Runs("srun")
	for i, arg := range args {
		takesValue := i > 0 && strings.HasPrefix(args[i-1], "-") && !strings.Contains(args[i-1], "=") && len(args) > i+1 && strings.HasPrefix(args[i+1], "-")
		if _, err := strconv.Atoi(arg); !strings.HasPrefix(arg, "-") && !takesValue && err != nil && shell.Known(arg) {
			return args[:min(i+1, len(args))], isSrun
		}
	}
	return args, isSrun
}

func (c *check) spanOf(command shell.Command) ncclenv.Span {
	if c.span == ncclenv.OneNode {
		return c.span
	}
	step := ncclenv.MaybeManyNodes
	if options, isSrun := srunOptions(command); isSrun {
		nodes, _ := shell.Option(options, "--nodes", "-N")
		step = shell.SpanOf(nodes)
	}
	if step == ncclenv.OneNode && c.told == ncclenv.ManyNodes {
		return ncclenv.ManyNodes // a step for each node
	}
	if step == ncclenv.OneNode && c.span == ncclenv.ManyNodes {
		return command.Span() // it may be one of several steps that work together
	}
	return cmp.Or(command.Span(), step, c.span)
}

// checkExport finds an srun that passes on only some of its environment.
func (c *check) checkExport(command shell.Command, span ncclenv.Span) {
	options, isSrun := srunOptions(command)
	list, given := shell.Option(options, "--export")
	origin := "srun has --export="
	if !given {
		list, given, origin = c.export, c.inherits, "srun inherits the script's --export="
	}
	if !isSrun || !given || !shell.Known(list) {
		return
	}
	passed := strings.Split(list, ",")
	if strings.EqualFold(passed[0], "ALL") || slices.Contains(passed, "ALL") {
		return
	}
	lost := slices.DeleteFunc(slices.Sorted(maps.Keys(command.Settings)), func(name string) bool {
		return !ncclenv.ChoosesNetwork(name) || slices.ContainsFunc(passed, func(item string) bool { return item == name || strings.HasPrefix(item, name+"=") })
	})
	if len(lost) > 0 {
		c.found.AddAt(command.Place, span.Lesser(), code.EnvMisplaced, finding.Names(lost), origin+list+", so the ranks do not get this.", "Give srun --export=ALL.")
	}
}

// checkContainer knows that Docker gives a container no devices unless asked. Enroot
// and Apptainer usually do, as their administrators decide.
func (c *check) checkContainer(command shell.Command, span ncclenv.Span) {
	args, isDocker := command.Runs("docker", "podman")
	mentions := func(parts ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(arg, part) })
		})
	}
	if !isDocker || len(args) == 0 || args[0] != "run" || !mentions("--gpus", "nvidia", "/dev/kfd") || mentions("--privileged", "NVIDIA_MOFED") {
		return
	}
	for i, arg := range args {
		if strings.Contains(arg, "/dev/infiniband") && (strings.HasPrefix(arg, "--device") || args[max(0, i-1)] == "--device") {
			return
		}
		if isOption := strings.HasPrefix(args[max(0, i-1)], "-"); !shell.Known(arg) && !isOption && !strings.HasPrefix(arg, "-") && i+1 < len(args) && strings.HasPrefix(args[i+1], "-") {
			return // options that only running would tell
		}
	}
	c.found.AddAt(command.Place, span.Severity(), code.NoDeviceAccess, "docker run",
		"The container gets GPUs but no RDMA devices, so NCCL falls back to TCP between nodes. Mounting them as a volume is not enough.",
		"Add --device /dev/infiniband --ulimit memlock=-1, and for RoCE --network host.")
}

func (c *check) describe(top finding.Place) {
	evidence := [...]string{
		ncclenv.MaybeManyNodes: "Read as a job script that does not fix its number of nodes.",
		ncclenv.OneNode:        "Read as a job script for one node.",
		ncclenv.ManyNodes:      "Read as a job script for several nodes.",
	}[cmp.Or(c.span, c.told)]
	if len(c.script.Sourced) > 0 {
		evidence += " It sources " + finding.Names(c.script.Sourced) + ", which was not read."
	}
	c.found.AddAt(top, finding.Info, code.Checked, "the script", evidence+" Modules, images and /etc/nccl.conf can set more than a script shows.")
}
