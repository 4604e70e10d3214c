package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
	"github.com/verbena-rdma/verbena/internal/promise"
)

func TestCommandPromise(t *testing.T) {
	var items []string
	walk(newRootCommand(), func(cmd *cobra.Command) {
		path := cmd.CommandPath()
		items = append(items, path)
		for _, word := range cmd.ValidArgs {
			word, _, _ = strings.Cut(word, "\t") // a description may follow
			items = append(items, path+" "+word)
		}
		cmd.InitDefaultVersionFlag()
		for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) { items = append(items, describeFlag(cmd, flag)...) })
		}
	})
	promise.Keep(t, "../../api/command.txt", items)
}

// describeFlag gives the shorthand and each choice a line, so that adding one breaks nothing.
func describeFlag(cmd *cobra.Command, flag *pflag.Flag) (lines []string) {
	if flag.Hidden && flag.Name != session.FarEndFlag { // which another release's cp passes
		return nil
	}
	name := cmd.CommandPath() + " --" + flag.Name
	if flag.Shorthand != "" {
		lines = append(lines, name+" -"+flag.Shorthand)
	}
	if flag.NoOptDefVal != "" {
		return append(lines, name)
	}
	complete, hasChoices := cmd.GetFlagCompletionFunc(flag.Name)
	if !hasChoices {
		return append(lines, name+"=VALUE")
	}
	choices, _ := complete(cmd, nil, "")
	for _, choice := range choices {
		lines = append(lines, name+"="+choice)
	}
	return lines
}
