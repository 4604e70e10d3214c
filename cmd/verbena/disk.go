package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

func newDiskCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "disk FILE|DEVICE...",
		Short: "Serve files or block devices as NVMe disks (Linux only)",
		Long: `Serve raw images or block devices to other machines, as an NVMe over Fabrics
target, until interrupted. It prints the commands that connect a Linux machine.
With no RDMA device it needs UDP 4791, which a firewall must let in.

Whoever is allowed can read and overwrite everything, and nothing is encrypted.
A host NQN is no authentication: any host can claim any name.`,
		Example: `  verbena disk games.img --size 100G --allow 192.168.1.0/24
  verbena disk debian.iso --read-only --allow-any
  verbena disk /dev/zvol/tank/vm1 --listen 10.0.0.1 --allow 10.0.0.2`,
	}
	opts := nvmeof.Options{Version: version()}
	flags := cmd.Flags()
	flags.Var(&opts.Allow, "allow", "serve the host with this name, or this network or address; may be repeated")
	flags.BoolVar(&opts.AllowAny, "allow-any", false, "serve every host that can reach this machine")
	flags.Var(&opts.Size, "size", "create a FILE that does not exist, sparse and this large")
	flags.Lookup("size").DefValue = "0" // which help leaves out
	flags.BoolVar(&opts.ReadOnly, "read-only", false, "refuse writes")
	flags.BoolVar(&opts.Raw, "raw", false, "serve a disk's bytes even if they look like a qcow2, VMDK or other image")
	flags.StringVarP(&opts.Listen, "listen", "l", fmt.Sprintf(":%d", nvmeof.DefaultPort), "listen on `ADDR`, which is [HOST][:PORT]")
	flags.Var(&opts.NQN, "nqn", "the name that hosts connect to (default: one that follows from the disks)")
	conn := addConnFlags(cmd)
	_ = flags.MarkHidden("wire")
	flags.Lookup("pcap").Usage = "write the soft provider's packets to `FILE` for Wireshark"

	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		switch {
		case runtime.GOOS != "linux":
			return errors.New("disk works only on Linux")
		case len(paths) == 0:
			return usageErrorf("name a file or a block device to serve")
		case conn.wire == verbena.WireDirect:
			return usageErrorf("--wire direct cannot carry a disk: initiators speak standard RoCE only")
		case flags.Changed("size") && opts.Size < 1:
			return usageErrorf("--size must be more than 0")
		}
		opts.Paths, opts.Log = paths, newLog(cmd.ErrOrStderr())
		return conn.withConfig(cmd, func(cfg verbena.Config) error {
			target, err := nvmeof.Listen(cmd.Context(), cfg, opts)
			if err != nil {
				return err
			}
			printTarget(cmd.OutOrStdout(), target)
			return target.Serve(cmd.Context())
		})
	}
	return cmd
}

func printTarget(w io.Writer, target *nvmeof.Target) {
	fmt.Fprintf(w, "listening on %v (provider %s) as %s\n", target.Addr(), target.Providers(), target.NQN())
	for i, disk := range target.Disks() {
		info, access := disk.Info(), ""
		if info.ReadOnly {
			access = ", read-only"
		}
		fmt.Fprintf(w, "namespace %d: %s, %s%s, UUID %s\n", i+1, termtext.Escape(disk.Path()),
			(size.Bytes(info.Blocks) * size.Bytes(info.BlockSize)).Rounded(), access, nvmeof.FormatUUID(info.UUID))
	}
	fmt.Fprint(w, "\nOn the other machine, as root (the first line adds rxe if it has no RDMA card):\n\n")
	for _, line := range target.Recipe() {
		fmt.Fprintf(w, "  %s\n", line)
	}
}
