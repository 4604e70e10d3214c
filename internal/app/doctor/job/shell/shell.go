// Package shell follows a shell script to learn which NCCL settings its commands
// get. It runs nothing and opens no file: what only running would tell is unknown.
package shell

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

const maxBranches = 16

// A Script is what would happen.
type Script struct {
	// Commands are those that start a job's processes, and the last that might.
	Commands []Command
	// mistakes are the findings on settings that no command gets.
	mistakes finding.List
	// Sourced are the files that it reads, which were not.
	Sourced []string
	// FirstCommand is a line, or 0.
	FirstCommand int
	// embedded has the first and last lines of the here-documents that are batch scripts.
	embedded [][2]int
}

// Embeds reports whether a line is in a batch script that this one writes or submits.
func (s Script) Embeds(line int) bool {
	return slices.ContainsFunc(s.embedded, func(lines [2]int) bool { return lines[0] <= line && line <= lines[1] })
}

// A Command is a program, and what it would be given.
type Command struct {
	finding.Place
	Args     []string
	Settings ncclenv.Settings
	// Branches are values that depend on a condition.
	Branches map[string][]ncclenv.Setting
	// Memlock is the last 'ulimit -l', in KiB.
	Memlock ncclenv.Setting
	// Wraps means that it runs a script, whose commands are listed too.
	Wraps bool
}

type variable struct {
	ncclenv.Setting
	exported bool
	// branches has every value that it may have, if there are several.
	branches []ncclenv.Setting
	// after is how many commands had run when it was set.
	after int
}

type follower struct {
	Script
	file      string
	lineOf    func(syntax.Pos) int
	variables map[string]variable
	functions map[string]*syntax.Stmt
	expanded  map[string]bool
	// shadowed has what the present function's local variables hide.
	shadowed map[string]*variable
	memlock  ncclenv.Setting
	last     *Command // if it is no launcher
	commands int
	joined   error // for a word with a no-break space

	// guarded means in any branch or loop. Even where a setting there counts as made, an exit may not be taken.
	guarded bool

	exportAll, conditional, exited, returned bool
	steps, depth                             int
	work, allowedWork                        int
	err                                      error
}

// Follow reads a script that starts at a line of a file, with some variables already exported.
func (b *Budget) Follow(start finding.Place, text string, environment ncclenv.Settings) (Script, error) {
	if len(text) > MaxSize {
		return Script{}, ErrTooLong
	}
	free := freeWork + freeWorkPerByte*len(text)
	f := &follower{
		file: start.File, variables: map[string]variable{}, functions: map[string]*syntax.Stmt{}, expanded: map[string]bool{},
		lineOf:      func(pos syntax.Pos) int { return start.Line + int(pos.Line()) - 1 },
		allowedWork: min(free+maxSharedWork-b.spent, maxWork),
	}
	for name, setting := range environment {
		f.variables[name] = variable{Setting: setting, exported: true}
	}
	parsed, err := parse(text)
	if err != nil {
		return Script{}, err
	}
	if len(parsed.Stmts) > 0 {
		f.FirstCommand = f.lineOf(parsed.Stmts[0].Pos())
	}
	f.statements(parsed.Stmts)
	f.finish(start)
	b.spent = min(b.spent+max(f.work-free, 0), maxSharedWork)
	return f.Script, cmp.Or(f.err, f.joined)
}

// A command that is copied from a manual may have its prompt, and a <name> to fill in.
var prompt, blank = regexp.MustCompile(`(?m)^\$ `), regexp.MustCompile(`([=/ ])<[A-Za-z][\w ()./-]*[A-Za-z)]>`)

func parse(text string) (*syntax.File, error) {
	text = blank.ReplaceAllString(prompt.ReplaceAllString(text, ""), "$1$"+unknown)
	language := syntax.LangBash
	if first, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(first, "#!") && strings.Contains(first, "zsh") {
		language = syntax.LangZsh
	}
	return syntax.NewParser(syntax.Variant(language)).Parse(strings.NewReader(text), "")
}

func (f *follower) finish(start finding.Place) {
	if f.last != nil {
		f.keep(*f.last)
	} else if f.commands == 0 { // it is meant to be sourced
		if !slices.ContainsFunc(slices.Collect(maps.Values(f.variables)), func(v variable) bool { return v.exported }) {
			for name, v := range f.variables { // or is an nccl.conf, or Docker's --env-file
				f.set(name, v.Value, v.Place, true)
			}
		}
		f.keep(f.command(start, nil))
	}
	for _, name := range slices.Sorted(maps.Keys(f.variables)) {
		switch v := f.variables[name]; {
		case !ncclenv.ChoosesNetwork(name) || f.expanded[name] || v.Line == 0 || v.branches != nil:
		case !v.exported:
			f.mistakes.AddAt(v.Place, finding.Warn, code.EnvMisplaced, name, "It is set but not exported, so the job's programs do not see it.", "Put 'export' before it.")
		case v.after == f.commands && f.commands > 0:
			f.mistakes.AddAt(v.Place, finding.Warn, code.EnvMisplaced, name, "It is set after the last command that could use it.", "Move it above the command that starts the job.")
		}
	}
}

func (f *follower) place(node syntax.Node) finding.Place {
	return finding.Place{File: f.file, Line: f.lineOf(node.Pos())}
}

func (f *follower) statements(list []*syntax.Stmt) {
	for _, s := range list {
		if f.statement(s); f.err != nil {
			return
		}
	}
}

func (f *follower) statement(s *syntax.Stmt) {
	f.depth++
	defer func() { f.depth-- }()
	if f.steps++; f.steps > maxSteps || f.depth > maxDepth || len(f.variables) > maxVariables {
		f.err = ErrTooLong
	}
	switch {
	case !f.spend(statementWork+len(s.Redirs)) || f.exited || f.returned:
	case s.Background:
		f.apart(func() { f.compound(s) })
	default:
		f.compound(s)
	}
}

func (f *follower) compound(s *syntax.Stmt) {
	switch cmd := s.Cmd.(type) {
	case *syntax.CallExpr:
		if !f.batchScript(s.Redirs) {
			f.call(cmd, s.Redirs)
		}
	case *syntax.DeclClause:
		f.declare(cmd)
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll {
			f.apart(func() { f.statement(cmd.X) })
			f.apart(func() { f.statement(cmd.Y) })
			return
		}
		f.statement(cmd.X)
		// After 'cd dir &&' the rest is meant to run. After a test it may not be.
		f.branch(cmd.Op == syntax.OrStmt || cmd.Op == syntax.AndStmt && isTest(cmd.X), cmd.Y)
	case *syntax.Block:
		f.statements(cmd.Stmts)
	case *syntax.Subshell:
		f.apart(func() { f.statements(cmd.Stmts) })
	case *syntax.IfClause:
		for clause := cmd; clause != nil; clause = clause.Else {
			f.spend(1)
			f.branch(clause != cmd, clause.Cond...)
			f.branch(true, clause.Then...)
		}
	case *syntax.CaseClause:
		f.spend(len(cmd.Items))
		for _, item := range cmd.Items {
			f.branch(true, item.Stmts...)
		}
	case *syntax.WhileClause:
		f.branch(false, slices.Concat(cmd.Cond, cmd.Do)...)
	case *syntax.ForClause:
		if loop, ok := cmd.Loop.(*syntax.WordIter); ok && f.spendOn(loop.Name.Value) {
			delete(f.variables, loop.Name.Value)
		}
		f.branch(false, cmd.Do...)
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			f.statement(cmd.Stmt)
		}
	case *syntax.FuncDecl:
		if cmd.Name != nil && f.spendOn(cmd.Name.Value) {
			f.functions[cmd.Name.Value] = cmd.Body
		}
	}
}

func isTest(s *syntax.Stmt) bool {
	switch cmd := s.Cmd.(type) {
	case *syntax.TestClause, *syntax.ArithmCmd:
		return true
	case *syntax.BinaryCmd:
		return isTest(cmd.Y) || isTest(cmd.X)
	case *syntax.CallExpr:
		return s.Negated || len(cmd.Args) > 0 && slices.Contains([]string{"[", "test", "grep", "command", "which"}, cmd.Args[0].Lit())
	}
	return false
}

func (f *follower) branch(conditional bool, list ...*syntax.Stmt) {
	outer, guarded := f.conditional, f.guarded
	f.conditional, f.guarded = outer || conditional, true
	f.statements(list)
	f.conditional, f.guarded = outer, guarded
}

func (f *follower) function(body *syntax.Stmt) {
	outer := f.shadowed
	f.shadowed = make(map[string]*variable)
	f.statement(body)
	for name, hidden := range f.shadowed {
		if delete(f.variables, name); hidden != nil {
			f.variables[name] = *hidden
		}
	}
	f.shadowed, f.returned = outer, false
}

// apart follows another process, whose changes do not come back.
func (f *follower) apart(follow func()) {
	variables, memlock, lineOf, exportAll := maps.Clone(f.variables), f.memlock, f.lineOf, f.exportAll
	f.spend(len(variables))
	follow()
	f.variables, f.memlock, f.lineOf, f.exportAll = variables, memlock, lineOf, exportAll
	f.exited, f.returned = false, false
}
