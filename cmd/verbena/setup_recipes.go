package main

import (
	"errors"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena/internal/app/setup"
	"github.com/verbena-rdma/verbena/internal/host"
)

const ethernetMTUAdvice = "4200 or more fits RDMA's largest packets"

func (f *setupFlags) softCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "soft",
		Short: "Socket buffers and the firewall, for the soft provider",
		Long: `Let TCP 7174, UDP 7174 and UDP 4791 through the firewall: the ports of the
iwarp, direct and roce wires. Also raise the limits on socket buffers, which
slow down only direct and roce. Two Verbena ends take iwarp by default.`,
		Example:           "  sudo verbena setup soft --apply",
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.runRecipe(cmd, setup.Soft{}, false) },
	}
}

func (f *setupFlags) rxeCommand() *cobra.Command {
	var recipe setup.Rxe
	cmd := &cobra.Command{
		Use:   "rxe IFACE",
		Short: "Linux's software RoCE, on any Ethernet interface",
		Long: `Give an Ethernet interface an RDMA device in software, which any RDMA program can
use: load the module, make the link, lift the limit on locked memory, and see
that UDP 4791 is free and open.`,
		Example: `  sudo verbena setup rxe eth0 --apply
  sudo verbena setup rxe eth1 --address 10.0.0.1/24 --mtu 9000 --apply`,
		Args:              f.oneArgument("the interface, such as eth0"),
		ValidArgsFunction: completeSetupInterface,
		RunE: func(cmd *cobra.Command, args []string) error {
			recipe.Interface = strings.Join(args, "")
			return f.runRecipe(cmd, recipe, len(args) > 0)
		},
	}
	cmd.Flags().StringVarP(&recipe.Device, "device", "d", "", "give the new device this `NAME` (default: the first free rxeN)")
	addLinkFlags(cmd, &recipe.Link, ethernetMTUAdvice)
	return cmd
}

func (f *setupFlags) roceCommand() *cobra.Command {
	recipe := setup.NewRoCE("")
	var pfc string
	cmd := &cobra.Command{
		Use:   "roce IFACE",
		Short: "A card's Ethernet port: address, MTU, DSCP, ECN and PFC",
		Long: `Prepare a RoCE card's port. RDMA's packets get a DSCP and become able to carry
ECN, and the card queues them at a priority that is paused rather than dropped
(PFC). Give both machines, and any switch between them, the same numbers.`,
		Example: `  sudo verbena setup roce enp1s0 --address 10.0.0.1/24 --mtu 9000 --apply
  sudo verbena setup roce enp1s0 --pfc off --apply    # for a switch without PFC`,
		Args:              f.oneArgument("the interface, such as enp1s0"),
		ValidArgsFunction: completeSetupInterface,
		RunE: func(cmd *cobra.Command, args []string) error {
			recipe.Interface, recipe.PFC = strings.Join(args, ""), pfc == "on"
			return f.runRecipe(cmd, recipe, len(args) > 0)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&recipe.Device, "device", "d", "", "use the port `DEV[:PORT]`, if the interface has several")
	addLinkFlags(cmd, &recipe.Link, ethernetMTUAdvice)
	flags.IntVar(&recipe.DSCP, "dscp", recipe.DSCP, "mark RDMA's packets with the DSCP `N`")
	flags.IntVar(&recipe.Priority, "priority", recipe.Priority, "queue them at priority `N`")
	addChoiceFlag(cmd, &pfc, "pfc", "pause that priority rather than drop from it", "on", "off")
	return cmd
}

func (f *setupFlags) infiniBandCommand() *cobra.Command {
	const auto setup.IPoIBMode = "auto"
	var recipe setup.InfiniBand
	cmd := &cobra.Command{
		Use:   "infiniband",
		Short: "An InfiniBand port: a subnet manager if there is none, and IPoIB",
		Long: `Prepare an InfiniBand port. Run it on one machine and then on the other: the
first starts OpenSM, and the second finds that the link has a manager.`,
		Example: `  sudo verbena setup infiniband --address 10.0.0.1/24 --apply
  sudo verbena setup infiniband -d mlx4_0:2 --address 10.0.1.1/24 --mtu 65520 --apply`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if recipe.Mode == auto {
				recipe.Mode = ""
			}
			return f.runRecipe(cmd, recipe, recipe.Device != "")
		},
	}
	cmd.Flags().StringVarP(&recipe.Device, "device", "d", "", "use the port `DEV[:PORT]` (default: the only one with a link)")
	addLinkFlags(cmd, &recipe.Link, "2044 is usual, and connected mode takes 65520")
	addChoiceFlag(cmd, &recipe.Mode, "mode", "IPoIB's mode; auto changes it only if the MTU needs that", auto, setup.Datagram, setup.Connected)
	return cmd
}

func (f *setupFlags) portModeCommand() *cobra.Command {
	layers := map[string]host.LinkLayer{
		"ib": host.LinkInfiniBand, "infiniband": host.LinkInfiniBand, "eth": host.LinkEthernet, "ethernet": host.LinkEthernet,
	}
	var recipe setup.PortMode
	cmd := &cobra.Command{
		Use:   "port-mode ib|eth",
		Short: "Switch a ConnectX card between InfiniBand and Ethernet",
		Long: `Set the mode of a ConnectX VPI card's ports in its firmware, with mstconfig. The
change, and its --undo, take effect at the next reboot. --undo restores all the
ports of a card.`,
		Example: `  sudo verbena setup port-mode eth --apply
  sudo verbena setup port-mode ib -d mlx4_0:1 --apply`,
		Args:      f.oneArgument("ib or eth"),
		ValidArgs: []string{"ib", "eth"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if recipe.Layer = layers[strings.ToLower(strings.Join(args, ""))]; recipe.Layer == "" && len(args) > 0 {
				return usageErrorf("the mode must be ib or eth, not %q", args[0])
			}
			return f.runRecipe(cmd, recipe, recipe.Device != "")
		},
	}
	cmd.Flags().StringVarP(&recipe.Device, "device", "d", "", "change only `DEV[:PORT]` (default: every port of the only card)")
	return cmd
}

func completeSetupInterface(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	interfaces, _ := net.Interfaces()
	for _, iface := range interfaces {
		if len(args) == 0 && iface.Flags&net.FlagLoopback == 0 {
			names = append(names, iface.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (f *setupFlags) congestionPointCommand() *cobra.Command {
	var recipe setup.CongestionPoint
	cmd := &cobra.Command{
		Use:   "congestion-point IN... OUT --rate RATE",
		Short: "A bridge with a slow port that marks packets with ECN, to watch DCQCN",
		Long: `Make this machine a switch that gets congested: a Linux bridge, whose port OUT
sends at RATE from a RED queue. The queue marks packets with ECN as it grows, and
drops those that cannot carry a mark. It lasts until --undo or the next boot.

Cable the senders to IN and the receiver to OUT, and run 'verbena bench --timeline'
between them. They must be other machines: a card's own RoCE traffic never passes
through its host's bridge.`,
		Example: `  sudo verbena setup congestion-point eth1 eth2 --rate 1G --apply
  sudo verbena setup congestion-point eth1 eth2 eth3 --rate 500M --apply    # two senders' cables
  sudo verbena setup congestion-point --undo`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) >= 2 || len(args) == 0 && f.undo {
				return nil
			}
			return errors.New("give the interface towards the senders, and then the one towards the receiver")
		},
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
			return completeSetupInterface(cmd, nil, prefix)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if last := len(args) - 1; last > 0 {
				recipe.In, recipe.Out = args[:last], args[last]
			}
			return f.runRecipe(cmd, recipe, len(args) > 0)
		},
	}
	cmd.Flags().Var(&recipe.Rate, "rate", "what OUT sends, in bits per second, such as 500M or 10G")
	cmd.Flags().Lookup("rate").DefValue = "0" // there is none
	return cmd
}
