package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

// A usageError is a mistake in the command line that only the command can see.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usageErrorf makes a command exit with status 2. Any other error gives 1.
func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// A statusError makes a command exit with a status of its own. With no cause, nothing is printed.
type statusError struct {
	status int
	cause  error
}

func (e statusError) Error() string { return fmt.Sprint(cmp.Or[any](e.cause, e.status)) }

var errInterrupted = errors.New("interrupted")

// withOutputErrors joins a run's error with those of outputs that could not be written.
// It replaces a cancellation, for which execute would print only "interrupted".
func withOutputErrors(err error, outputErrs ...error) error {
	outputErr := errors.Join(outputErrs...)
	if outputErr != nil && errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	return errors.Join(err, outputErr)
}

// execute runs the command line, reports any error, and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	var started bool // cobra's own errors have no type, but all come before RunE
	walk(root, func(cmd *cobra.Command) { noteStart(cmd, &started) })
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitSuccess
	}
	if own, ok := errors.AsType[statusError](err); ok {
		if own.cause != nil {
			cmd.PrintErrf("verbena: %s\n", oneLine(err))
		}
		return own.status
	}
	if !started || isUsageError(err) {
		problem := strings.Replace(oneLine(err), verbena.ErrInvalid.Error()+": ", "", 1) // it adds nothing here
		cmd.PrintErrf("verbena: %s (see '%s --help')\n", problem, cmd.CommandPath())
		return exitUsage
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	cmd.PrintErrf("verbena: %s\n", oneLine(err))
	return exitFailure
}

// isUsageError includes what the library finds wrong in an address or an option.
func isUsageError(err error) bool {
	_, ours := errors.AsType[usageError](err)
	return ours || errors.Is(err, verbena.ErrInvalid)
}

func noteStart(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
}

// explainFlagError replaces the words of package strconv, which name its functions.
func explainFlagError(_ *cobra.Command, err error) error {
	number, ok := errors.AsType[*strconv.NumError](err)
	if !ok {
		return err
	}
	advice := "write a whole number"
	switch {
	case errors.Is(number, strconv.ErrRange):
		advice = "the number is too large"
	case number.Func == "ParseUint":
		advice = "write a whole number, from 0"
	case number.Func == "ParseFloat":
		advice = "write a number, with no unit"
	case number.Func == "ParseBool":
		advice = "it takes no value, or true or false"
	}
	return errors.New(strings.Replace(err.Error(), number.Error(), advice, 1))
}

// lineBreaks are those of cobra's suggestions and of errors.Join.
var lineBreaks = strings.NewReplacer("\n\n", ". ", "?\n\t", "? ", "\n\t", ", ", "\n", "; ")

func oneLine(err error) string {
	return termtext.Escape(lineBreaks.Replace(strings.TrimSpace(err.Error())))
}
