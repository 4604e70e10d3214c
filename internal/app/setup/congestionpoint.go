package setup

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/verbena-rdma/verbena/internal/app/size"
)

// CongestionPoint is the recipe that makes this machine a switch with one slow
// port, whose queue marks packets with ECN as it grows. It lasts until the next boot.
type CongestionPoint struct {
	In   []string // towards the senders
	Out  string   // towards the receiver
	Rate size.Rate
}

// Below the least, one train takes longer than DCQCN's timers. The most is the fastest
// Ethernet whose bytes per second fit the 32 bits that tc has for RED.
const minQueueRate, maxQueueRate = 10 * size.Mbps, 25 * size.Gbps

// Name implements [Recipe].
func (CongestionPoint) Name() string { return "congestion-point" }

func (c CongestionPoint) ports() []string { return append(slices.Clone(c.In), c.Out) }

func (c CongestionPoint) target(Machine) (string, error) {
	ports := c.ports()
	for i, iface := range ports {
		if err := checkInterfaceName(iface); err != nil {
			return "", err
		}
		if slices.Contains(ports[:i], iface) {
			return "", invalidf("%s is named twice: packets must come in by one interface and leave by another", iface)
		}
	}
	if c.Rate != 0 && (c.Rate < minQueueRate || c.Rate > maxQueueRate) {
		return "", invalidf("--rate must be from %v to %v, not %v", minQueueRate, maxQueueRate, c.Rate)
	}
	return c.Out, nil
}

var (
	bridgeKind = newKind(kind{
		name: "bridge",
		read: func(m Machine, s Setting) (string, error) { return onIf(m.hasInterface(s.Name)), nil },
		write: always(func(s Setting, to string) []Action {
			return []Action{either(to,
				run("ip", "link", "add", "name", s.Name, "up", "type", "bridge"),
				run("ip", "link", "delete", "dev", s.Name))}
		}),
		edits: func(_ Machine, s Setting) []string { return []string{s.Name} },
		busy: func(m Machine, s Setting) string {
			if len(m.glob(interfacePath(s.Name, "brif/*"))) > 0 {
				return "it has other ports"
			}
			return ""
		},
	})

	// masterKind is the bridge that an interface is a port of.
	masterKind = newKind(kind{
		name: "bridge-membership",
		read: func(m Machine, s Setting) (string, error) {
			link, err := m.ipLink(s.Interface)
			return link.Master, err
		},
		write: always(func(s Setting, to string) []Action {
			return []Action{either(to,
				run("ip", "link", "set", "dev", s.Interface, "master", to),
				run("ip", "link", "set", "dev", s.Interface, "nomaster"))}
		}),
		edits: itsInterface,
	})
)

func (c CongestionPoint) selectors(string) []string { return c.ports() }

func (c CongestionPoint) plan(p *planner) {
	if c.Rate == 0 {
		p.err = invalidf("give the rate at which %s is to send, such as --rate 1G", c.Out)
	}
	if slices.ContainsFunc(c.ports(), func(iface string) bool { return !p.requireEthernet(iface) }) || !p.require(needIP, needTC) {
		return
	}
	bridge := "verbena-cp" + p.text(interfacePath(c.Out, "ifindex"))
	c.checkObstacles(p, bridge)
	// The queue comes first, as it is what a kernel may lack.
	red := redFor(c.Rate)
	p.want(queueKind.of(c.Out, ""), red.String(),
		fmt.Sprintf("Send from %s at %v, and mark packets once %v are queued", c.Out, c.Rate, size.Bytes(red.min)))
	p.want(bridgeKind.of("", bridge), on, "Make the bridge "+bridge)
	for _, earlier := range p.previous.settings() {
		if earlier.kind() == masterKind && !slices.Contains(c.ports(), earlier.Interface) && p.hasInterface(earlier.Interface) {
			p.drop(earlier, "Take "+earlier.Interface+" out of the bridge")
		}
	}
	for _, iface := range c.ports() {
		p.want(upKind.of(iface, ""), on, "Bring "+iface+" up")
		p.want(masterKind.of(iface, ""), bridge, "Make "+iface+" a port of the bridge")
	}
	c.addNotes(p)
}

func (c CongestionPoint) checkObstacles(p *planner, bridge string) {
	for _, iface := range c.ports() {
		link, _ := p.ipLink(iface) // want reports the error
		if link.Master != "" && link.Master != bridge {
			p.failf("%s is a port of %s: use a free interface", iface, link.Master)
		}
		if addresses := filter(link.prefixes(), isRoutable); len(addresses) > 0 {
			p.failf("%s has the address %v, which a bridge's port cannot use: remove it, or use a free interface", iface, addresses[0])
		}
	}
	if queue, _ := p.value(queueKind.of(c.Out, "")); queue == foreignQueue {
		p.failf("%s has a queue that somebody set up, which undo could not bring back: remove it with 'tc qdisc delete dev %[1]s root'", c.Out)
	}
	if megabits, _ := strconv.Atoi(p.text(interfacePath(c.Out, "speed"))); megabits > 0 && c.Rate >= size.Rate(megabits)*size.Mbps {
		p.failf("the link of %s runs at %v, so the queue would form in its driver, unmarked: choose a lower --rate",
			c.Out, size.Rate(megabits)*size.Mbps)
	}
	if _, err := p.dependencies("sch_red"); err != nil && !p.hasModule("sch_red") && p.require(needKmod) {
		p.missingModule("sch_red")
	}
}

func (c CongestionPoint) addNotes(p *planner) {
	devices, _ := p.ports("")
	for _, iface := range c.ports() {
		if slices.ContainsFunc(devices, func(p port) bool { return p.Interface == iface && p.device.PCI != nil }) {
			p.notef("This machine's own RoCE traffic goes from its card straight to the cable, past the bridge and the queue. " +
				"Run the senders and the receiver on other machines.")
		}
		if in, out := p.text(interfacePath(iface, "mtu")), p.text(interfacePath(c.Out, "mtu")); in != out {
			p.notef("%s has an MTU of %s and %s of %s. The bridge drops what does not fit both.", iface, in, c.Out, out)
		}
	}
	if p.text("/proc/sys/net/bridge/bridge-nf-call-iptables") == "1" {
		p.notef("Bridged packets pass the firewall's FORWARD chain here, which Docker sets to drop them.")
	}
	p.notef("This lasts until the next boot. 'tc -s qdisc show dev %s' counts the marks and the drops.", c.Out)
}
