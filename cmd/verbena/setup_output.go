package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/setup"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// A setupConsole prints as setup goes, or collects the one document of --json.
type setupConsole struct {
	cmd    *cobra.Command
	out    *checkedWriter
	flags  *setupFlags
	choice string // why the recipe was picked, if the user named none

	plan     *setup.Plan
	steps    []setup.Step // begun
	warnings []string
}

func (c *setupConsole) printf(format string, args ...any) {
	if c.flags.json {
		return
	}
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(c.out, strings.TrimRight(termtext.Escape(line), " "))
	}
}

func (c *setupConsole) printStep(number int, step setup.Step) {
	const indent = "\n      "
	c.printf("%2d. %s", number, termtext.Escape(step.Title))
	for _, action := range step.Actions {
		c.printf("%s", indent[1:]+strings.ReplaceAll(action.String(), "\n", indent))
	}
}

func (c *setupConsole) Plan(plan *setup.Plan) {
	c.plan = plan
	if c.choice != "" {
		c.printf("The recipe is %s, since %s. 'verbena setup --help' lists the others.\n", plan.Recipe, c.choice)
	}
	c.printf("Plan for %s, on %s:\n", plan.Title(), plan.Distribution)
	if len(plan.Missing) > 0 {
		c.printf("Missing packages: %s", strings.Join(plan.Missing, " "))
		if plan.Install != "" {
			c.printf("      %s", plan.Install)
		}
		c.printf("")
	}
	for i, step := range plan.Steps {
		c.printStep(i+1, step)
	}
	if len(plan.Steps) > 0 {
		c.printf("")
	}
	for _, note := range plan.Notes {
		c.printf("Note: %s", termtext.Escape(note))
	}
	if plan.Unfinished != "" && !c.flags.apply {
		c.printf("Not the whole job: %s.", plan.Unfinished)
	}
	for _, warning := range plan.Warnings {
		c.Warn(warning)
	}
}

func (c *setupConsole) Step(step setup.Step) {
	if c.steps = append(c.steps, step); c.flags.undo {
		c.printStep(len(c.steps), step)
	}
}

func (c *setupConsole) Warn(message string) {
	c.warnings = append(c.warnings, message)
	warn(c.cmd, message)
}

func (c *setupConsole) finish(failure error) error {
	if c.flags.json {
		return c.printDocument(failure)
	}
	switch {
	case failure != nil:
	case c.flags.undo && len(c.steps) == 0:
		c.printf("Nothing to undo.")
	case c.flags.undo:
		c.printf("Undone.")
	case len(c.plan.Missing) > 0:
		c.printf("Nothing was changed. Install the packages, and run this again.")
	case len(c.plan.Steps) == 0:
		c.printf("Nothing to change.")
	case c.flags.apply:
		c.printf("Done. To take it back: sudo %s", c.plan.Undo)
	case len(c.plan.Warnings) > 0:
		c.printf("Nothing was changed. To carry this out, run it as root with --apply --yes.")
	default:
		c.printf("Nothing was changed. To carry this out, run it as root with --apply.")
	}
	return c.out.err
}

type (
	setupDocument struct {
		Version  string       `json:"version"`
		Plan     *planJSON    `json:"plan"`
		Begun    []setup.Step `json:"begun"`
		Warnings []string     `json:"warnings"`
		Error    *string      `json:"error"`
	}
	planJSON struct {
		*setup.Plan
		Install    *string `json:"install"`
		Unfinished *string `json:"unfinished"`
	}
)

func (c *setupConsole) printDocument(failure error) error {
	document := setupDocument{Version: version(), Begun: c.steps, Warnings: c.warnings}
	if p := c.plan; p != nil {
		document.Plan = &planJSON{p, report.OrNull(p.Install), report.OrNull(p.Unfinished)}
	}
	if failure != nil {
		document.Error = new(failure.Error())
	}
	return printJSON(c.out, document)
}
