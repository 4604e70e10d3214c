package main

import (
	"fmt"
	"io"
	"net"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/firewall"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/app/transfer/cp"
	"github.com/verbena-rdma/verbena/internal/app/transfer/progress"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

func newCpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp [-r] SRC... DST",
		Short: "Copy files to or from another machine",
		Long: `Copy files to or from another machine, which is written [USER@]HOST:PATH as for
scp. Your ssh starts Verbena there, and the data then goes by RDMA, encrypted.

Times, symbolic links, empty folders and holes are kept. So are modes, except
where they would let more people in. A file gets its name only when it is whole
and on the disk. To resume a copy, run it again.`,
		Example: `  verbena cp disk.img pc2:
  verbena cp -r ann@pc2:/data/photos .
  verbena cp -r --via 10.0.0.2 -e 'ssh -p 2222' models pc2:/srv`,
	}
	var opts cp.Options
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&opts.Recursive, "recursive", "r", false, "copy folders and all that they hold")
	rsh := flags.StringP("rsh", "e", "", "start the far end with `CMD` in place of ssh")
	flags.StringVar(&opts.RemoteVerbena, "remote-verbena", "verbena", "the `PATH` of verbena at the far end")
	flags.StringVar(&opts.Via, "via", "", "send the data to the far end's `ADDR`, when ssh uses another link")
	flags.Uint16Var(&opts.Port, "port", 0,
		fmt.Sprintf("the far end's data `PORT`, for TCP and UDP (default: the first free one of %d to %d)", firewall.FirstCopyPort, firewall.LastCopyPort))
	flags.BoolVar(&opts.NoEncrypt, "no-encrypt", false, "on a trusted network: authenticate the data, but leave it readable")
	quiet := flags.BoolP("quiet", "q", false, "print only warnings and errors")
	asJSON := flags.Bool("json", false, "print only a summary, as JSON")
	flags.BoolP("preserve", "p", false, "changes nothing, as modes and times are always kept")
	farEnd := flags.Bool(cp.FarEndFlag, false, "")
	_ = flags.MarkHidden(cp.FarEndFlag)
	conn := addConnFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *farEnd {
			signal.Ignore(syscall.SIGPIPE) // when ssh has gone there are still files to close
			return cp.ServeFarEnd(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		}
		plan, err := cp.NewPlan(args)
		if err != nil {
			return usageError{err}
		}
		if opts.Shell, err = cp.SplitCommand(*rsh); err != nil {
			return usageErrorf("-e: %w", err)
		}
		if _, _, err := net.SplitHostPort(opts.Via); err == nil {
			return usageErrorf("--via takes a name or an address; give the port with --port")
		}
		opts.Via = strings.Trim(opts.Via, "[]")
		return conn.withConfig(cmd, func(cfg verbena.Config) error {
			opts.Config = cfg
			return runCp(cmd, plan, opts, *quiet, *asJSON)
		})
	}
	return cmd
}

func runCp(cmd *cobra.Command, plan cp.Plan, opts cp.Options, quiet, asJSON bool) error {
	out, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	// The bar starts late, as ssh may first ask for a password.
	var bar atomic.Pointer[progress.Bar]
	opts.Config.Warn = func(message string) {
		if b := bar.Load(); b != nil {
			fmt.Fprintf(b, "warning: %s\n", termtext.Escape(message))
		} else {
			warn(cmd, message)
		}
	}
	if !quiet && !asJSON {
		opts.Measure = termtext.CanRedraw(stderr)
		opts.Connected = func(info verbena.Info) tree.Progress {
			printConnection(out, info)
			bar.Store(progress.Start(stderr))
			return bar.Load()
		}
	}
	result, err := cp.Copy(cmd.Context(), plan, opts)
	if b := bar.Load(); b != nil {
		b.Stop()
		printCpSummary(out, result, err == nil)
	}
	if asJSON && err == nil {
		return printJSON(out, newCpDocument(result))
	}
	return err
}

func printCpSummary(w io.Writer, r cp.Result, complete bool) {
	what := "incomplete"
	if complete {
		what = "copied " + cpCount(r.Files, "file")
		if r.Folders > 0 {
			what += ", " + cpCount(r.Folders, "folder")
		}
		if r.Links > 0 {
			what += ", " + cpCount(r.Links, "link")
		}
	}
	protection := report.DescribeProtection(r.Info.Encrypted)
	fmt.Fprintf(w, "%s: %s in %.2f s, %s, %s",
		what, size.Bytes(r.Moved).Rounded(), r.Elapsed.Seconds(), progress.Rate(r.Moved, r.Elapsed), protection)
	if r.Reused > 0 {
		fmt.Fprintf(w, "; %s was already there", size.Bytes(r.Reused).Rounded())
	}
	fmt.Fprintln(w)
}

func cpCount(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

type cpDocument struct {
	report.Connection
	Files   int64   `json:"files"`
	Folders int64   `json:"folders"`
	Links   int64   `json:"links"`
	Moved   int64   `json:"moved_bytes"`
	Reused  int64   `json:"reused_bytes"`
	Seconds float64 `json:"seconds"`
}

func newCpDocument(r cp.Result) cpDocument {
	return cpDocument{
		Connection: report.NewConnection(version(), r.Info),
		Files:      r.Files, Folders: r.Folders, Links: r.Links, Moved: r.Moved, Reused: r.Reused, Seconds: r.Elapsed.Seconds(),
	}
}
