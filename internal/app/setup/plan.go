package setup

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Plan is what a recipe would do to a machine as it is now.
type Plan struct {
	Recipe       string `json:"recipe"`
	Target       string `json:"target"` // the interface, port or card, if the recipe has one
	Distribution string `json:"distribution"`
	Steps        []Step `json:"steps"`
	// Missing are packages to install first, and Install is the command for that.
	Missing []string `json:"missing_packages"`
	Install string   `json:"-"`
	// Warnings say which steps could cut the machine off.
	Warnings []string `json:"-"`
	// Notes say what the plan leaves to the user.
	Notes []string `json:"notes"`
	// Unfinished, if set, says why the recipe must be run again later.
	Unfinished string `json:"-"`
	// Undo is the command that takes the recipe back on this target, and on no other.
	Undo string `json:"-"`

	link  Link
	wants []want
}

// A Step changes one setting.
type Step struct {
	Title   string   `json:"title"`
	Actions []Action `json:"actions"`

	want   want
	brings []want // what its actions also bring about
}

// A want is the value that a recipe needs, whether or not setup had to bring it about.
type want struct {
	Setting
	Value string `json:"value"`
}

// A planner collects a plan. After an error it does nothing, so recipes need not check.
type planner struct {
	Machine
	Plan
	record   *record
	previous entry // of this recipe and target
	// expected holds the values that earlier steps will have brought about.
	expected map[Setting]string
	err      error
}

// NewPlan reads the machine and changes nothing.
func NewPlan(m Machine, recipe Recipe) (*Plan, error) {
	target, err := recipe.target(m)
	if err != nil {
		return nil, err
	}
	p := &planner{Machine: m, expected: map[Setting]string{}, Plan: Plan{
		Recipe: recipe.Name(), Target: target, Distribution: cmp.Or(m.osRelease("PRETTY_NAME"), "Linux"),
		Steps: []Step{}, Missing: []string{}, Warnings: []string{}, Notes: []string{},
		Undo: "verbena setup " + title(recipe.Name(), strings.Join(recipe.selectors(target), " ")) + " --undo",
	}}
	if p.record, err = m.loadRecord(); !p.canRead("what setup did earlier", err) {
		p.record = new(record)
	}
	if previous := p.record.find(p.Recipe, target); previous != nil {
		p.previous = *previous
	}
	recipe.plan(p)
	if p.err == nil {
		p.Install = m.installCommand(p.Missing)
		p.Warnings, p.err = m.warnings(p.Steps)
	}
	return &p.Plan, p.err
}

// Title names the recipe and its target.
func (p *Plan) Title() string { return title(p.Recipe, p.Target) }

func title(recipe, target string) string { return strings.TrimSpace(recipe + " " + target) }

func (p *planner) failf(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

func (p *planner) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

// canRead deals with the error of a reading. Only root can apply a plan, so
// another user gets as much of it as can be known.
func (p *planner) canRead(what string, err error) bool {
	switch {
	case err == nil:
		return true
	case p.Privileged:
		p.failf("read %s: %w", what, err)
	default:
		p.notef("This plan leaves out %s, which could not be read. Run it with sudo to see all of it.", what)
	}
	return false
}

func (p *planner) value(s Setting) (value string, ok bool) {
	if value, ok := p.expected[s]; ok || p.err != nil {
		return value, p.err == nil
	}
	value, err := s.kind().read(p.Machine, s)
	if errors.Is(err, errGone) {
		p.failf("this machine has no %v", s)
	}
	return value, p.canRead("the "+s.String(), err)
}

// rely keeps another recipe's undo from taking these away.
func (p *planner) rely(wants ...want) {
	for _, w := range wants {
		if w.Value != "" && !slices.Contains(p.wants, w) {
			p.wants = append(p.wants, w)
		}
	}
}

// want adds a step unless the setting has the value, and reports whether it did.
func (p *planner) want(s Setting, value, title string) bool {
	current, ok := p.value(s)
	if !ok {
		return false
	}
	p.rely(want{s, value})
	if current == value {
		return false
	}
	actions, err := s.kind().write(p.Machine, s, current, value)
	if err != nil {
		p.failf("%s: %w", title, err)
		return false
	}
	p.expected[s] = value
	p.Steps = append(p.Steps, Step{Title: title, Actions: actions, want: want{s, value}})
	return true
}

const fileHeader = "# Written by 'verbena setup'. Its --undo removes this file, unless it has been edited.\n"

// wantFile never overwrites what setup did not write.
func (p *planner) wantFile(s Setting, text, title string) {
	text = fileHeader + text
	current, ok := p.value(s)
	if ok && current != "" && current != text && !p.record.wrote(s, current) {
		p.notef("%s is not as setup wrote it, so it stays. Remove it to have it written again.", s.Name)
		return
	}
	p.wantFolder(path.Dir(s.Name))
	p.want(s, text, title)
}

func (p *planner) wantFolder(name string) {
	if name == "/etc" || name == "/" {
		return
	}
	p.wantFolder(path.Dir(name))
	p.want(folderKind.of("", name), on, "Make a folder for the next file")
}

// drop takes back a setting that the recipe's last run made and this one does not want.
func (p *planner) drop(s Setting, title string) {
	if p.previous.made(s) {
		p.want(s, "", title)
	}
}
