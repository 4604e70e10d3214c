package setup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/host"
)

// InfiniBand is the recipe for an InfiniBand port: a subnet manager if there is none, and IPoIB.
type InfiniBand struct {
	Device string // DEV[:PORT]; by default the only port, or the only one with a cable
	Link
	Mode IPoIBMode // by default connected if the MTU needs it, and else as it is
}

// An IPoIBMode is how IP packets cross InfiniBand.
type IPoIBMode string

// The modes, by the kernel's names.
const (
	Datagram  IPoIBMode = "datagram"
	Connected IPoIBMode = "connected"
)

// In datagram mode a packet and a 4-byte header must fit one InfiniBand packet:
// 2048 bytes in OpenSM's default partition, and never more than 4096.
const usualDatagramMTU, maxDatagramMTU = 2044, 4092

func (m IPoIBMode) usualMTU() int {
	if m == Connected {
		return maxMTU
	}
	return usualDatagramMTU
}

// Name implements [Recipe].
func (InfiniBand) Name() string { return "infiniband" }

func (r InfiniBand) target(m Machine) (string, error) {
	if r.Mode == Datagram && r.MTU > maxDatagramMTU {
		return "", invalidf("an MTU above %d needs --mode connected", maxDatagramMTU)
	}
	if err := r.check(); err != nil {
		return "", err
	}
	port, err := r.port(m)
	return port.String(), err
}

func (r InfiniBand) port(m Machine) (port, error) {
	all, err := m.ports(r.Device)
	ports := filter(all, func(p port) bool { return p.LinkLayer == host.LinkInfiniBand })
	if cabled := filter(ports, func(p port) bool { return p.PhysicalState == host.PhysicalLinkUp }); len(cabled) > 0 {
		ports = cabled
	}
	switch {
	case err != nil:
	case len(ports) == 1:
		return ports[0], nil
	case len(ports) > 1:
		err = fmt.Errorf("there are several InfiniBand ports: choose one of %s with --device", listPorts(ports))
	case slices.ContainsFunc(all, isConnectX):
		err = fmt.Errorf("no port is in InfiniBand mode: 'verbena setup port-mode ib' changes %s", listPorts(filter(all, isConnectX)))
	default:
		err = errors.New("found no InfiniBand port: 'verbena doctor' looks for a card without a driver")
	}
	return port{}, err
}

func (InfiniBand) selectors(port string) []string { return []string{"-d", port} }

func (r InfiniBand) plan(p *planner) {
	port, err := r.port(p.Machine)
	if err != nil {
		p.failf("%w", err)
		return
	}
	p.wantModules("ib_umad", "rdma_ucm", ipoibModule)
	p.wantSubnetManager(port)
	r.wantIPoIB(p, port)
	p.wantVerbs()
}

// wantSubnetManager starts one only on a link that has never had one, or whose last
// one ran on this port: a second manager can take over a fabric that others depend on.
func (p *planner) wantSubnetManager(port port) {
	if port.GUID() == "" || port.SMLID == nil {
		p.failf("could not read the GUID and the subnet manager of %v: see 'verbena doctor'", port)
		return
	}
	guid := port.GUID()
	own, debians := serviceKind.of("", "verbena-opensm-"+guid+".service"), serviceKind.of("", "opensm@"+guid+".service")
	wasWanted := func(s Setting) bool { return slices.Contains(p.previous.Wants, want{s, on}) && p.previous.made(s) }
	switch {
	case wasWanted(own) || wasWanted(debians):
	case port.PhysicalState != host.PhysicalLinkUp:
		p.Unfinished = fmt.Sprintf("%v has no link, so whether it needs a subnet manager is unknown. Connect the cable, start the other machine, and run this again", port)
		return
	case p.exists("/sys/class/infiniband/" + port.device.Name + "/device/physfn"):
		p.notef("%v is a virtual function, which cannot run a subnet manager. If the link has none, run this on its host.", port)
		return
	case port.LostOwnSM():
	case *port.SMLID != 0 && port.State != host.StateActive:
		p.notef("%v is not active, but has known a subnet manager at LID %d, so setup starts none. If that one is gone for good, reboot and run this again.", port, *port.SMLID)
		return
	case *port.SMLID != 0 || port.State != host.StateInit:
		p.notef("%v has a subnet manager, so setup starts none.", port)
		return
	}
	if !p.require(needOpenSM) && p.lineage().IsDebian() {
		p.notef("Installing opensm starts a manager on every port. If another port is on a fabric that has one, unplug it first, and set PORTS=NONE in /etc/default/opensm.")
	}
	if !p.hasSystemd() {
		p.Unfinished = fmt.Sprintf("this machine does not run systemd, so start the subnet manager yourself, now and at boot: opensm --daemon --guid %s", guid)
		return
	}
	title := fmt.Sprintf("Start a subnet manager on %v, which has none", port)
	if !wasWanted(own) && p.debianStartsOpenSM(guid) {
		p.want(debians, on, title)
		return
	}
	// Priority 0, the lowest, gives way to any manager that a switch brings later.
	p.wantUnit(own.Name, fmt.Sprintf(`[Unit]
Description=InfiniBand subnet manager on port %s
After=systemd-modules-load.service
StartLimitIntervalSec=0

[Service]
ExecStart=opensm --guid %[1]s --priority 0 --log_file /var/log/opensm.%[1]s.log --log_limit 16
Restart=always
RestartSec=5
`, guid), "multi-user.target", "Run OpenSM at boot")
	p.want(own, on, title)
}

// managedInterfaces returns the IPoIB interface of a subnet manager that runs. Without
// the manager it cannot look up a path, so it loses each neighbour that it forgets.
func managedInterfaces(m Machine, s Setting) (interfaces []string) {
	if state, _ := readService(m, s); state != on {
		return nil
	}
	ports, _ := m.ports("")
	for _, p := range ports {
		if p.Interface != "" && strings.HasSuffix(s.Name, p.GUID()+".service") && p.GUID() != "" {
			interfaces = append(interfaces, p.Interface)
		}
	}
	return interfaces
}

// debianStartsOpenSM reports whether Debian's own unit will cover the port at boot.
func (m Machine) debianStartsOpenSM(guid string) bool {
	ports := m.variable("/etc/default/opensm", "PORTS")
	return (ports == "ALL" || hasWord(ports, guid)) && len(m.glob(unitDir+"*.wants/opensm.service")) > 0
}

func (r InfiniBand) wantIPoIB(p *planner, port port) {
	c := linkConfig{iface: port.Interface, infiniBand: true, Link: p.remembered(r.Link), mode: r.Mode}
	switch err := checkInterfaceName(c.iface); {
	case c.iface == "" && p.hasModule(ipoibModule):
		p.notef("%v has no IPoIB interface, so it gets no address. Name it with -d to Verbena, which needs none.", port)
		if c.Link != (Link{}) || c.mode != "" {
			p.failf("%v has no IPoIB interface to give an address, a mode or an MTU, although %s is loaded: see dmesg", port, ipoibModule)
		}
		return
	case c.iface == "":
		p.Unfinished = cmp.Or(p.Unfinished, "the IPoIB interface only gets its name once "+ipoibModule+" is loaded. Apply this, and then run it again")
		return
	case err != nil:
		p.failf("%s", err.Error())
		return
	}
	mode := attributeKind.of(c.iface, interfacePath(c.iface, "mode"))
	for _, w := range p.previous.Wants {
		if w.Setting == mode {
			c.mode = cmp.Or(c.mode, IPoIBMode(w.Value))
		}
	}
	if c.MTU > maxDatagramMTU && r.Mode == Datagram { // the MTU is an earlier run's
		c.MTU, p.link.MTU = usualDatagramMTU, usualDatagramMTU
	} else if c.MTU > maxDatagramMTU {
		c.mode = Connected
	}
	if c.mode != "" {
		p.wantIPoIBMode(mode, c)
	}
	if now, _ := p.value(mode); now == string(Datagram) && c.MTU > usualDatagramMTU {
		p.notef("In datagram mode an MTU above %d needs a partition with mtu=5 in the subnet manager's partitions.conf.", usualDatagramMTU)
	}
	p.wantLink(c)
}

func (p *planner) wantIPoIBMode(mode Setting, c linkConfig) {
	// The first bit of the hardware address says whether connected mode exists (RFC 4755).
	first, _, _ := strings.Cut(p.text(interfacePath(c.iface, "address")), ":")
	if flags, _ := strconv.ParseUint(first, 16, 8); c.mode == Connected && flags&0x80 == 0 {
		p.failf("the driver of %s has no connected mode, as is usual from ConnectX-4 on: use an MTU of at most %d", c.iface, maxDatagramMTU)
	}
	if p.want(mode, string(c.mode), fmt.Sprintf("Put %s in %s mode", c.iface, c.mode)) {
		// A change of mode moves the MTU to that mode's limit.
		p.expected[mtuKind.of(c.iface, "")] = strconv.Itoa(c.mode.usualMTU())
	}
}
