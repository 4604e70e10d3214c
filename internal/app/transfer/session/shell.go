package session

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// ShellCommand returns the command that takes [USER@]HOST and a command line.
func (o Options) ShellCommand(tool Tool) []string {
	if len(o.Shell) == 0 {
		return slices.Concat(tool.SSH, o.ShellFlags)
	}
	return slices.Concat(o.Shell, o.ShellFlags)
}

// windowsProgram is a path with a drive or a backslash, and with nothing that
// cmd.exe, PowerShell or sh would act on.
var windowsProgram = regexp.MustCompile(`^([A-Za-z]:|[\pL\pN ._/-]*\\)[\pL\pN ._/\\-]*[\pL\pN]$`)

// farCommand is all that the far shell sees. Paths and the key go through standard input.
func farCommand(program, tool string) (string, error) {
	if inHome, ok := strings.CutPrefix(program, "~/"); ok {
		program = "./" + inHome
	}
	quoted, err := syntax.Quote(program, syntax.LangPOSIX)
	if err != nil || strings.HasPrefix(program, "-") {
		return "", fmt.Errorf("%q cannot be the far end's program", program)
	}
	if windowsProgram.MatchString(program) { // cmd.exe knows no single quotes
		if quoted = program; strings.Contains(program, " ") {
			quoted = `"` + program + `"`
		}
	}
	return quoted + " " + tool + " --" + FarEndFlag, nil
}
