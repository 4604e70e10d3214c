package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/bench/runs"
)

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench [HOST[:PORT] | --compare FILE FILE...]",
		Short: "Measure RDMA bandwidth and latency",
		Long: `Measure RDMA bandwidth and latency to a machine that runs 'verbena serve'. With
no HOST, the server is a second process on this machine. The short flags are
perftest's, and only this end needs them.

Bandwidth counts payload that completed, after a warm-up. Latency follows
perftest: half a ping-pong's round trip for write and send, and the whole round
trip for read and atomic. An atomic is a fetch-and-add of 8 bytes.

--verify gives each message new contents and checks them where they land. That
work is part of the time, so the figures are lower.

--gpu and --remote-gpu measure write and read with an end's messages in GPU
memory. The time includes the copy or flush that each message needs there.
--remote-gpu needs a server that was started with --allow-gpu.

--op register times a write from memory that was registered once, against one
that registers its memory, and one that also allocates it.

The last lines explain the best bandwidth: the limit that the link's rate and the
MTU set, CPU use and loss at both ends, and the one setting that would help, if
the evidence points to one.`,
		Example: `  verbena bench
  verbena bench pc2 --op write -s 1M -D 10 --min-gbps 9
  verbena bench pc2 --op send --mode lat -a --json
  verbena bench pc2 --verify -b -q 8
  verbena bench pc2 --gpu 0 --remote-gpu 0 -s 1M
  verbena bench pc2 --op register --gpu 0
  verbena bench pc2 -a --tcp --html report.html
  verbena bench pc2 --op write --mode bw -D 5 --tos 104 --timeline --html cc.html
  verbena bench --compare before.json after.json --html change.html`,
	}
	flags := addBenchFlags(cmd)
	conn := addConnFlags(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if flags.compare {
			return checkCompareArgs(cmd, args)
		}
		return atMostOneHost(cmd, args)
	}
	cmd.ValidArgsFunction = func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		if flags.compare {
			return []string{"json"}, cobra.ShellCompDirectiveFilterFileExt
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.compare {
			return runCompare(cmd, args, flags.html)
		}
		opts, err := flags.options(cmd)
		if err != nil {
			return err
		}
		return conn.withConfig(cmd, func(cfg verbena.Config) error {
			cfg.MTU, cfg.TrafficClass, cfg.DCQCN = flags.mtu, uint8(flags.congestion.tos), flags.congestion.dcqcn()
			return withBenchServer(cmd.Context(), cfg, opts, args, func(address string) error {
				return runBench(cmd, bench.Client{Config: cfg, Address: address, Options: opts}, flags)
			})
		})
	}
	return cmd
}

// withBenchServer calls run with the host that args name, or else with a server of our own.
func withBenchServer(ctx context.Context, cfg verbena.Config, opts bench.Options, args []string, run func(address string) error) error {
	if len(args) > 0 {
		return run(args[0])
	}
	server, err := bench.StartLocalServer(ctx, cfg, opts)
	if err != nil {
		return err
	}
	defer server.Close()
	return run(server.Addr.String())
}

func runBench(cmd *cobra.Command, client bench.Client, flags *benchFlags) error {
	out := &checkedWriter{w: cmd.OutOrStdout()}
	table := runs.NewTable(out, client.Options)
	if !flags.json {
		client.OnConnect = func(info verbena.Info) { printConnection(out, info) }
		client.OnGPUs, client.OnResult, client.OnTCPResult = table.PrintGPUs, table.Print, table.PrintTCP
	}
	outcome, err := client.Run(cmd.Context())
	if len(outcome.Results) == 0 {
		return withLosses(err, out.err)
	}
	run := runs.New(version(), client.Options, outcome)
	if !flags.json {
		table.PrintSummary(run)
		return withLosses(err, out.err, flags.html.write(run.Page))
	}
	if outcome.TCPErr != nil {
		client.Config.Warn("the TCP baseline failed: " + outcome.TCPErr.Error())
	}
	return withLosses(err, printJSON(out, run), flags.html.write(run.Page))
}
