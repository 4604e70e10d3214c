package setup

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/firewall"
)

func (m Machine) ruleset() (*firewall.Ruleset, error) {
	return firewall.Read(func(args ...string) (string, error) {
		return m.Run(append([]string{"nft", "--terse"}, args...)...) // without the sets' elements, which may be millions
	})
}

// nftKind is a rule, named "FAMILY TABLE CHAIN PROTOCOL PORT", and found again by its comment.
var nftKind = newKind(kind{
	name: "nftables-rule",
	read: func(m Machine, s Setting) (string, error) {
		handles, err := m.nftHandles(s)
		return onIf(len(handles) > 0), err
	},
	write: func(m Machine, s Setting, _, to string) ([]Action, error) {
		if to != "" {
			return []Action{nftInsert(s)}, nil
		}
		chain, _, _ := nftRule(s)
		handles, err := m.nftHandles(s)
		var actions []Action
		for _, handle := range handles {
			actions = append(actions, run(strings.Fields(fmt.Sprintf("nft delete rule %s handle %d", chain, handle))...))
		}
		return actions, err
	},
})

func nftRule(s Setting) (chain firewall.Path, match, comment string) {
	words := append(strings.Fields(s.Name), make([]string, 5)...)
	chain, match = firewall.Path(words), words[3]+" dport "+words[4]
	comment = "verbena-" + words[3] + words[4]
	if s.Interface != "" {
		match, comment = "iifname "+strconv.Quote(s.Interface)+" "+match, comment+"-"+s.Interface
	}
	return chain, match, comment
}

func nftInsert(s Setting) Action {
	chain, match, comment := nftRule(s)
	return run(strings.Fields(fmt.Sprintf("nft insert rule %s %s accept comment %s", chain, match, comment))...)
}

func (m Machine) nftHandles(s Setting) ([]int, error) {
	chain, _, comment := nftRule(s)
	rules, err := m.ruleset()
	return rules.Handles(chain, comment), err
}

// wantNftables adds to the user's own chains, because an accept in one table
// does not overrule a drop in another.
func (p *planner) wantNftables(iface string, ports []firewall.Port) {
	p.noteIptables(iface, ports)
	if !p.Has("nft") {
		return
	}
	rules, err := p.ruleset()
	if err != nil && p.Privileged {
		p.notef("The firewall could not be read, so it stays as it is: %v", err)
		return
	}
	if !p.canRead("the firewall", err) {
		return
	}
	var atBoot []string
	for _, c := range rules.Incoming {
		ofIptables := c.Family != "inet" && c.Name == "INPUT" && p.Has("iptables") // its rules are not ours to mix with
		if c.Hook != "input" || ofIptables || !rules.CanRefuse(c) {
			continue
		}
		if !plainName.MatchString(c.Table) || !plainName.MatchString(c.Name) {
			p.notef("The chain %q of the table %q has a name that setup does not take. Let %s in there.", c.Name, c.Table, firewall.List(ports...))
			continue
		}
		chain := c.Path()
		for _, port := range ports {
			rule := nftKind.of(iface, fmt.Sprintf("%s %s %d", chain, port.Protocol, port.Number))
			p.want(rule, on, fmt.Sprintf("Let %v in, ahead of the other rules of %s", port, chain))
			atBoot = append(atBoot, unitCommand(nftInsert(rule)))
		}
	}
	p.wantNftablesAtBoot(iface, atBoot)
}

func (p *planner) wantNftablesAtBoot(iface string, commands []string) {
	if len(commands) == 0 {
		return
	}
	if len(p.glob(unitDir+"*.wants/nftables.service")) == 0 {
		p.notef("nftables.service is not enabled. To keep the ports open after a reboot, add the rules to whatever loads the firewall.")
		return
	}
	// With "-", a chain that has since been renamed does not fail the whole firewall.
	text := "[Service]\n"
	for _, command := range commands {
		text += "ExecStartPost=-" + command + "\nExecReload=-" + command + "\n"
	}
	name := strings.TrimSuffix("verbena-"+p.Recipe+"-"+iface, "-")
	p.wantFile(dropInKind.of("", unitDir+"nftables.service.d/"+name+".conf"), text, "Do the same whenever nftables.service loads the rules")
}

// noteIptables only advises: there is no one place that iptables' rules are loaded from.
func (p *planner) noteIptables(iface string, ports []firewall.Port) {
	if !p.Has("iptables") || !p.Privileged {
		return
	}
	rules, _ := p.Run("iptables", "--list-rules", "INPUT")
	if !hasWord(rules, "DROP") && !hasWord(rules, "REJECT") {
		return
	}
	for _, port := range ports {
		if accept := fmt.Sprintf("-p %s -m %[1]s --dport %d -j ACCEPT", port.Protocol, port.Number); !strings.Contains(rules, accept) {
			p.notef("iptables may keep %v out. Run this, and save the rules as you usually do: sudo iptables -I INPUT%s %s",
				port, either(iface, " -i "+iface, ""), accept)
		}
	}
}
