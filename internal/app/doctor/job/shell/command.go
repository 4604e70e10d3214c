package shell

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

const maxCommands = 1000

var (
	launchers = strings.Fields("srun mpirun mpiexec mpiexec.hydra torchrun torch.distributed.run torch.distributed.launch deepspeed accelerate horovodrun")
	// bystanders never use NCCL.
	bystanders = strings.Fields(`: [ test true false echo printf cd pwd wait sleep date hostname ls cat tee grep sed awk sort head tail
		mkdir rm cp mv ln touch chmod tar rsync trap shift which type printenv module ml scontrol squeue sacct nvidia-smi`)
	shells     = []string{"sh", "bash", "dash", "zsh"}
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
)

// Runs returns the arguments after a program's name, wherever in the command that is.
func (c Command) Runs(programs ...string) (args []string, found bool) {
	i := slices.IndexFunc(c.Args, func(arg string) bool { return slices.Contains(programs, path.Base(arg)) })
	return c.Args[i+1:], i >= 0
}

// Option returns the value of the last of some options, as "-N 2", "-N2" or "--nodes=2".
func Option(args []string, names ...string) (value string, found bool) {
	for i, arg := range args {
		for _, name := range names {
			switch rest, has := strings.CutPrefix(arg, name); {
			case !has:
			case rest == "" && i+1 < len(args):
				value, found = args[i+1], true
			case strings.HasPrefix(rest, "="):
				value, found = rest[1:], true
			case len(name) == 2 && rest != "":
				value, found = rest, true
			}
		}
	}
	return value, found
}

func (f *follower) call(call *syntax.CallExpr, redirects []*syntax.Redirect) {
	if len(call.Args) == 0 {
		for _, a := range call.Assigns {
			f.assign(a, false)
		}
		return
	}
	if name := call.Args[0].Lit(); name == "echo" || name == "printf" {
		defer func(joined error) { f.joined = joined }(f.joined) // a message may have any spaces
	}
	var args []string
	var words []*syntax.Word // that gave each
	for _, word := range call.Args {
		fields := []string{f.expand(word)}
		if splits(word) {
			fields = strings.Fields(fields[0])
		}
		for _, field := range fields {
			args, words = append(args, field), append(words, word)
		}
		if !f.spend(argumentWork * len(fields)) {
			return
		}
	}
	if len(args) == 0 || f.builtIn(call, args) {
		return
	}
	if body := f.functions[args[0]]; body != nil && len(call.Assigns) == 0 {
		f.function(body)
		return
	}
	f.apart(func() {
		for _, a := range call.Assigns {
			f.assign(a, true)
		}
		if body := f.functions[args[0]]; body != nil {
			f.function(body)
		} else {
			f.run(args, words, redirects)
		}
	})
}

// builtIn follows a command that starts no program.
func (f *follower) builtIn(call *syntax.CallExpr, args []string) bool {
	switch name, rest := args[0], args[1:]; {
	case name == "unset":
		for _, name := range rest {
			if f.conditional {
				f.set(name, unknown, f.place(call), false)
			} else {
				delete(f.variables, name)
			}
		}
	case name == "set":
		f.setOptions(rest)
	case name == "ulimit":
		for i := 1; i < len(rest) && !f.conditional; i++ {
			if strings.HasPrefix(rest[i-1], "-") && strings.HasSuffix(rest[i-1], "l") && !strings.HasPrefix(rest[i], "-") {
				f.memlock = ncclenv.Setting{Value: rest[i], Place: f.place(call)}
			}
		}
	case (name == "source" || name == ".") && len(rest) > 0:
		if file := strings.ReplaceAll(rest[0], unknown, "..."); len(f.Sourced) < maxBranches && !slices.Contains(f.Sourced, file) {
			f.Sourced = append(f.Sourced, file)
		}
	case name == "return":
		f.returned = !f.guarded && f.shadowed != nil
	case name == "eval" && len(rest) > 0:
		lineOf := f.lineOf
		f.nested(strings.Join(rest, " "), call.Args[len(call.Args)-1])
		f.lineOf = lineOf
	case name == "exit":
		f.exited = !f.guarded
	case len(rest) > 0 && strings.HasPrefix(rest[0], "="):
		f.noteSpaced(name, call)
	default:
		return f.functions[name] == nil && slices.Contains(bystanders, name) || name == "env" && len(rest) == 0
	}
	return true
}

// setOptions follows set, whose -a exports all that is assigned after it.
func (f *follower) setOptions(args []string) {
	for i, arg := range args {
		switch {
		case arg == "--":
			return
		case arg == "allexport" && i > 0:
			f.exportAll = strings.HasPrefix(args[i-1], "-")
		case strings.IndexAny(arg, "-+") == 0 && strings.Contains(arg, "a"):
			f.exportAll = arg[0] == '-'
		}
	}
}

// run follows a program, with the settings and any script among its arguments.
func (f *follower) run(args []string, words []*syntax.Word, redirects []*syntax.Redirect) {
	f.takeSettings(args, words)
	if _, contained := (Command{Args: args}).Runs("apptainer", "singularity"); contained {
		f.enterApptainer()
	}
	c := f.command(f.place(words[0]), args)
	f.commands++
	before := f.commands
	if after, isShell := c.Runs(shells...); isShell {
		if i := ScriptIndex(after); i >= 0 {
			f.nested(after[i], words[len(args)-len(after)+i])
		} else if len(redirects) > 0 && redirects[0].Hdoc != nil {
			f.nested(f.expandParts(redirects[0].Hdoc.Parts, true), redirects[0].Hdoc)
		}
	}
	c.Wraps = f.commands > before
	_, onlyLooks := c.Runs("hostname", "nvidia-smi", "rocm-smi", "amd-smi") // as a script does to see that its nodes are up
	switch _, launches := c.Runs(launchers...); {
	case onlyLooks && !c.Wraps && !slices.ContainsFunc(args, func(arg string) bool { return path.Ext(arg) == ".py" || path.Ext(arg) == ".sh" }):
	case len(f.Commands) >= maxCommands:
		f.err = ErrTooLong
	case launches:
		if f.last != nil && c.Wraps {
			f.keep(*f.last)
		}
		f.keep(c)
		f.last = nil
	case !c.Wraps:
		f.last = &c
	}
}

// ScriptIndex finds the script among a shell's arguments: the first after -c that is
// no option. It returns -1 if there is none.
func ScriptIndex(args []string) int {
	flag := slices.IndexFunc(args, func(arg string) bool { return scriptFlag.MatchString(arg) || strings.HasSuffix(arg, ".sh") })
	if flag < 0 || !scriptFlag.MatchString(args[flag]) { // a -c after a file is that file's
		return -1
	}
	for i := flag + 1; i < len(args); i++ {
		isValue := strings.HasPrefix(args[i-1], "-") && strings.HasSuffix(args[i-1], "o") // as in -o pipefail
		if !isValue && !strings.HasPrefix(args[i], "-") {
			return i
		}
	}
	return -1
}

// nested follows a script that is an argument. One that is no valid shell is left alone.
func (f *follower) nested(text string, word *syntax.Word) {
	// The parser takes hundreds of bytes for a command, however short.
	if !f.spend(argumentWork * len(text)) {
		return
	}
	parsed, err := parse(text)
	if err != nil {
		return
	}
	first, last := f.lineOf(word.Pos()), f.lineOf(word.End())
	f.lineOf = func(pos syntax.Pos) int { return min(first+int(pos.Line())-1, last) }
	f.last = nil
	f.statements(parsed.Stmts)
}

// batchScript follows a here-document that has directives, as after sbatch or 'cat >job.sh'.
func (f *follower) batchScript(redirects []*syntax.Redirect) bool {
	for _, r := range redirects {
		if r.Hdoc == nil || len(f.embedded) == maxCommands {
			continue
		}
		if text := f.expandParts(r.Hdoc.Parts, true); strings.Contains(text, "#SBATCH") {
			f.embedded = append(f.embedded, [2]int{f.lineOf(r.Hdoc.Pos()), f.lineOf(r.Hdoc.End())})
			f.apart(func() { f.nested(text, r.Hdoc) })
			return true
		}
	}
	return false
}

func (f *follower) command(at finding.Place, args []string) Command {
	c := Command{Place: at, Args: args, Settings: ncclenv.Settings{}, Branches: map[string][]ncclenv.Setting{}, Memlock: f.memlock}
	for name, v := range f.variables {
		switch {
		case !v.exported || !f.spend(argumentWork+len(name)/4) || !ncclenv.Concerns(name):
		case v.branches != nil:
			c.Branches[name] = slices.DeleteFunc(slices.Clone(v.branches), func(s ncclenv.Setting) bool { return !Known(s.Value) })
		case Known(v.Value):
			c.Settings[name] = v.Setting
		}
	}
	return c
}
