package main

import (
	"fmt"
	"io"
	"net/netip"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/cp"
	"github.com/verbena-rdma/verbena/internal/app/transfer/progress"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

// maxCpLimit is a terabit a second, in Kbit/s.
const maxCpLimit = 1 << 30

func newCpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp [-r] SRC... DST",
		Short: "Copy files to or from another machine",
		Long: `Copy files to or from another machine, which is written [USER@]HOST:PATH as for
scp. Your ssh starts Verbena there, and the data then goes by RDMA, encrypted.
If no data port can be reached, it warns and goes through ssh.

Times, symbolic links, empty folders and holes are kept. So are modes, except
where they would let more people in. A file gets its name only when it is whole
and on the disk. To resume a copy, run it again.`,
		Example: `  verbena cp disk.img pc2:
  verbena cp -r ann@pc2:/data/photos .
  verbena cp -r --via 10.0.0.2 -P 2222 models pc2:/srv
  verbena cp --via all disk.img pc2:`,
	}
	var opts cp.Options
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&opts.Recursive, "recursive", "r", false, "copy folders and all that they hold")
	checkFarEndFlags := addFarEndFlags(cmd, &opts.Options)
	sshPort := flags.Uint16P("ssh-port", "P", 0, "ssh's `PORT`")
	limit := flags.Uint64P("limit", "l", 0, "send at most `KBIT` Kbit/s, of 1,024 bits as for scp")
	quiet := flags.BoolP("quiet", "q", false, "print only warnings and errors")
	asJSON := flags.Bool("json", false, "print only a summary, as JSON")
	flags.BoolP("preserve", "p", false, "changes nothing, as modes and times are always kept")
	farEnd := addFarEndFlag(cmd)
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
		if err := checkFarEndFlags(); err != nil {
			return err
		}
		if flags.Changed("limit") && (*limit == 0 || *limit > maxCpLimit) {
			return usageErrorf("-l takes 1 to %d Kbit/s; for no limit, leave it out", maxCpLimit)
		}
		if opts.Limit = int64(*limit) * 1024 / 8; *sshPort != 0 {
			opts.ShellFlags = []string{"-p", strconv.Itoa(int(*sshPort))}
		}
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
		opts.Connected = func(ch *channel.Channel) tree.Progress {
			printChannel(out, plan.Host, ch)
			bar.Store(progress.Start(stderr))
			return bar.Load()
		}
	}
	result, err := cp.Copy(cmd.Context(), plan, opts)
	if b := bar.Load(); b != nil {
		b.Stop()
		printCpSummary(out, result, err == nil)
		if err == nil {
			printCpShares(out, result.Via)
		}
		if lost := result.NotKept.Names(); lost != nil {
			fmt.Fprintf(stderr, "note: not kept: %s; to keep those, use rsync -aHAX -e 'verbena rsh'\n", strings.Join(lost, ", "))
		}
	}
	if asJSON && err == nil {
		return printJSON(out, newCpDocument(plan.Host, result))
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

func printCpShares(w io.Writer, links []channel.Link) {
	for _, s := range newCpShares(links) {
		fmt.Fprintf(w, "  via %s from %s: %s, %.0f%%", s.Remote, s.Local, size.Bytes(s.Bytes).Rounded(), 100*s.Share)
		if s.Drops == 1 {
			fmt.Fprint(w, ", failed once")
		} else if s.Drops > 1 {
			fmt.Fprintf(w, ", failed %d times", s.Drops)
		}
		fmt.Fprintln(w)
	}
}

func cpCount(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

type cpDocument struct {
	report.Connection
	Files   int64     `json:"files"`
	Folders int64     `json:"folders"`
	Links   int64     `json:"links"`
	Moved   int64     `json:"moved_bytes"`
	Reused  int64     `json:"reused_bytes"`
	Seconds float64   `json:"seconds"`
	Via     []cpShare `json:"via,omitzero"`
	NotKept []string  `json:"not_kept,omitzero"`
}

// A cpShare is what one of several links carried.
type cpShare struct {
	Local  netip.Addr `json:"local"`
	Remote netip.Addr `json:"remote"`
	Bytes  int64      `json:"bytes"`
	Share  float64    `json:"share"`
	Drops  int        `json:"drops"`
}

func newCpShares(links []channel.Link) (shares []cpShare) {
	var total int64
	for _, link := range links {
		total += link.Bytes
	}
	for _, link := range links {
		if link.Worked() {
			local, remote := link.Info.LocalAddr.Addr(), link.Info.RemoteAddr.Addr()
			shares = append(shares, cpShare{local, remote, link.Bytes, float64(link.Bytes) / float64(max(total, 1)), link.Drops})
		}
	}
	return shares
}

func newCpDocument(host string, r cp.Result) cpDocument {
	connection := report.NewConnection(version(), r.Info)
	if r.ThroughSSH {
		connection.Peer, connection.Provider = host, "ssh"
	}
	return cpDocument{
		Connection: connection,
		Files:      r.Files, Folders: r.Folders, Links: r.Links, Moved: r.Moved, Reused: r.Reused, Seconds: r.Elapsed.Seconds(),
		Via: newCpShares(r.Via), NotKept: r.NotKept.Names(),
	}
}
