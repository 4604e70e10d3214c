package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// A checkedWriter keeps its first error, so that results can be printed as they come and checked once.
type checkedWriter struct {
	w   io.Writer
	err error
}

func (c *checkedWriter) Write(p []byte) (n int, _ error) {
	if c.err == nil {
		n, c.err = c.w.Write(p)
	}
	return n, c.err
}

// printConnection prints a command's first line: whom it reached, and how.
func printConnection(w io.Writer, info verbena.Info) {
	fmt.Fprintf(w, "connected to %s: provider %s, device %s, %s, %s\n",
		info.RemoteAddr, info.Provider, termtext.Escape(info.Device), report.DescribeWire(info), report.DescribeProtection(info.Encrypted))
}

func warn(cmd *cobra.Command, message string) {
	cmd.PrintErrf("warning: %s\n", termtext.Escape(message))
}

// newLog returns what prints a server's lines, with the time.
func newLog(w io.Writer) func(line string) {
	logger := log.New(w, "", log.LstdFlags)
	return func(line string) { logger.Print(line) }
}

// printJSON prints the one document of --json.
func printJSON(w io.Writer, document any) error {
	text, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, termtext.EscapeJSON(string(text)))
	return err
}
