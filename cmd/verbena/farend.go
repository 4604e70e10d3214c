package main

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena/internal/app/firewall"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
)

// addFarEndFlags adds the flags of a command that starts its far end through ssh. The
// function returned checks them, and completes opts.
func addFarEndFlags(cmd *cobra.Command, opts *session.Options) (check func() error) {
	flags := cmd.Flags()
	shell := flags.StringP("rsh", "e", "", "start the far end with `CMD` in place of ssh")
	flags.StringVar(&opts.RemoteVerbena, "remote-verbena", "verbena", "the `PATH` of verbena at the far end")
	via := flags.StringSlice("via", nil, "send the data to the far end's `ADDR`, when ssh uses another link;\n"+
		"repeat it for several links, or give 'all' for every network that the ends share")
	flags.Uint16Var(&opts.Port, "port", 0,
		fmt.Sprintf("the far end's data `PORT`, for TCP and UDP (default: the first free one of %d to %d)", firewall.FirstCopyPort, firewall.LastCopyPort))
	flags.BoolVar(&opts.NoEncrypt, "no-encrypt", false, "on a trusted network: authenticate the data, but leave it readable")

	return func() (err error) {
		if opts.Shell, err = session.SplitCommand(*shell); err != nil {
			return usageErrorf("-e: %w", err)
		}
		opts.Via, opts.AllLinks, err = parseFarAddresses(*via)
		return err
	}
}

// addFarEndFlag adds the flag by which the near end starts the far one.
func addFarEndFlag(cmd *cobra.Command) *bool {
	farEnd := cmd.Flags().Bool(session.FarEndFlag, false, "")
	_ = cmd.Flags().MarkHidden(session.FarEndFlag)
	return farEnd
}

// printChannel prints a first line for each link that is up.
func printChannel(w io.Writer, host string, ch *channel.Channel) {
	links := ch.Links()
	if ch.OnStream() {
		fmt.Fprintf(w, "connected to %s: through ssh, without RDMA\n", host)
	} else if links == nil {
		printConnection(w, ch.Info())
	}
	for _, link := range links {
		if link.Worked() {
			printConnection(w, link.Info)
		}
	}
}

func parseFarAddresses(via []string) (hosts []string, all bool, err error) {
	for _, host := range via {
		_, _, noPort := net.SplitHostPort(host)
		switch host = strings.Trim(host, "[] "); {
		case noPort == nil, host == "":
			return nil, false, usageErrorf("--via takes a name or an address; give the port with --port")
		case strings.EqualFold(host, "all") && len(via) == 1:
			return nil, true, nil
		case strings.EqualFold(host, "all"):
			return nil, false, usageErrorf("--via all finds the links by itself; give it alone, or list the addresses")
		case slices.Contains(hosts, host):
			return nil, false, usageErrorf("--via %s is given twice; name each link once", host)
		}
		hosts = append(hosts, host)
	}
	return hosts, false, nil
}
