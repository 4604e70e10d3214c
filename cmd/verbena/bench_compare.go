package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/verbena-rdma/verbena/internal/app/bench/runs"
)

func checkCompareArgs(cmd *cobra.Command, files []string) (err error) {
	if len(files) < 2 || len(files) > runs.MaxCompared {
		return usageErrorf("--compare takes from 2 to %d files that --json wrote", runs.MaxCompared)
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "compare" && flag.Name != "html" {
			err = usageErrorf("--compare measures nothing, so it takes --html but not --%s", flag.Name)
		}
	})
	page, _ := os.Stat(cmd.Flag("html").Value.String())
	for _, file := range files {
		if run, _ := os.Stat(file); os.SameFile(run, page) {
			return usageErrorf("--html would overwrite the run %s; name another file", file)
		}
	}
	return err
}

func runCompare(cmd *cobra.Command, files []string, page pageFile) error {
	comparison, err := runs.Compare(files)
	if err != nil {
		return err
	}
	out := &checkedWriter{w: cmd.OutOrStdout()}
	for _, section := range comparison.Sections() {
		section.Print(out)
	}
	return errors.Join(out.err, page.write(comparison.Page))
}
