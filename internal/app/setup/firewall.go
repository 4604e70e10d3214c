package setup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/firewall"
)

// wantOpen lets ports in on an interface, or on all for "". It goes through the
// program that owns the rules, which would otherwise wipe the change.
func (p *planner) wantOpen(iface string, ports ...firewall.Port) {
	steps := len(p.Steps)
	switch {
	case p.Has("ufw") && p.variable("/etc/ufw/ufw.conf", "ENABLED") == "yes":
		p.wantUFW(iface, ports)
	case p.firewalldRuns():
		p.wantFirewalld(iface, ports)
	default:
		p.wantNftables(iface, ports)
	}
	if len(p.Steps) > steps {
		p.notef("RDMA has no authentication or encryption. Open these ports only to a network that you trust.")
		p.notef("Another machine's 'verbena cp' needs %v and %v here too, which setup does not open.", firewall.Copy, firewall.CopyTCP)
		if slices.Contains(ports, firewall.ServeTCP) {
			p.notef("A program of your own needs UDP at its port. For the iwarp wire it must also set ListenTCP, and have that TCP port open.")
		}
	}
	if strings.Contains(p.text("/etc/pve/firewall/cluster.fw"), "enable: 1") {
		for _, port := range ports {
			p.notef("Proxmox's firewall is on. Under [RULES] in /etc/pve/local/host.fw, add: IN ACCEPT%s -p %s -dport %d",
				either(iface, " -i "+iface, ""), port.Protocol, port.Number)
		}
	}
}

// ufwKind is a rule, named as ufw prints it after the verdict. The verdict is its value.
var ufwKind = newKind(kind{
	name: "ufw-rule",
	read: func(m Machine, s Setting) (string, error) {
		rules, err := m.Run("ufw", "show", "added")
		for line := range strings.Lines(rules) {
			rule, _, _ := strings.Cut(strings.TrimSpace(line), " comment ")
			if words := strings.SplitN(rule, " ", 3); len(words) == 3 && words[0] == "ufw" && words[2] == s.Name {
				return words[1], nil
			}
		}
		return "", err
	},
	write: always(func(s Setting, to string) []Action {
		command := either(to, "ufw allow ", "ufw delete allow ") + s.Name
		return []Action{run(strings.Fields(command)...)}
	}),
})

func (p *planner) wantUFW(iface string, ports []firewall.Port) {
	for _, port := range ports {
		rule := ufwKind.of("", either(iface, fmt.Sprintf("in on %s to any port %d proto %s", iface, port.Number, port.Protocol), port.Slashed()))
		verdict, ok := p.value(rule)
		if !ok {
			return
		}
		if verdict != "" && verdict != "allow" {
			p.notef("ufw has the rule '%s %s', which stays. Delete it to let %v in.", verdict, rule.Name, port)
			continue
		}
		p.want(rule, "allow", fmt.Sprintf("Let %v in", port))
	}
}

// The name of a port of firewalld's is "ZONE PORT/PROTOCOL".
var (
	firewalldKind          = newFirewalldKind("firewalld-port")
	firewalldPermanentKind = newFirewalldKind("firewalld-permanent-port", "--permanent")
)

func newFirewalldKind(name string, flags ...string) *kind {
	command := func(zone string, args ...string) []string {
		return append(append([]string{"firewall-cmd", "--zone", zone}, flags...), args...)
	}
	return newKind(kind{
		name: name,
		read: func(m Machine, s Setting) (string, error) {
			zone, port, _ := strings.Cut(s.Name, " ")
			ports, err := m.Run(command(zone, "--list-ports")...)
			return onIf(coversPort(ports, port)), err
		},
		write: always(func(s Setting, to string) []Action {
			zone, port, _ := strings.Cut(s.Name, " ")
			return []Action{run(command(zone, either(to, "--add-port", "--remove-port"), port)...)}
		}),
	})
}

// coversPort also looks in ranges, such as Fedora Workstation's 1025-65535/udp.
func coversPort(list, port string) bool {
	number, protocol, _ := strings.Cut(port, "/")
	n, _ := strconv.Atoi(number)
	for item := range strings.FieldsSeq(list) {
		var low, high int
		if _, err := fmt.Sscanf(item, "%d-%d/"+protocol, &low, &high); item == port || err == nil && low <= n && n <= high {
			return true
		}
	}
	return false
}

func (m Machine) firewalldRuns() bool {
	if !m.Has("firewall-cmd") {
		return false
	}
	_, err := m.Run("firewall-cmd", "--get-default-zone")
	return err == nil
}

// wantFirewalld sets both configurations, as a reload would drop the user's unsaved rules.
func (p *planner) wantFirewalld(iface string, ports []firewall.Port) {
	zone, err := p.Run("firewall-cmd", "--get-default-zone")
	if iface != "" {
		if own, err := p.Run("firewall-cmd", "--get-zone-of-interface", iface); err == nil { // fails if it has none
			zone = own
		}
	}
	if !p.canRead("the firewall", err) {
		return
	}
	zone = strings.TrimSpace(zone)
	for _, port := range ports {
		p.want(firewalldKind.of("", zone+" "+port.Slashed()), on, fmt.Sprintf("Let %v into the zone %s", port, zone))
		p.want(firewalldPermanentKind.of("", zone+" "+port.Slashed()), on, "Do the same at boot")
	}
}
