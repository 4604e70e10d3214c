package setup

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/host"
)

// PortMode is the recipe that makes a ConnectX card's ports InfiniBand or Ethernet.
type PortMode struct {
	Device string // DEV[:PORT]; by default every port of the only card
	Layer  host.LinkLayer
}

// Name implements [Recipe].
func (PortMode) Name() string { return "port-mode" }

func isConnectX(p port) bool {
	return (p.device.Driver == "mlx4_core" || p.device.Driver == "mlx5_core") && p.device.PCI != nil
}

var pciAddress = regexp.MustCompile(`\A([0-9a-f]+:[0-9a-f]{2}:[0-9a-f]{2})\.([0-7])\z`)

// connector returns the card's PCI address, and the port's number on it. mlx4 has
// one function for all ports, and mlx5 a function for each.
func (p port) connector() (card string, number int) {
	match := pciAddress.FindStringSubmatch(p.device.PCI.Address)
	if match == nil {
		return "", 0
	}
	function, _ := strconv.Atoi(match[2])
	return match[1], function + p.Number
}

func (r PortMode) ports(m Machine) ([]port, error) {
	all, err := m.ports(r.Device)
	if err != nil {
		return nil, err
	}
	var cards []string
	ports := filter(all, func(p port) bool {
		if !isConnectX(p) || m.exists("/sys/class/infiniband/"+p.device.Name+"/device/physfn") {
			return false
		}
		card, _ := p.connector()
		cards = append(cards, card)
		return card != ""
	})
	switch {
	case len(ports) == 0:
		return nil, errors.New("found no ConnectX card whose mode can be set from here (a virtual function's is set on its host): see 'verbena devices'")
	case len(slices.Compact(cards)) > 1:
		return nil, fmt.Errorf("there are several cards: choose one of %s with --device", listPorts(ports))
	}
	return ports, nil
}

// target goes by PCI address, because a device's name changes with its mode. It is
// the card even for one port, so that one entry has all of a port's changes in order.
func (r PortMode) target(m Machine) (string, error) {
	ports, err := r.ports(m)
	if err != nil {
		return "", err
	}
	card, _ := ports[0].connector()
	return card, nil
}

var errFixedMode = errors.New("the firmware has no such setting")

// firmwareKind is a setting for the card's next boot, named "PCI-ADDRESS PARAMETER".
var firmwareKind = newKind(kind{
	name: "firmware-setting",
	read: func(m Machine, s Setting) (string, error) {
		address, parameter, _ := strings.Cut(s.Name, " ")
		table, err := m.Run("mstconfig", "-d", address, "query")
		if err != nil {
			return "", err
		}
		// As in "LINK_TYPE_P1   ETH(2)".
		match := regexp.MustCompile(`\s` + regexp.QuoteMeta(parameter) + ` +\w*\((\d+)\)`).FindStringSubmatch(table)
		if match == nil {
			return "", errFixedMode
		}
		return match[1], nil
	},
	write: always(func(s Setting, to string) []Action {
		address, parameter, _ := strings.Cut(s.Name, " ")
		return []Action{run("mstconfig", "-d", address, "-y", "set", parameter+"="+to)}
	}),
	edits: func(m Machine, s Setting) (interfaces []string) {
		address, parameter, _ := strings.Cut(s.Name, " ")
		all, _ := m.ports("")
		for _, p := range filter(all, isConnectX) {
			if card, number := p.connector(); card+".0" == address && linkTypeParameter(number) == parameter && p.Interface != "" {
				interfaces = append(interfaces, p.Interface)
			}
		}
		return interfaces
	},
})

func linkTypeParameter(number int) string { return fmt.Sprint("LINK_TYPE_P", number) }

func (r PortMode) selectors(string) []string {
	if r.Device == "" { // so there is only one card
		return nil
	}
	return []string{"-d", r.Device}
}

func (r PortMode) plan(p *planner) {
	linkType, ok := map[host.LinkLayer]string{host.LinkInfiniBand: "1", host.LinkEthernet: "2"}[r.Layer]
	ports, err := r.ports(p.Machine)
	if !ok {
		err = invalidf("the mode must be ib or eth")
	}
	if err != nil {
		p.failf("%w", err)
		return
	}
	if !p.require(needMst) {
		return
	}
	for _, port := range ports {
		card, number := port.connector()
		setting := firmwareKind.of("", card+".0 "+linkTypeParameter(number))
		value, err := firmwareKind.read(p.Machine, setting)
		switch {
		case errors.Is(err, errFixedMode) && port.LinkLayer == r.Layer:
			continue
		case errors.Is(err, errFixedMode):
			p.failf("the firmware of %v (board %s) offers %s only: only a VPI card can change", port, port.device.Board, port.LinkLayer)
		case err != nil && strings.Contains(p.text("/sys/kernel/security/lockdown"), "[integrity]"):
			p.failf("%w. Secure Boot keeps mstconfig from the card: turn it off for this change", err)
		}
		if !p.canRead("the card's firmware settings", err) {
			return
		}
		p.expected[setting] = value
		p.want(setting, linkType, fmt.Sprintf("Make %v an %s port from the next boot", port, r.Layer))
		if port.LinkLayer != r.Layer {
			p.notef("The new mode starts at the next reboot, and the device and its interface may then have new names. Set the other end of the cable to the same mode.")
		}
	}
}
