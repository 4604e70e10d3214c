package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

// ignoreFlag has the codes of the findings that the user expects.
type ignoreFlag []string

func addIgnoreFlag(cmd *cobra.Command) *ignoreFlag {
	ignored := new(ignoreFlag)
	cmd.Flags().Var(ignored, "ignore", "report findings with this `CODE` only as info; may be repeated, or a list with commas")
	return ignored
}

func (f *ignoreFlag) Set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); !code.Exists(name) {
			return fmt.Errorf("no finding has the code %q; take it from the report, where it follows FAIL or WARN", name)
		}
		*f = append(*f, name)
	}
	return nil
}

func (f *ignoreFlag) String() string { return strings.Join(*f, ",") }
func (f *ignoreFlag) Type() string   { return "stringSlice" }

// apply keeps an ignored finding in the report, so that nothing falls back silently.
func (f *ignoreFlag) apply(findings []finding.Finding) []finding.Finding {
	for i, found := range findings {
		if found.Severity != finding.Info && slices.Contains(*f, string(found.Code)) {
			findings[i].Severity, findings[i].Evidence, findings[i].Fix = finding.Info, "Ignored. "+found.Evidence, ""
		}
	}
	return findings
}
