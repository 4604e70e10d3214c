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
With no RDMA device it speaks RoCE on UDP 4791, which a firewall must let in.
With --wire iwarp it serves siw initiators on the TCP port of --listen instead.

Whoever is allowed can read and overwrite everything, and nothing is encrypted.
A host NQN is no authentication: any host can claim any name.`,
		Example: `  verbena disk games.img --size 100G --allow 192.168.1.0/24
  verbena disk games.img --wire iwarp --allow 192.168.1.30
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
	conn := addConnFlagsWithWires(cmd, "auto is roce, on UDP 4791; iwarp is on TCP", verbena.WireAuto, verbena.WireIWARP, verbena.WireRoCE)
	flags.Lookup("pcap").Usage = "write the soft provider's packets to `FILE` for Wireshark"

	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		switch {
		case runtime.GOOS != "linux":
			return errors.New("disk works only on Linux")
		case len(paths) == 0:
			return usageErrorf("name a file or a block device to serve")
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
	wire, device := "", "rxe if it has no RDMA card"
	if target.Wire() != "" {
		wire = fmt.Sprint(", wire ", target.Wire())
	}
	if target.Wire() == verbena.WireIWARP {
		device = "siw if it has no iWARP device"
	}
	fmt.Fprintf(w, "listening on %v (provider %s%s, not encrypted) as %s\n", target.Addr(), target.Providers(), wire, target.NQN())
	for i, disk := range target.Disks() {
		info, access := disk.Info(), ""
		if info.ReadOnly {
			access = ", read-only"
		}
		fmt.Fprintf(w, "namespace %d: %s, %s%s, UUID %s\n", i+1, termtext.Escape(disk.Path()),
			(size.Bytes(info.Blocks) * size.Bytes(info.BlockSize)).Rounded(), access, nvmeof.FormatUUID(info.UUID))
	}
	fmt.Fprintf(w, "\nOn the other machine, as root (the first line adds %s):\n\n", device)
	for _, line := range target.Recipe() {
		fmt.Fprintf(w, "  %s\n", line)
	}
}
