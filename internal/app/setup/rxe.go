package setup

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/firewall"
)

// Rxe is the recipe for Linux's software RoCE on an Ethernet interface.
type Rxe struct {
	Interface string
	Device    string // the name of the new device; by default the first free rxeN
	Link
}

// Name implements [Recipe].
func (Rxe) Name() string { return "rxe" }

func (r Rxe) target(Machine) (string, error) {
	return r.Interface, cmp.Or(checkInterfaceName(r.Interface), r.check(),
		checkName("a device name", cmp.Or(r.Device, "rxe0"), maxDeviceName))
}

// rxeKind is an interface's rxe link. The value is the device's name.
var rxeKind = newKind(kind{
	name: "rxe-link",
	read: func(m Machine, s Setting) (string, error) {
		for _, parent := range m.glob("/sys/class/infiniband/*/parent") {
			if m.text(parent) == s.Interface {
				return path.Base(path.Dir(parent)), nil
			}
		}
		return "", nil
	},
	write: func(m Machine, s Setting, from, to string) ([]Action, error) {
		if to != "" {
			return []Action{addRxe(to, s.Interface)}, nil
		}
		// The kernel would wait, beyond any signal, for the device's users to exit.
		var users []struct {
			PID  int
			Comm string
		}
		_ = m.runJSON(&users, "rdma", "-j", "resource", "show", "ctx", "dev", from) // an old kernel cannot tell
		if len(users) > 0 {
			return nil, fmt.Errorf("%s (process %d) has %s open: stop it", users[0].Comm, users[0].PID, from)
		}
		return []Action{run("rdma", "link", "delete", from)}, nil
	},
})

func addRxe(name, iface string) Action {
	return run("rdma", "link", "add", name, "type", "rxe", "netdev", iface)
}

func (Rxe) selectors(iface string) []string { return []string{iface} }

func (r Rxe) plan(p *planner) {
	if !p.requireEthernet(r.Interface) {
		return
	}
	r.checkObstacles(p)
	name := r.deviceName(p)
	p.require(needRDMA)
	p.wantModules(rxeModule, "rdma_ucm")
	p.wantLink(linkConfig{iface: r.Interface, Link: p.remembered(r.Link)})
	p.want(rxeKind.of(r.Interface, ""), name, fmt.Sprintf("Make the RDMA device %s on %s", name, r.Interface))
	p.wantAtBoot("rxe", r.Interface, "the rxe device", []Action{addRxe(name, r.Interface)})
	p.wantVerbs()
	p.wantOpen(r.Interface, firewall.RoCE)
}

var socketOwner = regexp.MustCompile(`"([^"]*)",pid=(\d+)`)

func (r Rxe) checkObstacles(p *planner) {
	if p.variable(interfacePath(r.Interface, "uevent"), "DEVTYPE") == "vlan" {
		p.failf("%s is a VLAN, which rxe refuses: name the interface below it, whose device serves its VLANs too", r.Interface)
	}
	if link, _ := p.ipLink(r.Interface); link.Master != "" {
		p.failf("%s is a port of %s, which receives its packets: use 'verbena setup rxe %[2]s'", r.Interface, link.Master)
	}
	ports, _ := p.ports("")
	for _, port := range ports {
		if port.Interface == r.Interface && port.device.PCI != nil && !p.exists("/sys/class/infiniband/"+port.device.Name+"/parent") {
			p.failf("%s has RDMA in hardware, as %s: use 'verbena setup roce %[1]s'", r.Interface, port.device.Name)
		}
	}
	// The module takes the port on every address as it loads, and fails if it cannot.
	if p.hasModule(rxeModule) || !p.require(needIP) {
		return
	}
	sockets, err := p.Run("ss", "-Hunap", "sport", "=", fmt.Sprint(":", firewall.RoCE.Number))
	if p.canRead("the UDP sockets", err) && strings.TrimSpace(sockets) != "" {
		holder := "another user's program or a tunnel"
		if match := socketOwner.FindStringSubmatch(sockets); match != nil {
			holder = fmt.Sprintf("%s (process %s)", match[1], match[2])
		}
		p.failf("rxe needs %v, which %s holds: stop it, and start it again afterwards", firewall.RoCE, holder)
	}
}

func (r Rxe) deviceName(p *planner) string {
	link := rxeKind.of(r.Interface, "")
	if existing, _ := p.value(link); existing != "" {
		if err := checkName("a device name", existing, maxDeviceName); err != nil || r.Device != "" && r.Device != existing {
			p.failf("%s already has the rxe device %q: remove it with 'rdma link delete' to give it another name", r.Interface, existing)
		}
		return existing
	}
	// A name is also taken if another interface will claim it at boot.
	taken := func(name string) bool {
		return p.exists("/sys/class/infiniband/"+name) || slices.ContainsFunc(p.record.Entries, func(e *entry) bool {
			return e.Target != r.Interface && slices.Contains(e.Wants, want{rxeKind.of(e.Target, ""), name})
		})
	}
	if r.Device != "" {
		if taken(r.Device) {
			p.failf("there is already a device named %s: choose another, or leave out --device", r.Device)
		}
		return r.Device
	}
	for _, w := range p.previous.Wants {
		if w.Setting == link && !taken(w.Value) {
			return w.Value
		}
	}
	for i := 0; ; i++ {
		if name := fmt.Sprint("rxe", i); !taken(name) {
			return name
		}
	}
}
