package main

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena/internal/app/run"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/host"
)

func newRunCommand() *cobra.Command {
	var interfaces []string
	cmd := &cobra.Command{
		Use:   "run [-d IFACE[,IFACE]] [--] COMMAND [ARG...]",
		Short: "Run an RDMA program with no RDMA hardware (Linux only)",
		Long: `Run an unmodified program that uses libibverbs or librdmacm on the soft provider.

The program and its children see one RoCEv2 device for each network interface,
such as verbena_eth0, and no real card. Loopback is left out if there is another,
and connections to 127.0.0.1 work without it. Signals and the exit status are the
program's own. Set VERBENA_DEBUG=1 to see why a verb fails.`,
		Example: `  verbena run -- ibv_devinfo
  verbena run -- ib_write_bw          # on one machine
  verbena run -- ib_write_bw pc1      # on the other, or the same
  verbena run -d eth1 -- ibstat       # only this interface`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the program to run")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return runProgram(cmd, interfaces, args) },
	}
	cmd.Flags().StringSliceVarP(&interfaces, "device", "d", nil,
		"list only the devices of these network `interfaces`, in this order; may be repeated")
	cmd.Flags().SetInterspersed(false) // flags after the program's name are its own
	return cmd
}

func runProgram(cmd *cobra.Command, interfaces, args []string) error {
	if runtime.GOOS != "linux" {
		return errors.New("run works only on Linux")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	libraries, err := run.Find(run.Folders(self))
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("device") && len(interfaces) == 0 {
		interfaces = []string{""} // as from an unset shell variable, which must not mean all
	}
	env, err := run.ChooseDevices(os.Environ(), interfaces, args)
	if err != nil {
		return err
	}
	warnOfHiddenDevices(cmd, host.Live())
	signal.Reset() // a SIGINT that was ignored, as for a script's background job, stays so
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	return libraries.Exec(args, env)
}

func warnOfHiddenDevices(cmd *cobra.Command, machine host.Machine) {
	devices, _ := machine.Devices() // if they cannot be listed, there is no warning
	var names []string
	for _, d := range devices {
		names = append(names, termtext.Escape(d.Name))
	}
	if len(names) > 0 {
		cmd.PrintErrf("verbena: warning: hiding %s from the program, which gets the soft provider; "+
			"to use this machine's RDMA devices, start it without 'verbena run'\n", strings.Join(names, ", "))
	}
}
