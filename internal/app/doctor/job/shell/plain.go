package shell

import (
	"regexp"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// program is a name that people give to programs, unlike "steps:", "FROM", "The" or "-".
var program = regexp.MustCompile(`^([a-z_./~][\w./+-]*|[:[]|)$`)

// IsPlain reports whether text is shell whose commands all look like commands. Being
// valid shell proves little: so are most Makefiles, and much prose.
func IsPlain(text string) bool {
	parsed, err := parse(text)
	return err == nil && !slices.ContainsFunc(parsed.Stmts, func(s *syntax.Stmt) bool {
		call, ok := s.Cmd.(*syntax.CallExpr)
		return ok && (len(call.Args) > 0 && !program.MatchString(call.Args[0].Lit()) || len(call.Args) > 1 && call.Args[1].Lit() == "=")
	})
}
