package lab

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/report"
)

const flowColumns = "For each flow the table gives its rate, the share of the time that its link was paused, " +
	"its packets that a switch marked, the CNPs that it got, and its packets that were sent again."

// Page is the report of --html. Like every output of a run, it depends only on the program and the settings.
func (r *Result) Page() report.Page {
	p := r.plan
	sections := []report.Section{
		{Text: []string{
			r.headline() + ".",
			"Nothing here was measured on a network: Verbena's protocol code ran in virtual time, through a model of switches and cables.",
			"The page has no date and no real hosts, because verbena " + r.Version + " gives the same result for these settings at any time.",
		}},
		{Heading: "What to see", Text: []string{p.layout() + " " + p.Scenario.lesson}, Notes: r.observations()},
		{
			Heading: "The whole simulated run", Charts: r.timeline(r.samples).Charts(),
			Text: []string{fmt.Sprintf("A flow's rate is the payload that its receiver accepted over the last %s. "+
				"A queue is the longest seen in each step, and one below 1 KiB is drawn as 1 KiB.", ms(millis(rateSteps*r.samples[1].at)))},
		},
	}
	if r.closeUp != nil && (p.Senders > 1 || p.Drain != 0) { // otherwise nothing congests
		sections = append(sections, report.Section{
			Heading: "Close-up: the first moments", Text: []string{p.opening()}, Charts: r.timeline(r.closeUp).Charts(),
		})
	}
	return report.Page{Title: "Simulated congestion: " + r.Scenario, Sections: append(sections,
		report.Section{Heading: "Figures", Text: []string{r.periods(), flowColumns}, Notes: r.figures(), Table: r.flowTable()},
		report.Section{Heading: "Try next", Notes: p.suggestions()},
		report.Section{Heading: "Settings", Notes: p.settingNotes()},
	)}
}

func (p *Plan) layout() string {
	senders := count(p.Senders, "sender")
	switch {
	case p.Scenario.victim:
		return fmt.Sprintf("The first switch has %s and the victim, and a trunk of %v to the second, which has two receivers. "+
			"The victim writes to one receiver from the start, and the senders write to the other from %s.",
			senders, trunkSpeedup*p.Rate, ms(millis(p.incastStart())))
	case p.Drain != 0:
		return fmt.Sprintf("One switch joins %s to a receiver whose NIC empties at only %v.", senders, p.Drain)
	case p.Loss > 0:
		return fmt.Sprintf("One switch joins %s to a receiver whose cable loses %s of the packets.", senders, chance(p.Loss))
	}
	return fmt.Sprintf("One switch joins %s to one receiver.", senders)
}

func (p *Plan) opening() string {
	text := "Time counts from the senders' start. Each begins at the full rate of its link."
	if p.DCQCN {
		text += " A CNP cuts a rate by up to a half, and a long queue keeps marks coming after the rates are low enough, so the first cuts can go too far."
	}
	return text
}

// suggestions are the other ways to run the same network.
func (p *Plan) suggestions() (notes []report.Note) {
	for _, other := range []struct {
		label, text string
		dcqcn, pfc  bool
	}{
		{"Neither", "A full buffer drops, and only loss slows a sender.", false, false},
		{"PFC alone", "A full buffer pauses the link that fills it, with every flow on that link.", false, true},
		{"DCQCN alone", "Marks slow the senders, and nothing catches a burst that comes first.", true, false},
		{"Both", "DCQCN sets the rates, and PFC covers the time that it needs.", true, true},
	} {
		if other.dcqcn != p.DCQCN || other.pfc != p.PFC {
			notes = append(notes, report.Note{Label: other.label, Text: other.text, Command: p.command(other.dcqcn, other.pfc)})
		}
	}
	s := p.Scenario
	return append(notes, report.Note{Label: "Further", Text: s.experiment, Command: "verbena lab " + s.Name + " " + s.experimentFlags})
}

// command returns the command line for the plan's network, with only the flags that it needs.
func (p *Plan) command(dcqcn, pfc bool) string {
	words := []string{"verbena lab", p.Scenario.Name, "--dcqcn=" + onOff(dcqcn), "--pfc=" + onOff(pfc)}
	defaults := Defaults().flags()
	for i, flag := range p.given.flags() {
		if flag != defaults[i] {
			words = append(words, flag)
		}
	}
	if dcqcn && len(p.CC) > 0 {
		words = append(words, "--cc="+strings.Join(assignments(p.CC), ","))
	}
	return strings.Join(words, " ")
}

func assignments(values map[string]int) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, fmt.Sprintf("%s=%d", name, values[name]))
	}
	return list
}

func (s Settings) flags() (flags []string) {
	for _, flag := range []struct {
		name  string
		value any
	}{
		{"senders", s.Senders},
		{"rate", s.Rate},
		{"duration", s.Duration},
		{"seed", s.Seed},
		{"kmin", s.KMin},
		{"kmax", s.KMax},
		{"pmax", s.PMax},
		{"buffer", s.Buffer},
		{"xoff", s.XOff},
		{"xon", s.XOn},
		{"headroom", s.Headroom},
		{"drain", s.Drain},
		{"loss", s.Loss},
		{"delay", s.Delay},
		{"mtu", s.MTU},
		{"window", s.Window},
	} {
		flags = append(flags, strings.NewReplacer(" ", "", "µ", "u").Replace(fmt.Sprintf("--%s=%v", flag.name, flag.value)))
	}
	return flags
}

func (p *Plan) settingNotes() []report.Note {
	notes := []report.Note{
		{Label: "This run", Text: "The same command gives the same result.", Command: p.command(p.DCQCN, p.PFC)},
		{Label: "Network", Text: fmt.Sprintf("links of %v with a delay of %v; a buffer of %v in each switch", p.Rate, p.Delay, p.Buffer)},
		{Label: "Hosts", Text: fmt.Sprintf("RDMA WRITEs of 64 KiB, at MTU %d, with a window of at most %v", p.MTU, p.Window)},
	}
	if p.PFC {
		notes = append(notes, report.Note{Label: "PFC", Text: fmt.Sprintf("xoff %v, xon %v, headroom %v", p.XOff, p.XOn, p.Headroom)})
	}
	if p.DCQCN {
		notes = append(notes,
			report.Note{Label: "RED", Text: fmt.Sprintf("Kmin %v, Kmax %v, Pmax %s", p.KMin, p.KMax, chance(p.PMax))},
			report.Note{Label: "DCQCN", Text: strings.Join(assignments(p.params.Values()), ", ")})
	}
	return notes
}

func chance(p float64) string { return fmt.Sprintf("%g%%", float32(100*p)) }
