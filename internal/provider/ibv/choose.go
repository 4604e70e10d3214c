//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/udp"
)

var errNoDevice = fmt.Errorf("%w: this machine has no RDMA device (/sys/class/infiniband lists none); "+
	"load the card's driver, or use the soft provider", provider.ErrUnsupported)

// usablePorts returns the ports that DEV[:PORT] names, or with "" all that this
// process can open. There is at least one.
func usablePorts(name string) (ports []*port, first error) {
	known := survey()
	if len(known) == 0 {
		return nil, errNoDevice
	}
	for _, k := range known {
		if name != "" && name != k.Device && name != k.String() {
			continue
		}
		p, err := openPort(k.Device, k.Number)
		if err == nil {
			ports = append(ports, p)
		} else if first == nil {
			first = err
		}
	}
	switch {
	case len(ports) > 0:
		return ports, nil
	case first != nil:
		return nil, first
	}
	return nil, fmt.Errorf("%w: %s; this machine has %s", unix.ENODEV, strconv.Quote(name), describePorts(known))
}

func openPort(device string, number int) (*port, error) {
	a, err := openAdapter(device)
	if err != nil {
		return nil, err
	}
	return a.port(number)
}

// activeAmong returns those of ports that are up, or why the first is not.
func activeAmong(ports []*port) (up []*port, first error) {
	for _, p := range ports {
		if _, err := p.active(); err == nil {
			up = append(up, p)
		} else if first == nil {
			first = err
		}
	}
	if len(up) == 0 {
		return nil, first
	}
	return up, nil
}

// ActiveDevices opens the ports that are up. It returns at least one, or why there is none.
func (Provider) ActiveDevices() (devices []provider.Device, _ error) {
	if len(survey()) == 0 { // errNoDevice suggests the soft provider, which is no way out for every caller
		return nil, errors.New("this machine has none")
	}
	ports, err := usablePorts("")
	if err != nil {
		return nil, err
	}
	up, err := activeAmong(ports)
	for _, p := range up {
		devices = append(devices, p)
	}
	return devices, err
}

func describePorts(ports []Port) string {
	var descriptions []string
	for _, p := range ports {
		state := "no IP address"
		if !p.Active {
			state = "down"
		} else if len(p.Addrs) > 0 {
			state = p.Addrs[0].String()
		}
		descriptions = append(descriptions, fmt.Sprintf("%v (%s)", p, state))
	}
	return strings.Join(descriptions, ", ")
}

// portServing returns the port that carries a local address, or nil. It asks the
// connection manager, which knows about VLANs, bonds, IPoIB and namespaces.
func portServing(local netip.Addr) (*port, error) {
	id, err := newID()
	if err != nil {
		return nil, err
	}
	defer id.destroy()
	err = id.bind(netip.AddrPortFrom(local, 0))
	if errors.Is(err, unix.ENODEV) || errors.Is(err, unix.EADDRNOTAVAIL) || err == nil && id.raw.Context == nil {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("find the RDMA device of %v: %w", local, err)
	}
	return id.port()
}

// nameServing returns that port as DEV:PORT, or "".
func nameServing(local netip.Addr) (string, error) {
	p, err := portServing(local)
	if p == nil {
		return "", err
	}
	return p.fullName(), nil
}

// sourceFor finds an address on one of ports from which IP reaches peer. The port is nil if there
// is none. The connection manager keeps to that address's interface (rdma_copy_src_l2_addr in Linux).
func sourceFor(chosen, peer netip.Addr, ports []*port) (*port, netip.Addr, error) {
	for _, local := range sourcesTowards(chosen, peer) {
		if p, err := portServing(local); err != nil || slices.Contains(ports, p) {
			return p, local, err
		}
	}
	return nil, netip.Addr{}, nil
}

// sourcesTowards returns the address that the program has chosen, or else the route's own
// and then any other in the peer's subnet.
func sourcesTowards(chosen, peer netip.Addr) (candidates []netip.Addr) {
	if chosen.IsValid() {
		return []netip.Addr{chosen}
	}
	if path, err := udp.Route(peer); err == nil {
		candidates = append(candidates, path.Local)
	}
	for _, local := range machineAddrs() {
		if local.Contains(peer) {
			candidates = append(candidates, local.Addr())
		}
	}
	return candidates
}
