package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/bench/runs"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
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

--via measures write and read over several links at once, and shows each link's
share. Give it each of the server's addresses, or the word all to find them. The
run goes on if a link fails. Messages are then 1 MiB by default, and -q is the
connections on each link.

Between two soft ends the wire is iwarp, on TCP. --mtu, --dcqcn, --cc, --timeline
and --pcap are about the UDP wires, and so pick one of those.

The last lines explain the best bandwidth: the limit that the link's rate and the
headers set, CPU use and loss at both ends, and the one setting that would help,
if the evidence points to one.`,
		Example: `  verbena bench
  verbena bench pc2 --op write -s 1M -D 10 --min-gbps 9
  verbena bench pc2 --op send --mode lat -a --json
  verbena bench pc2 --verify -b -q 8
  verbena bench pc2 --via all
  verbena bench pc2 --via 10.0.0.2 --via 10.0.1.2
  verbena bench pc2 --gpu 0 --remote-gpu 0 -s 1M
  verbena bench pc2 --op register --gpu 0
  verbena bench pc2 -a --tcp --html report.html
  verbena bench pc2 --op write --mode bw -D 5 --tos 104 --timeline --html cc.html
  verbena bench --compare before.json after.json --html change.html`,
	}
	flags := addBenchFlags(cmd)
	conn := addConnFlags(cmd).addPartitionFlags(cmd)
	conn.key = addKeyFlag(cmd, "encrypt with this key, which the server has too")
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
		for _, name := range []string{"mtu", "dcqcn", "cc"} {
			if conn.wire == verbena.WireIWARP && cmd.Flags().Changed(name) {
				return usageErrorf("--%s needs a UDP wire: iwarp runs on TCP, which has no RDMA MTU and no DCQCN", name)
			}
		}
		for _, name := range []string{"mtu", "dcqcn", "cc", "timeline"} {
			if conn.key.path != "" && cmd.Flags().Changed(name) {
				return usageErrorf("--%s needs a UDP wire, and those cannot encrypt; leave out --key-file", name)
			}
		}
		if err := checkViaFlags(cmd, opts.Via); err != nil {
			return err
		}
		return conn.withConfig(cmd, func(cfg verbena.Config) error {
			cfg.MTU, cfg.TrafficClass, cfg.DCQCN = flags.mtu, uint8(flags.congestion.tos), flags.congestion.dcqcn()
			// These two ask about DCQCN without changing it.
			if cfg.Wire == verbena.WireAuto && (opts.Timeline || cmd.Flags().Changed("dcqcn")) {
				softwire.KeepOnUDP(&cfg)
			}
			client := bench.Client{Config: cfg, Options: opts}
			if len(args) > 0 {
				client.Address = args[0]
			}
			if len(args) > 0 || len(opts.Via) > 0 && opts.Via[0] != bench.ViaAll {
				return runBench(cmd, client, flags)
			}
			server, err := bench.StartLocalServer(cmd.Context(), cfg, opts)
			if err != nil {
				return err
			}
			defer server.Close()
			client.Address, client.Config.Wire = server.Addr.String(), server.Wire
			return runBench(cmd, client, flags)
		})
	}
	return cmd
}

// checkViaFlags checks those that are not among bench's options.
func checkViaFlags(cmd *cobra.Command, via []string) error {
	switch changed := cmd.Flags().Changed; {
	case len(via) == 0:
	case changed("dcqcn") || changed("cc"):
		return usageErrorf("--via cannot set the server's congestion control; leave out --dcqcn and --cc, or measure one link without --via")
	case changed("device") && (len(via) > 1 || via[0] == bench.ViaAll):
		return usageErrorf("with --via, each link's address chooses its device; leave out --device")
	}
	return nil
}

func runBench(cmd *cobra.Command, client bench.Client, flags *benchFlags) error {
	out := &checkedWriter{w: cmd.OutOrStdout()}
	table := runs.NewTable(out, client.Options)
	if !flags.json {
		client.OnConnect = func(info verbena.Info) { printConnection(out, info) }
		client.OnGPUs, client.OnResult, client.OnTCPResult = table.PrintGPUs, table.Print, table.PrintTCP
	}
	origin := runs.NewOrigin(client.Address)
	outcome, err := client.Run(cmd.Context())
	if len(outcome.Results) == 0 {
		return withOutputErrors(err, out.err)
	}
	run := runs.New(version(), client.Options, outcome)
	run.Origin = origin
	if !flags.json {
		table.PrintSummary(run)
		return withOutputErrors(err, out.err, flags.html.write(run.Page))
	}
	if outcome.TCPErr != nil {
		client.Config.Warn("the TCP baseline failed: " + outcome.TCPErr.Error())
	}
	return withOutputErrors(err, printJSON(out, run), flags.html.write(run.Page))
}

type benchFlags struct {
	opts       bench.Options
	mtu        int
	congestion benchCongestionFlags
	json       bool
	html       pageFile
	compare    bool
}

func addBenchFlags(cmd *cobra.Command) *benchFlags {
	f := new(benchFlags)
	o, flags := &f.opts, cmd.Flags()
	flags.Var((*opList)(&o.Ops), "op", "any of write,read,send,atomic (default: all), or register alone")
	flags.Var((*modeFlag)(&o.Mode), "mode", "bandwidth or latency (default: both; bw with -b, -q, -t or --min-gbps)")
	flags.VarP((*size.Bytes)(&o.Size), "size", "s", fmt.Sprintf("bytes in a message (default: %v for bw, %v for lat)",
		size.Bytes(bench.DefaultBandwidthSize), size.Bytes(bench.DefaultLatencySize)))
	flags.BoolVarP(&o.AllSizes, "all", "a", false, "measure every power of two from 2 B to 8 MiB")
	flags.Uint64VarP(&o.Iters, "iters", "n", 0, "measure `N` messages on each connection, in place of a time")
	flags.VarP((*seconds)(&o.Duration), "duration", "D",
		fmt.Sprintf("time for each measurement; a bare number is seconds (default: %v, half with -a)", bench.DefaultDuration))
	flags.IntVarP(&o.Conns, "qp", "q", 0, "use `N` connections (queue pairs) at once (default: 1)")
	flags.IntVarP(&o.Depth, "tx-depth", "t", 0,
		fmt.Sprintf("keep up to `N` messages in flight on each connection (default: %d)", bench.DefaultDepth))
	flags.VarP((*mtuFlag)(&f.mtu), "mtu", "m", "RDMA MTU: 256, 512, 1024, 2048 or 4096 (default: the path's largest)")
	flags.BoolVarP(&o.Bidirectional, "bidirectional", "b", false, "post from both ends, and add the two directions")
	flags.BoolVar(&o.Verify, "verify", false, "check every byte where it lands")
	flags.Float64Var(&o.MinGbps, "min-gbps", 0,
		"exit 1 if an operation's best size is below `GBPS`, in Gb/s; atomic counts only when alone")
	flags.Var(gpuFlag{&o.GPU}, "gpu", "keep this end's messages in the memory of NVIDIA GPU `N`")
	flags.Var(gpuFlag{&o.RemoteGPU}, "remote-gpu", "keep the server's messages in the memory of its GPU `N`")
	flags.Var((*viaList)(&o.Via), "via", "use the link to the server's `ADDR`; may be repeated, or be all")
	flags.BoolVar(&o.TCP, "tcp", false, "also measure one TCP stream to the same server")
	f.congestion.add(cmd)
	flags.BoolVar(&o.Timeline, "timeline", false, "record both ends' rate, marks, CNPs and pauses over time, for --html and --json")
	flags.BoolVar(&f.json, "json", false, "print the results as JSON")
	flags.Var(&f.html, "html", "also write a self-contained page with charts")
	flags.BoolVar(&f.compare, "compare", false,
		fmt.Sprintf("measure nothing, and set files that --json wrote side by side; at most %v each", runs.MaxFileSize))

	// Zero stands for the default, which the text above gives in words.
	flags.Lookup("size").DefValue, flags.Lookup("duration").DefValue = "0", "0"
	for name, words := range map[string][]string{
		"op": {"write", "read", "send", "atomic", "register"}, "mode": {"bw", "lat"}, "mtu": {"256", "512", "1024", "2048", "4096"},
	} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	}
	return f
}

func (f *benchFlags) options(cmd *cobra.Command) (bench.Options, error) {
	o := f.opts
	for _, flag := range []struct {
		name   string
		isZero bool
	}{
		{"size", o.Size == 0},
		{"iters", o.Iters == 0},
		{"duration", o.Duration == 0},
		{"qp", o.Conns == 0},
		{"tx-depth", o.Depth == 0},
	} {
		if flag.isZero && cmd.Flags().Changed(flag.name) {
			return o, usageErrorf("--%s must be more than 0", flag.name)
		}
	}
	if err := o.Check(); err != nil {
		return o, usageErrorf("%w", err)
	}
	if err := f.congestion.dcqcn().Check(); err != nil {
		return o, usageErrorf("--cc: %w", err)
	}
	return o, nil
}

// An opList is a flag of operations. It may be repeated.
type opList []bench.Op

func (*opList) Type() string { return "LIST" }

func (l *opList) String() string {
	names := make([]string, len(*l))
	for i, op := range *l {
		names[i] = op.String()
	}
	return strings.Join(names, ",")
}

func (l *opList) Set(text string) error {
	for word := range strings.SplitSeq(strings.ToLower(text), ",") {
		var op bench.Op
		if err := op.UnmarshalText([]byte(strings.TrimSpace(word))); err != nil {
			return err
		}
		if !slices.Contains(*l, op) {
			*l = append(*l, op)
		}
	}
	return nil
}

// A viaList is a flag of addresses. It may be repeated.
type viaList []string

func (*viaList) Type() string     { return "ADDR" }
func (l *viaList) String() string { return strings.Join(*l, ",") }

func (l *viaList) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		if word = strings.TrimSpace(word); strings.EqualFold(word, bench.ViaAll) {
			word = bench.ViaAll
		}
		if !slices.Contains(*l, word) {
			*l = append(*l, word)
		}
	}
	return nil
}

type modeFlag bench.Mode

func (*modeFlag) Type() string { return "bw|lat" }

func (m *modeFlag) String() string {
	if *m == 0 {
		return ""
	}
	return bench.Mode(*m).String()
}

func (m *modeFlag) Set(text string) error {
	return (*bench.Mode)(m).UnmarshalText([]byte(strings.ToLower(strings.TrimSpace(text))))
}

type benchCongestionFlags struct {
	tos    tosFlag
	state  string
	params ccFlag
}

func (f *benchCongestionFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(&f.tos, "tos", "traffic class of both ends' packets: four times the DSCP, so 104 for DSCP 26")
	addChoiceFlag(cmd, &f.state, "dcqcn", "the soft provider's congestion control, at both ends", "on", "off")
	cmd.Flags().Var(&f.params, "cc", "set a DCQCN parameter at both ends, such as rp_ai_rate=10; may be repeated")
}

func (f *benchCongestionFlags) dcqcn() verbena.DCQCN {
	return verbena.DCQCN{Off: f.state == "off", Params: f.params}
}

type tosFlag uint8

func (*tosFlag) Type() string     { return "N" }
func (t *tosFlag) String() string { return strconv.Itoa(int(*t)) }

func (t *tosFlag) Set(text string) error {
	digits, base := strings.ToLower(strings.TrimSpace(text)), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, 8)
	if err != nil {
		return errors.New("a traffic class is from 0 to 255: four times the DSCP, plus the ECN bits")
	}
	*t = tosFlag(n)
	return nil
}

// A gpuFlag is a GPU's number, which stays nil unless it is given.
type gpuFlag struct{ index **int }

func (gpuFlag) Type() string { return "N" }

func (f gpuFlag) String() string {
	if *f.index == nil {
		return ""
	}
	return strconv.Itoa(**f.index)
}

func (f gpuFlag) Set(text string) error {
	index, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("give a GPU's number in CUDA, such as 0")
	}
	*f.index = &index
	return nil
}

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
