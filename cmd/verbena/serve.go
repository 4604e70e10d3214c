package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/serve"
)

type serveFlags struct {
	serve.Options
	listen        string
	quiet         bool
	exitWithStdin bool
	keyOnStdin    bool
}

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer ping, bench, doctor, mesh and rping clients",
		Long: fmt.Sprintf(`Answer 'verbena ping', 'verbena bench', 'verbena doctor peer' and rdma-core's
'rping -c', many at once, until interrupted. The clients choose everything. A
firewall should let in TCP %d for iWARP, UDP %[1]d for the direct wire, and
UDP 4791 for RoCE.

Without a key there is no authentication, so only loopback, private and on-link
addresses are served unless --allow names others. A request above a limit is
refused, and the client is told why. Each connection counts %[2]v towards
--max-memory, on top of the buffers that it asks for. Clients never get more than
this process may have under its cgroup, its ulimits and the machine's available memory.

With --key-file it serves those who have the key, from any address, and nobody
else. Their traffic is encrypted, on TCP. Only the probes that they order with mesh
and doctor peer use the plain wires and the devices, so --provider, --device and
--wire are then about those, and --allow is about the metrics.

With a key or --token it also takes orders from 'verbena mesh --hosts', to measure
the path to other servers that have the same.`, verbena.DefaultPort, serve.ConnectionOverhead),
		Example: `  verbena serve
  verbena serve --listen 192.168.1.20:9000
  verbena serve --allow 203.0.113.0/24 --max-memory 2G
  verbena serve --key-file lab.key
  verbena serve --metrics :9174
  VERBENA_TOKEN=$(cat token) verbena serve`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := &serveFlags{Options: serve.Options{Limits: serve.DefaultLimits}}
	flags := cmd.Flags()
	flags.StringVarP(&f.listen, "listen", "l", fmt.Sprintf(":%d", verbena.DefaultPort),
		"listen on `ADDR`, which is [HOST][:PORT]; port 0 picks a free one")
	flags.Var(&f.Allow, "allow", "also serve this network or address; may be repeated")
	flags.BoolVar(&f.AllowGPU, "allow-gpu", false, "let clients open this machine's GPUs, with 'bench --remote-gpu'")
	flags.IntVar(&f.Limits.Connections, "max-connections", f.Limits.Connections, "serve at most `N` connections at once")
	flags.Var(&f.Limits.Size, "max-size", "the most memory for one request")
	flags.Var(&f.Limits.Memory, "max-memory", "the most memory for all clients together")
	flags.StringVar(&f.Metrics, "metrics", "", "serve Prometheus metrics at http://`ADDR`/metrics; ADDR is [HOST]:PORT")
	token := addTokenFlag(cmd, "take part in the meshes of those who know this `SECRET`")
	conn := addConnFlags(cmd).addPartitionFlags(cmd)
	conn.key, conn.probes = addKeyFlag(cmd, "serve only those who have this key, from any address, and encrypt"), true

	// These are for a parent process, such as bench with no HOST.
	flags.BoolVar(&f.quiet, "quiet", false, "do not log clients")
	flags.BoolVar(&f.exitWithStdin, "exit-with-stdin", false, "exit when standard input closes")
	flags.BoolVar(&f.keyOnStdin, "key-on-stdin", false, "read the key's bytes from standard input")
	_ = flags.MarkHidden("key-on-stdin")
	_ = flags.MarkHidden("quiet")
	_ = flags.MarkHidden("exit-with-stdin")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch f.Token, err = token(); {
		case err != nil:
			return err
		case conn.key.path != "" && cmd.Flags().Changed("allow") && !cmd.Flags().Changed("metrics"):
			return usageErrorf("with --key-file, the key alone decides who is served; leave out --allow")
		case f.Limits.Connections < 1:
			return usageErrorf("--max-connections must be more than 0")
		case f.Limits.Size < 1:
			return usageErrorf("--max-size must be more than 0")
		case f.Limits.Memory < 1:
			return usageErrorf("--max-memory must be more than 0")
		case cmd.Flags().Changed("metrics") && !hasPort(f.Metrics):
			return usageErrorf("--metrics needs an address with a port, such as :9174 or 127.0.0.1:9174")
		}
		return conn.withConfig(cmd, func(cfg verbena.Config) error { return runServe(cmd, cfg, f) })
	}
	return cmd
}

func hasPort(address string) bool {
	_, port, _ := net.SplitHostPort(address)
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}

func runServe(cmd *cobra.Command, cfg verbena.Config, f *serveFlags) error {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	if f.keyOnStdin {
		cfg.Key = make([]byte, verbena.KeySize)
		if _, err := io.ReadFull(cmd.InOrStdin(), cfg.Key); err != nil {
			return fmt.Errorf("read the key: %w", err)
		}
	}
	if f.exitWithStdin {
		go func() {
			_, _ = io.Copy(io.Discard, cmd.InOrStdin())
			stop()
		}()
	}
	if !f.quiet {
		f.Log = newLog(cmd.ErrOrStderr())
	}
	server, err := serve.Listen(cfg, f.listen, f.Options)
	if err != nil {
		return err
	}
	// Parent processes read the address from the third word of this line.
	if cfg.Key != nil {
		cfg.Wire = verbena.WireIWARP
	}
	fmt.Fprintf(cmd.OutOrStdout(), "listening on %s (provider %s, wire %s, %s)\n",
		server.Addr(), server.Providers(), cfg.Wire, report.DescribeProtection(cfg.Key != nil))
	if addr := server.MetricsAddr(); addr != nil {
		fmt.Fprintf(cmd.OutOrStdout(), "metrics at http://%s/metrics\n", addr)
	}
	return server.Serve(ctx)
}
