package shell

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

const (
	// unknown stands in a value for what only running would tell. It is itself an
	// unset variable, so it stays unknown through 'bash -c'.
	unknown = "${_unknown_}"
	// A longer value is unknown: A=$A$A doubles on every line.
	maxValue = 16 << 10
)

// Known reports whether all of an argument is.
func Known(text string) bool { return len(text) <= maxValue && !strings.Contains(text, unknown) }

func (f *follower) set(name, value string, at finding.Place, export bool) {
	if !f.spendOn(name) {
		return
	}
	old, existed := f.variables[name]
	v := variable{Setting: ncclenv.Setting{Value: value, Place: at}, exported: export || old.exported || f.exportAll, after: f.commands}
	if f.conditional {
		if v.branches = slices.Clone(old.branches); v.branches == nil && existed {
			v.branches = append(v.branches, old.Setting)
		}
		if len(v.branches) < maxBranches {
			v.branches = append(v.branches, v.Setting)
		}
		v.Value = unknown
	}
	f.variables[name] = v
}

func (f *follower) assign(a *syntax.Assign, export bool) {
	if a.Name == nil {
		return
	}
	value := f.expand(a.Value)
	if a.Array != nil {
		var elements []string
		for _, element := range a.Array.Elems {
			elements = append(elements, f.expand(element.Value))
		}
		value = " " + strings.Join(elements, " ")
	}
	if a.Append {
		value = f.lookUp(a.Name.Value) + value
		f.spendOn(value)
	}
	if a.Index != nil || len(value) > maxValue {
		value = unknown
	}
	f.set(a.Name.Value, value, f.place(a), export)
}

func (f *follower) declare(d *syntax.DeclClause) {
	export, unexport := d.Variant.Value == "export", false
	for i, a := range d.Args {
		if a.Name != nil && !f.spendOn(a.Name.Value) {
			return
		}
		if a.Name != nil && d.Variant.Value == "local" {
			f.shadow(a.Name.Value)
		}
		switch word := f.expand(a.Value); {
		case !a.Naked:
			f.assign(a, export)
		case a.Name != nil && i+1 < len(d.Args) && d.Args[i+1].Name == nil && strings.HasPrefix(f.expand(d.Args[i+1].Value), "="):
			f.noteSpaced(a.Name.Value, a)
			return
		case a.Name != nil:
			if v, isSet := f.variables[a.Name.Value]; isSet || export {
				if !isSet {
					v.Value = unknown
				}
				v.exported = export || v.exported && !unexport
				f.variables[a.Name.Value] = v
			}
		case strings.HasPrefix(word, "-"):
			unexport = export && word == "-n"
			export = export && !unexport || strings.Contains(word, "x")
		default:
			if name, value, found := strings.Cut(word, "="); found { // export "A=1"
				f.set(name, value, f.place(a), export)
			}
		}
	}
}

// enterApptainer gives a container the variables that are named for it.
func (f *follower) enterApptainer() {
	for _, prefix := range []string{"SINGULARITYENV_", "APPTAINERENV_"} { // the newer wins
		for name, v := range maps.Clone(f.variables) {
			if inner, found := strings.CutPrefix(name, prefix); found && v.exported {
				f.variables[inner] = v
			}
		}
	}
}

func (f *follower) shadow(name string) {
	if _, done := f.shadowed[name]; done || f.shadowed == nil {
		return
	}
	f.shadowed[name] = nil
	if v, isSet := f.variables[name]; isSet {
		f.shadowed[name] = &v
	}
}

func (f *follower) noteSpaced(name string, at syntax.Node) {
	if ncclenv.ChoosesNetwork(name) {
		f.mistakes.AddAt(f.place(at), finding.Warn, code.EnvInvalid, name, "With a space before the =, the shell does not set it.", "Write export "+name+"=VALUE, with no spaces.")
	}
}

func (f *follower) lookUp(name string) string {
	f.expanded[name] = true
	if v, isSet := f.variables[name]; isSet {
		return v.Value
	}
	return unknown
}

func (f *follower) expand(word *syntax.Word) string {
	if !f.spend(1) || word == nil {
		return ""
	}
	return f.expandParts(word.Parts, false)
}

var (
	quotedEscapes = strings.NewReplacer(`\"`, `"`, `\$`, `$`, `\\`, `\`, "\\`", "`", "\\\n", "")
	bareEscapes   = strings.NewReplacer(`\\`, `\`, "\\\n", "", `\`, "")
)

func (f *follower) expandParts(parts []syntax.WordPart, quoted bool) string {
	if !f.spend(len(parts)) { // all of them, as splits looks at those past maxValue too
		return unknown
	}
	var text strings.Builder
	for _, part := range parts {
		piece := f.expandPart(part, quoted)
		if !f.spendOn(piece) || text.Len()+len(piece) > maxValue {
			return unknown
		}
		text.WriteString(piece)
	}
	return text.String()
}

func (f *follower) expandPart(part syntax.WordPart, quoted bool) string {
	switch part := part.(type) {
	case *syntax.Lit:
		f.spendOn(part.Value) // which escapes may shrink to nothing
		if quoted {
			return quotedEscapes.Replace(part.Value)
		}
		if f.joined == nil && strings.Contains(part.Value, "\u00a0") { // from a web page; to a shell it is a letter
			f.joined = fmt.Errorf("line %d has a no-break space, which joins words; type a plain one", f.lineOf(part.Pos()))
		}
		return bareEscapes.Replace(part.Value)
	case *syntax.SglQuoted:
		return part.Value
	case *syntax.DblQuoted:
		return f.expandParts(part.Parts, true)
	case *syntax.ParamExp:
		return f.expandParameter(part)
	}
	return unknown
}

// expandParameter takes a default as the value: it is what the script gives unless told otherwise.
func (f *follower) expandParameter(p *syntax.ParamExp) string {
	if p.Param == nil || !f.spendOn(p.Param.Value) {
		return unknown
	}
	name, value := p.Param.Value, f.variables[p.Param.Value].Value
	defaults := p.Exp != nil && (p.Exp.Op == syntax.DefaultUnset || p.Exp.Op == syntax.DefaultUnsetOrNull)
	assigns := p.Exp != nil && (p.Exp.Op == syntax.AssignUnset || p.Exp.Op == syntax.AssignUnsetOrNull)
	switch {
	case defaults && value == "":
		return f.expand(p.Exp.Word)
	case assigns && value == "":
		f.set(name, f.expand(p.Exp.Word), f.place(p), false)
		return f.variables[name].Value
	}
	value = f.lookUp(name)
	if p.Exp != nil && !defaults && !assigns || p.Excl || p.Length || p.Slice != nil || p.Repl != nil || p.Index != nil && !isWholeArray(p) {
		return unknown
	}
	return value
}

func isWholeArray(p *syntax.ParamExp) bool {
	index, ok := p.Index.(*syntax.Word)
	return ok && (index.Lit() == "@" || index.Lit() == "*")
}

// splits reports whether a word becomes several arguments, as $COMMAND and "${OPTIONS[@]}" do.
func splits(word *syntax.Word) bool {
	return slices.ContainsFunc(word.Parts, func(part syntax.WordPart) bool {
		if quoted, ok := part.(*syntax.DblQuoted); ok && len(quoted.Parts) == 1 {
			p, ok := quoted.Parts[0].(*syntax.ParamExp)
			return ok && isWholeArray(p)
		}
		_, bare := part.(*syntax.ParamExp)
		return bare
	})
}
