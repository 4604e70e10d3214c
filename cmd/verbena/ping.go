package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/rping"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

func newPingCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ping HOST[:PORT]",
		Short: "Check that RDMA works to another machine",
		Long: `Check that RDMA works to a machine that runs 'verbena serve', or rdma-core's
'rping -s' with an -S of at least this size.

In each ping the server READs new data from this machine and WRITEs it back, and
every byte is compared. With the messages between, that takes four round trips,
so use 'verbena bench --mode lat' to measure latency.`,
		Example: `  verbena ping pc2
  verbena ping -c 3 -s 60000 192.168.1.20:9000
  verbena ping pc2 --key-file lab.key
  verbena ping -c 1 --pcap ping.pcap fd00::2`,
		Args:              oneHost,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	count := flags.IntP("count", "c", 0, "stop after `N` pings (default: at Ctrl-C)")
	bytes, interval := size.Bytes(rping.DefaultSize), seconds(time.Second)
	flags.VarP(&bytes, "size", "s", fmt.Sprintf("bytes in a ping, from %d to %d", rping.MinSize, rping.MaxSize))
	flags.VarP(&interval, "interval", "i", "time between pings; a bare number is seconds")
	asJSON := flags.Bool("json", false, "print only a summary, as JSON")
	conn := addConnFlags(cmd).addPartitionFlags(cmd)
	conn.key = addKeyFlag(cmd, "encrypt with this key, which the server has too")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *count < 0 {
			return usageErrorf("--count cannot be negative")
		}
		if err := rping.CheckSize(int64(bytes)); err != nil {
			return usageErrorf("--size: %w", err)
		}
		return conn.withConfig(cmd, func(cfg verbena.Config) error {
			opts := rping.Options{Count: *count, Size: int(bytes), Interval: time.Duration(interval), Timeout: cfg.PeerTimeout}
			return runPing(cmd, cfg, args[0], opts, *asJSON)
		})
	}
	return cmd
}

func runPing(cmd *cobra.Command, cfg verbena.Config, host string, opts rping.Options, asJSON bool) error {
	conn, err := cfg.Dial(cmd.Context(), host)
	if err != nil {
		return err
	}
	defer conn.Close() // its error would add nothing: every reply has been counted
	out, info := &checkedWriter{w: cmd.OutOrStdout()}, conn.Info()
	if !asJSON {
		printConnection(out, info)
		opts.OnEcho = func(seq int, elapsed time.Duration) {
			fmt.Fprintf(out, "%d bytes from %s: seq=%d time=%s ms\n", opts.Size, info.RemoteAddr.Addr(), seq, pingTime(elapsed))
		}
	}
	summary, err := rping.Ping(cmd.Context(), conn, opts)
	if asJSON {
		return withOutputErrors(err, printJSON(out, newPingDocument(info, opts.Size, summary)))
	}
	printPingSummary(out, host, summary)
	return withOutputErrors(err, out.err)
}

func inUnits(d, unit time.Duration) float64 { return float64(d) / float64(unit) }

// pingTime gives milliseconds to three figures, as ping does.
func pingTime(d time.Duration) string {
	ms, decimals := inUnits(d, time.Millisecond), 3
	for _, roundsUp := range []float64{0.9995, 9.995, 99.95} {
		if ms >= roundsUp {
			decimals--
		}
	}
	return fmt.Sprintf("%.*f", decimals, ms)
}

func printPingSummary(w io.Writer, host string, s rping.Summary) {
	fmt.Fprintf(w, "\n--- %s ping statistics ---\n", host)
	fmt.Fprintf(w, "%d sent, %d verified, time %dms\n", s.Sent, s.Verified, s.Elapsed.Milliseconds())
	if s.Verified > 0 {
		const ms = time.Millisecond
		fmt.Fprintf(w, "rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms\n",
			inUnits(s.Min, ms), inUnits(s.Avg(), ms), inUnits(s.Max, ms), inUnits(s.Mdev(), ms))
	}
}

type pingDocument struct {
	report.Connection
	Size     int      `json:"size"`
	Sent     int      `json:"sent"`
	Verified int      `json:"verified"`
	Min      *float64 `json:"min_us"`
	Avg      *float64 `json:"avg_us"`
	Max      *float64 `json:"max_us"`
	Mdev     *float64 `json:"mdev_us"`
}

func newPingDocument(info verbena.Info, bytes int, s rping.Summary) pingDocument {
	d := pingDocument{Connection: report.NewConnection(version(), info), Size: bytes, Sent: s.Sent, Verified: s.Verified}
	if s.Verified > 0 {
		us := func(t time.Duration) *float64 { return new(inUnits(t, time.Microsecond)) }
		d.Min, d.Avg, d.Max, d.Mdev = us(s.Min), us(s.Avg()), us(s.Max), us(s.Mdev())
	}
	return d
}
