package agent

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
	"github.com/verbena-rdma/verbena/internal/host"
)

// openPorts fills in the inventory. Each port gets a listener of its own, because a
// dialer has no other way to pick among ports that have no IP address.
func (r *run) openPorts(s Selection) {
	if !s.SoftOnly {
		r.inventory.Ports, r.inventory.NoDevice = r.findPorts(s.Devices)
	}
	if r.Config.Provider != verbena.ProviderVerbs && r.Config.Device == "" {
		r.inventory.Ports = append(r.inventory.Ports, Port{Name: Soft, Wires: r.wires(), Service: r.Addr.Port()})
	}
	for i := range r.inventory.Ports {
		if p := &r.inventory.Ports[i]; p.Problem == "" && p.Service == 0 {
			var err error
			if p.Service, err = r.listen(p.Name, cmp.Or(s.Wire, verbena.WireAuto)); err != nil {
				p.Problem = brief(err)
			}
		}
	}
}

func (r *run) findPorts(wanted []string) (ports []Port, whyNone string) {
	if r.Config.Provider == verbena.ProviderSoft || softwire.RulesOutDevices(r.Config.Wire) {
		return nil, "it was started with --provider soft, --wire iwarp or --wire direct"
	}
	devices, err := r.Machine.Devices()
	for _, device := range devices {
		for _, port := range device.Ports {
			p := r.describe(device, port)
			names := func(name string) bool { return name == device.Name || name == p.Name }
			if (r.Config.Device == "" || names(r.Config.Device)) && (len(wanted) == 0 || slices.ContainsFunc(wanted, names)) {
				ports = append(ports, p)
			}
		}
	}
	switch {
	case len(ports) > 0:
		return ports[:min(len(ports), MaxPorts)], ""
	case err != nil:
		return nil, brief(err)
	case len(devices) > 0:
		return nil, "none of its RDMA devices is named by --device"
	}
	return nil, "it has no RDMA device"
}

func (r *run) describe(device host.Device, port host.Port) Port {
	p := Port{
		Name: fmt.Sprintf("%s:%d", device.Name, port.Number), LinkLayer: string(port.LinkLayer), Gbps: port.Gbps,
		Hardware: device.PCI != nil, IWARP: port.Protocol == host.ProtocolIWARP,
	}
	if port.State != host.StateActive {
		p.Problem = fmt.Sprintf("its state is %v", port.State)
	}
	for _, address := range port.Addresses {
		ip, only := address.Prefix.Addr(), r.Addr.Addr()
		listens := !only.IsValid() || only.IsUnspecified() && (only.Is6() || ip.Is4()) || only == ip
		if listens && !ip.IsLinkLocalUnicast() && len(p.Addresses) < maxAddresses {
			p.Addresses = append(p.Addresses, address.Prefix)
		}
	}
	return p
}

// listen serves a port until the run ends.
func (r *run) listen(port string, wire verbena.Wire) (service uint16, err error) {
	address := ":0"
	if r.Addr.Addr().IsValid() {
		address = netip.AddrPortFrom(r.Addr.Addr(), 0).String()
	}
	cfg := r.config(port, wire)
	cfg.ListenTCP = cfg.Wire == verbena.WireAuto // for orders that name iwarp
	cfg.Setup = func(conn *verbena.Conn) error {
		_, err := r.Accept(conn, func(int64) error { return nil }) // maxVisitors bounds it
		return err
	}
	ln, err := cfg.Listen(address)
	if err != nil {
		return 0, err
	}
	r.workers.Go(func() {
		defer ln.Close()
		for {
			conn, err := ln.Accept(r.ctx)
			if err != nil {
				return
			}
			r.workers.Go(func() {
				_ = r.host(r.ctx, conn)
				_ = conn.Close()
			})
		}
	})
	return ln.Addr().Port(), nil
}
