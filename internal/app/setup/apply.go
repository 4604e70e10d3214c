package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Console is told what happens, before it happens.
type Console interface {
	// Plan shows the whole plan, before any of it is done.
	Plan(*Plan)
	// Step shows a step that is about to be done.
	Step(Step)
	// Warn shows a risk, or something that undo leaves alone.
	Warn(message string)
}

// Options are those of [Apply] and [Undo].
type Options struct {
	Console Console
	// AcceptRisk lets steps edit an interface that carries the default route or an ssh connection.
	AcceptRisk bool
}

var errRisk = errors.New("nothing was changed, because that could cut this machine off: add --yes to go ahead")

func (m Machine) begin() (end func(), err error) {
	if !m.Privileged {
		return nil, errors.New("changing this machine needs root: run the same command with sudo")
	}
	return m.lock()
}

// Apply plans a recipe and carries the plan out. It stops at the first step that
// fails, and [Undo] then takes back the ones before.
func Apply(ctx context.Context, m Machine, recipe Recipe, options Options) error {
	if _, err := recipe.target(m); err != nil {
		return err
	}
	end, err := m.begin()
	if err != nil {
		return err
	}
	defer end()
	plan, err := NewPlan(m, recipe)
	if err != nil {
		return err
	}
	options.Console.Plan(plan)
	switch {
	case len(plan.Missing) > 0:
		return fmt.Errorf("nothing was changed: install %s first", strings.Join(plan.Missing, ", "))
	case len(plan.Warnings) > 0 && !options.AcceptRisk:
		return errRisk
	}
	if err := m.carryOut(ctx, plan, options.Console); err != nil {
		return err
	}
	if plan.Unfinished != "" {
		return errors.New("not finished: " + plan.Unfinished)
	}
	return nil
}

func (m Machine) carryOut(ctx context.Context, plan *Plan, console Console) error {
	r, err := m.loadRecord()
	if err != nil {
		return err
	}
	e := r.find(plan.Recipe, plan.Target)
	if e == nil {
		e = &entry{Recipe: plan.Recipe, Target: plan.Target}
		r.Entries = append(r.Entries, e)
	}
	// Even with no steps, another recipe's undo must learn what this one relies on.
	if e.Link != plan.link || !slices.Equal(e.Wants, plan.wants) {
		e.Link, e.Wants = plan.link, plan.wants
		if err := m.save(r); err != nil {
			return err
		}
	}
	for i, step := range plan.Steps {
		if err = ctx.Err(); err == nil {
			console.Step(step)
			err = m.applyStep(r, e, step)
		}
		if err != nil {
			return fmt.Errorf("step %d of %d (%s): %w. Run it again to go on, or take it back with '%s'",
				i+1, len(plan.Steps), step.Title, err, plan.Undo)
		}
	}
	return nil
}

func (m Machine) applyStep(r *record, e *entry, step Step) error {
	s, to := step.want.Setting, step.want.Value
	// Read again: some settings, such as configfs's, only exist once earlier steps are done.
	from, err := s.kind().read(m, s)
	if err != nil || from == to {
		return err
	}
	for _, w := range step.brings {
		if from, err := w.kind().read(m, w.Setting); err == nil && from != w.Value {
			e.Changes = append(e.Changes, change{w.Setting, from, w.Value})
		}
	}
	e.Changes = append(e.Changes, change{s, from, to})
	if err := m.save(r); err != nil {
		return err
	}
	now, err := m.change(step)
	if now == nil || *now == to {
		return err
	}
	// Record what really happened, so that undo does not take it for the user's edit.
	if last := len(e.Changes) - 1; *now == from {
		e.Changes = e.Changes[:last]
	} else {
		e.Changes[last].To = *now
	}
	return errors.Join(err, m.save(r))
}

// change does a step and reads the setting back, since drivers may round or
// ignore a value without complaint. The value is nil if it cannot be read.
func (m Machine) change(step Step) (now *string, err error) {
	for _, action := range step.Actions {
		if err = m.perform(action); err != nil {
			break
		}
	}
	s := step.want.Setting
	value, readErr := s.kind().read(m, s)
	switch {
	case readErr != nil:
		return nil, errors.Join(err, readErr)
	case err == nil && value != step.want.Value:
		err = fmt.Errorf("the %v is now %q, not %q", s, value, step.want.Value)
	}
	return &value, err
}
