package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/host"
)

// checkPorts finds the one reason why each port is not active. The later checks
// look only at active ports.
func checkPorts(e *exam) {
	for _, adapter := range e.Adapters {
		if len(adapter.Ports) == 0 {
			e.report(finding.Unknown, code.LinkDown, adapter.Name, "Its ports could not be read.")
		}
	}
	for _, p := range e.ports {
		parent, hasParent := e.parentOf(p)
		switch {
		case hasParent && !parent.active():
			// A virtual function follows its card's port, which is reported.
		case p.State == "":
			e.report(finding.Unknown, code.LinkDown, p, "The port's state could not be read.")
		case !p.active() && p.LinkLayer == host.LinkInfiniBand && p.adapter.LacksGUID():
			e.reportNoGUID(p, parent, hasParent)
		case p.State == host.StateDown:
			e.checkDownPort(p)
		case p.LinkLayer == host.LinkInfiniBand:
			e.checkManager(p)
		case !p.active():
			e.report(finding.Unknown, code.LinkDown, p, fmt.Sprintf("The port is in state %s, and is not known to be InfiniBand.", p.State))
		}
	}
}

// parentOf returns the physical port under a virtual one.
func (e *exam) parentOf(p port) (parent port, found bool) {
	if !p.virtual() || p.adapter.Function.Parent == "" {
		return port{}, false
	}
	i := slices.IndexFunc(e.ports, func(other port) bool {
		return other.onCard() && !other.virtual() && other.adapter.Function.Address == p.adapter.Function.Parent && other.Number == p.Number
	})
	if i < 0 {
		return port{}, false
	}
	return e.ports[i], true
}

func (e *exam) reportNoGUID(p, parent port, hasParent bool) {
	iface, index, guid := "PARENT", "N", "GUID"
	if hasParent && p.adapter.Function.Index != nil {
		n := *p.adapter.Function.Index
		iface, index = parent.iface(), fmt.Sprint(n)
		if own := strings.ReplaceAll(parent.adapter.NodeGUID, ":", ""); own != "" {
			// Locally administered, and as unique as the card's own.
			guid = fmt.Sprintf("02:%02x:%02x:%s:%s:%s:%s:%s", byte(n>>8), byte(n), own[4:6], own[8:10], own[10:12], own[12:14], own[14:])
		}
	}
	e.report(failUnless(e.anyPort(port.active)), code.NoGUID, p,
		"This virtual function's node GUID is zero, so no subnet manager can activate it.",
		"On the host, give it an identity, and then bind its driver again:",
		fmt.Sprintf("$ sudo ip link set %s vf %s node_guid %s", iface, index, guid),
		fmt.Sprintf("$ sudo ip link set %s vf %s port_guid %s", iface, index, guid),
		"The subnet manager must support virtual ports: NVIDIA's opensm with virt_enabled 2, or UFM.")
}

func (e *exam) checkDownPort(p port) {
	linked := func(other port) bool { return other.State != host.StateDown && other.State != "" }
	// Ethernet drivers say "disabled" for any port without a carrier, so the interface is asked.
	switchedOff := p.LinkLayer == host.LinkEthernet && len(p.Interfaces) > 0 && p.Interfaces[0].Up != nil && !*p.Interfaces[0].Up
	spare := e.anyPort(func(other port) bool {
		// Nobody buys an InfiniBand card to leave it idle, but many Ethernet ports happen to have RDMA.
		incidental := p.LinkLayer == host.LinkEthernet && other.onCard() && (switchedOff || other.LinkLayer == host.LinkInfiniBand)
		return linked(other) && (p.sameCard(other) || incidental)
	})
	if spare && !e.Routing.HasSubnet(p.Interface) {
		var steps []string
		if switchedOff {
			steps = []string{"To use it:", "$ sudo ip link set " + p.iface() + " up"}
		}
		e.report(finding.Info, code.PortUnused, p, "The port is down and has no address, while another has a link, so it is taken to be spare.", steps...)
		return
	}

	severity := failUnless(e.anyPort(linked))
	isVPI := strings.HasPrefix(providerOf(*p.adapter), "mlx")
	const cable = "Check that the cable is seated, and that the port at its far end is switched on."
	switch {
	case switchedOff:
		e.report(severity, code.LinkDown, p, fmt.Sprintf("Its interface %s is switched off.", p.Interface), "$ sudo ip link set "+p.iface()+" up")
	case p.LinkLayer == host.LinkEthernet && strings.Contains(p.Mode, "eth"):
		e.report(severity, code.WrongMode, p, "The port is in Ethernet mode and has no link. If its cable is in, the far end probably speaks InfiniBand.",
			cable, "If that is an InfiniBand switch, or a card in InfiniBand mode:", setup("port-mode ib", p.flag()),
			"A card that refuses has Ethernet-only firmware, and needs the VPI firmware.")
	case p.LinkLayer == host.LinkInfiniBand && p.PhysicalState == host.PhysicalDisabled:
		e.report(severity, code.LinkDown, p, "The port is disabled: by an administrator, or by the card, which does that for a cable that it does not accept.",
			fmt.Sprintf("$ sudo ibportstate %s -D 0 %d enable", p.ibArguments(), p.Number))
	case p.LinkLayer == host.LinkInfiniBand:
		var mode []string
		if isVPI {
			mode = []string{"If the far end speaks Ethernet:", setup("port-mode eth", p.flag())}
		}
		e.report(severity, code.LinkDown, p, fmt.Sprintf("The port is in InfiniBand mode and has found no partner (physical state: %s).",
			cmp.Or(p.PhysicalState, "unknown")), append([]string{cable}, mode...)...)
	default:
		steps := []string{cable, "Both ends must agree on speed and error correction:", "$ ethtool " + p.iface()}
		if isVPI {
			steps = append(steps, "If the far end speaks InfiniBand, and this card can:", setup("port-mode ib", p.flag()))
		}
		e.report(severity, code.LinkDown, p, "The port has no carrier.", steps...)
	}
}

// compareRates takes ports to be alike if their cards are. A node's cards for storage may
// have the fabric's chip, but are another board.
func (e *exam) compareRates() {
	for i, p := range e.ports {
		if !p.active() || p.virtual() || p.adapter.Model == "" || p.Gbps == 0 {
			continue
		}
		var rates []float64
		for _, other := range e.ports {
			if other.active() && !other.virtual() && other.LinkLayer == p.LinkLayer && other.adapter.Model == p.adapter.Model && other.adapter.Board == p.adapter.Board {
				rates = append(rates, other.Gbps)
			}
		}
		slices.Sort(rates)
		e.ports[i].usualGbps = max(p.Gbps, rates[len(rates)/2])
	}
}

func checkRates(e *exam) {
	for _, p := range e.ports {
		if !p.active() || p.virtual() {
			continue
		}
		width, speed, _ := strings.Cut(p.Lanes, " ")
		// From ConnectX-3 on, every card does QDR or better.
		recent := providerOf(*p.adapter) == "mlx5" || p.adapter.Model == "MT4099" || p.adapter.Model == "MT4103"
		const reseat = "Reseat or replace the cable, and check what the far end supports:"
		links := "$ sudo iblinkinfo " + p.ibArguments()
		switch {
		case width == "1X" && speed != "NDR" && speed != "XDR": // those split a port into single lanes
			e.report(finding.Warn, code.LinkSlow, p, fmt.Sprintf("The link runs at %g Gb/s, on one lane of four.", p.Gbps), reseat, links)
		case recent && width != "" && (speed == "" || speed == "SDR" || speed == "DDR"):
			e.report(finding.Warn, code.LinkSlow, p, fmt.Sprintf("The link runs at %g Gb/s (%s), and the card can do 40 or more.", p.Gbps, p.Lanes), reseat, links)
		case p.Gbps < p.usualGbps:
			if p.LinkLayer == host.LinkEthernet {
				links = "$ ethtool " + p.iface()
			}
			e.report(finding.Warn, code.LinkSlow, p,
				fmt.Sprintf("The link runs at %g Gb/s, and those of like cards at %g. A job that uses them all waits for the slowest.", p.Gbps, p.usualGbps), reseat, links)
		}
	}
}
