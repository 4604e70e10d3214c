package setup

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/host"
)

// A Recipe is one thing that setup can do, with the user's options.
type Recipe interface {
	// Name is the recipe's word on the command line and in the undo record.
	Name() string
	// target checks the options, and names what the recipe works on. Runs with one
	// name and target share an entry in the undo record.
	target(m Machine) (string, error)
	// selectors are the arguments that limit --undo to that target.
	selectors(target string) []string
	plan(p *planner)
}

// ErrInvalid matches the errors that are a mistake in a recipe's options.
var ErrInvalid = errors.New("invalid option")

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == ErrInvalid }

func invalidf(format string, args ...any) error { return invalidError{fmt.Errorf(format, args...)} }

// Linux allows much more in a name, but names go into files that run as root:
// ifupdown2's, for one, are templates that can hold Python.
var plainName = regexp.MustCompile(`\A[A-Za-z0-9_][A-Za-z0-9_.-]*\z`)

// The longest names that Linux takes.
const maxInterfaceName, maxDeviceName = 15, 63

func checkName(what, name string, limit int) error {
	if !plainName.MatchString(name) || len(name) > limit {
		return invalidf("setup takes %s of at most %d letters, digits, '_', '.' and '-', not %q", what, limit, name)
	}
	return nil
}

func checkInterfaceName(name string) error {
	return checkName("an interface name", name, maxInterfaceName)
}

// Link is how an interface should be addressed. A zero field keeps what the
// recipe's last run asked for, or else what the interface has.
type Link struct {
	Address netip.Prefix `json:"address,omitzero"`
	MTU     int          `json:"mtu,omitzero"`
}

// Below 1280 Linux takes an interface's IPv6 addresses away, which undo could not bring back.
const minMTU, maxMTU = 1280, 65520

func (l Link) check() error {
	if l.MTU != 0 && (l.MTU < minMTU || l.MTU > maxMTU) {
		return invalidf("--mtu must be from %d to %d", minMTU, maxMTU)
	}
	if !l.Address.IsValid() {
		return nil
	}
	addr, network := l.Address.Addr(), l.Address.Masked().Addr()
	switch {
	case addr.Is4In6() || l.Address.Bits() == 0 || !addr.IsGlobalUnicast() && !addr.IsLinkLocalUnicast():
		return invalidf("%v cannot be an interface's address: give one such as 10.0.0.1/24", l.Address)
	case addr.Is4() && l.Address.Bits() < 31 && (addr == network || !l.Address.Contains(addr.Next())):
		return invalidf("%v stands for the whole network: give this machine's own address, such as %v/%d",
			l.Address, network.Next(), l.Address.Bits())
	}
	return nil
}

// A port is one of a device's, with that device.
type port struct {
	host.Port
	device host.Device
}

func (p port) String() string { return fmt.Sprintf("%s:%d", p.device.Name, p.Number) }

// ports returns the ports that DEV[:PORT] names, or all for "".
func (m Machine) ports(selector string) ([]port, error) {
	name, number, hasNumber := strings.Cut(selector, ":")
	if n, err := strconv.Atoi(number); hasNumber && (err != nil || n < 1 || name == "") {
		return nil, invalidf("--device takes DEV or DEV:PORT, such as mlx5_0:1, not %q", selector)
	}
	devices, err := m.devices()
	if err != nil {
		return nil, err
	}
	var ports []port
	for _, device := range devices {
		for _, p := range device.Ports {
			if selector == "" || device.Name == name && (!hasNumber || strconv.Itoa(p.Number) == number) {
				ports = append(ports, port{p, device})
			}
		}
	}
	if len(ports) == 0 && selector != "" {
		return nil, fmt.Errorf("this machine has no RDMA port %q: 'verbena devices' lists them", selector)
	}
	return ports, nil
}

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func listPorts(ports []port) string {
	names := make([]string, len(ports))
	for i, p := range ports {
		names[i] = p.String()
	}
	return strings.Join(names, ", ")
}

// Suggest returns the recipe that fits the machine's hardware, and says why.
func Suggest(m Machine) (Recipe, string, error) {
	ports, err := m.ports("")
	if err != nil {
		return nil, "", err
	}
	cabled := filter(ports, func(p port) bool { return p.device.PCI != nil && p.PhysicalState == host.PhysicalLinkUp })
	for _, p := range append(cabled, ports...) {
		switch {
		case p.LinkLayer == host.LinkInfiniBand:
			return InfiniBand{Device: p.String()}, fmt.Sprintf("%v is an InfiniBand port", p), nil
		case p.Protocol == host.ProtocolRoCE && p.device.PCI != nil && p.Interface != "":
			return NewRoCE(p.Interface), fmt.Sprintf("%v is a RoCE port", p), nil
		}
	}
	return Soft{}, "this machine shows no InfiniBand or RoCE card", nil
}
