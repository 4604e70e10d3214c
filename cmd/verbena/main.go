// Verbena sets up, tests, measures and uses RDMA between two machines.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ensureTwoProcs()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first Ctrl-C cleans up, and a second one kills
	os.Exit(execute(ctx, newRootCommand()))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "verbena",
		Short: "RDMA between any two machines, with no special hardware and no root",
		Example: `  verbena serve          # on one machine
  verbena ping pc2       # on the other
  verbena bench pc2`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("verbena {{.Version}}\n")
	root.AddCommand(
		newServeCommand(),
		newPingCommand(),
		newBenchCommand(),
		newKeygenCommand(),
		newDevicesCommand(),
		newDoctorCommand(),
		newSetupCommand(),
		newCpCommand(),
		newPipeCommand(),
		newRshCommand(),
		newRunCommand(),
		newMeshCommand(),
		newLabCommand(),
		newDiskCommand(),
		newVersionCommand(),
	)
	root.SetFlagErrorFunc(explainFlagError)
	addBuiltInCommands(root)
	walk(root, func(cmd *cobra.Command) {
		cmd.Flags().SortFlags = false // they are in order of importance
		cmd.Flags().VisitAll(readAsDecimal)
	})
	return root
}

// addBuiltInCommands adds cobra's help and completion, which left alone succeed with any argument.
func addBuiltInCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				return cmp.Or(err, cobra.NoArgs(topic, rest))
			}
		case "completion":
			cmd.Example = "  source <(verbena completion bash)"
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}

// ensureTwoProcs raises GOMAXPROCS on a machine with one CPU. With no idle processor,
// Go's monitor thread takes ours away during each call into a driver, and then
// wakes every 20 µs to do so again. That doubled the latency on rxe.
func ensureTwoProcs() {
	if runtime.GOMAXPROCS(0) == 1 && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(2)
	}
}
