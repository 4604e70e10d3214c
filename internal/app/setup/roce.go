package setup

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/host"
)

// RoCE is the recipe for a card's Ethernet port.
type RoCE struct {
	Interface string
	Device    string // DEV[:PORT], if the interface has several
	Link
	DSCP     int  // marks RDMA's packets
	Priority int  // is where the card queues that DSCP
	PFC      bool // pauses that priority, rather than dropping from it
}

// NewRoCE returns the recipe with the marks that NVIDIA's guides use, and so most switches.
func NewRoCE(iface string) RoCE { return RoCE{Interface: iface, DSCP: 26, Priority: 3, PFC: true} }

// Name implements [Recipe].
func (RoCE) Name() string { return "roce" }

func (r RoCE) target(Machine) (string, error) {
	switch {
	case r.DSCP < 0 || r.DSCP > 63:
		return "", invalidf("--dscp must be from 0 to 63")
	case r.Priority < 0 || r.Priority > 7:
		return "", invalidf("--priority must be from 0 to 7")
	}
	return r.Interface, cmp.Or(checkInterfaceName(r.Interface), r.check())
}

func (RoCE) selectors(iface string) []string { return []string{iface} }

func (r RoCE) plan(p *planner) {
	if !p.requireEthernet(r.Interface) {
		return
	}
	port, ok := r.port(p)
	if !ok {
		return
	}
	p.wantModules("rdma_ucm")
	p.wantLink(linkConfig{iface: r.Interface, Link: p.remembered(r.Link)})
	atBoot := append(r.wantMarks(p, port), r.wantQueues(p)...)
	if atBoot = append(atBoot, r.wantECN(p, port)...); len(atBoot) > 0 {
		// udev adds and names the RDMA device a moment after the interface.
		atBoot = append([]Action{run("udevadm", "settle")}, atBoot...)
		p.wantAtBoot("roce", r.Interface, "RoCE's marks and flow control", atBoot, Rxe{}.Name())
	}
	p.wantVerbs()
}

func (r RoCE) port(p *planner) (port, bool) {
	ports, err := p.ports(r.Device)
	ports = filter(ports, func(p port) bool { return p.Interface == r.Interface && p.Protocol == host.ProtocolRoCE })
	switch {
	case err != nil:
		p.failf("%w", err)
	case len(ports) == 0 && r.Device != "":
		p.failf("%s is not a RoCE port of %s: 'verbena devices' lists the ports and their interfaces", r.Device, r.Interface)
	case len(ports) == 0:
		p.failf("%s has no RoCE device: 'verbena doctor' looks for a missing driver, and 'verbena setup rxe %[1]s' makes one in software", r.Interface)
	case len(ports) > 1:
		p.failf("%s has several RoCE ports: choose one of %s with --device", r.Interface, listPorts(ports))
	case !plainName.MatchString(ports[0].device.Name):
		p.failf("setup does not take the device name %q: change it with 'rdma dev set'", ports[0].device.Name)
	default:
		return ports[0], true
	}
	return port{}, false
}

// wantMarks sets the traffic class that the connection manager gives a
// connection, unless its program asks for another.
func (r RoCE) wantMarks(p *planner, port port) (atBoot []Action) {
	const ect0 = 2 // tells switches that they may mark the packet, and need not drop it
	tos := strconv.Itoa(r.DSCP<<2 | ect0)
	if !strings.Contains(p.text("/proc/mounts"), " "+configfs+" configfs ") {
		p.notef("RDMA's packets get no DSCP, as configfs is not mounted. Run 'sudo modprobe configfs && sudo mount -t configfs none %s', and then this again.", configfs)
		return nil
	}
	dir := configfs + "/rdma_cm/" + port.device.Name
	class := attributeKind.of("", fmt.Sprintf("%s/ports/%d/default_roce_tos", dir, port.Number))
	if p.want(folderKind.of("", dir), on, "Open the connection manager's settings for "+port.device.Name) {
		p.expected[class] = "0" // the kernel's default, which cannot be read before the folder is made
	}
	if p.want(class, tos, fmt.Sprintf("Mark RDMA's packets with DSCP %d, and as able to carry ECN", r.DSCP)) {
		p.notef("Programs that bypass the connection manager need the mark too: NCCL_IB_TC=%s, or perftest's --tclass=%[1]s.", tos)
	}
	return []Action{{Op: OpMakeFolder, Path: dir}, {Op: OpSet, Path: class.Name, Text: tos}}
}

var (
	// pfcKind is on if the priority Name is paused.
	pfcKind = newKind(kind{
		name: "pfc-priority",
		read: ofInterface(func(m Machine, s Setting) (string, error) {
			priorities, err := m.Run("dcb", "pfc", "show", "dev", s.Interface, "prio-pfc")
			return onIf(hasWord(priorities, s.Name+":on")), err
		}),
		write: always(func(s Setting, to string) []Action { return []Action{setPFC(s, to)} }),
		edits: itsInterface,
	})

	// dscpKind is an entry "DSCP:PRIORITY" of the card's table.
	dscpKind = newKind(kind{
		name: "dscp-mapping",
		read: ofInterface(func(m Machine, s Setting) (string, error) {
			table, err := m.dscpTable(s.Interface)
			return onIf(hasWord(table, s.Name)), err
		}),
		write: always(func(s Setting, to string) []Action { return []Action{mapDSCP(either(to, "add", "del"), s)} }),
		edits: itsInterface,
	})
)

func (m Machine) dscpTable(iface string) (string, error) {
	return m.Run("dcb", "-N", "app", "show", "dev", iface, "dscp-prio")
}

func setPFC(s Setting, to string) Action {
	return run("dcb", "pfc", "set", "dev", s.Interface, "prio-pfc", s.Name+either(to, ":on", ":off"))
}

func mapDSCP(verb string, s Setting) Action {
	return run("dcb", "app", verb, "dev", s.Interface, "dscp-prio", s.Name)
}

func (r RoCE) wantQueues(p *planner) (atBoot []Action) {
	mapping := dscpKind.of(r.Interface, fmt.Sprintf("%d:%d", r.DSCP, r.Priority))
	pfc := pfcKind.of(r.Interface, strconv.Itoa(r.Priority))
	if !p.Has("dcb") {
		p.notef("PFC and the card's queues stay as they are: they need the dcb program, of iproute2 5.11 or later.")
		return nil
	}
	if _, err := pfcKind.read(p.Machine, pfc); err != nil {
		p.notef("PFC and the card's queues stay as they are: the driver of %s offers no DCB.", r.Interface)
		return nil
	}
	for _, earlier := range p.previous.settings() {
		if earlier.kind() == pfcKind && earlier != pfc || earlier.kind() == dscpKind && earlier != mapping {
			p.drop(earlier, "Take back the "+earlier.String())
		}
	}
	table, _ := p.dscpTable(r.Interface) // want reports the error
	for other := range strings.FieldsSeq(table) {
		// Deleting comes first, because mlx5 drops the old entry by itself, and then refuses to delete it.
		if strings.HasPrefix(other, fmt.Sprint(r.DSCP, ":")) && other != mapping.Name {
			p.want(dscpKind.of(r.Interface, other), "", fmt.Sprintf("Remove the old priority of DSCP %d", r.DSCP))
		}
	}
	// On mlx5 the first mapping also makes the card trust DSCP in place of the VLAN's priority.
	p.want(mapping, on, fmt.Sprintf("Queue DSCP %d at priority %d", r.DSCP, r.Priority))
	if p.want(pfc, onIf(r.PFC), fmt.Sprintf("Turn PFC %s for priority %d", either(onIf(r.PFC), "on", "off"), r.Priority)) && r.PFC {
		p.notef("The other machine, and any switch between, must also give DSCP %d the priority %d, with PFC.", r.DSCP, r.Priority)
	}
	return []Action{setPFC(pfc, onIf(r.PFC)), mapDSCP("replace", mapping)}
}

// wantECN makes the card answer marks with CNPs, and slow down for them. Only
// NVIDIA's own driver has switches for that.
func (r RoCE) wantECN(p *planner, port port) (atBoot []Action) {
	for _, role := range []struct{ dir, title string }{{"roce_np", "Report ECN marks to the sender"}, {"roce_rp", "Slow down when told of ECN marks"}} {
		if file := interfacePath(r.Interface, fmt.Sprintf("ecn/%s/enable/%d", role.dir, r.Priority)); p.exists(file) {
			p.want(attributeKind.of("", file), "1", role.title)
			atBoot = append(atBoot, Action{Op: OpSet, Path: file, Text: "1"})
		}
	}
	if len(atBoot) == 0 && port.device.Driver == "mlx5_core" {
		p.notef("With this driver, the card's firmware decides whether to react to ECN: see ROCE_CC_PRIO_MASK in 'mstconfig query'.")
	}
	return atBoot
}
