package doctor

import (
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/firewall"
	"github.com/verbena-rdma/verbena/internal/host"
)

var tryFirewall = []string{"To try it with packets, run 'verbena serve' here, and on another machine:", "$ verbena doctor peer HOST"}

// filteredPackets are those that must pass the firewall. A card takes RoCE before
// the kernel sees it, so only RDMA in software has any.
func (e *exam) filteredPackets() []firewall.Packet {
	var packets []firewall.Packet
	if e.usesSoft() {
		for _, port := range firewall.Usual {
			packets = append(packets, firewall.Packet{Interface: e.Routing.Default, Port: port})
		}
	}
	for _, p := range e.ports {
		if p.active() && p.adapter.IsRxe() && p.Interface != "" {
			packets = append(packets, firewall.Packet{Interface: p.Interface, Port: firewall.RoCE})
		}
	}
	return packets
}

func checkFirewall(e *exam) {
	legacy := e.Kernel.Modules["iptable_filter"].Loaded == host.Present
	if e.lacksModule("nf_tables") && !legacy {
		return
	}
	for _, packet := range e.filteredPackets() {
		subject := packet.String()
		severity, effect, lasting := finding.Warn, "Other machines cannot reach 'verbena serve' by that port.", setup("soft")
		if packet.Port == firewall.ServeTCP {
			effect += " Without it there is no iwarp wire, and the soft provider stays on UDP, which is slower on most links."
		}
		if !e.usesSoft() {
			subject += " on " + packet.Interface
			severity = failUnless(e.anyPort(func(p port) bool { return p.active() && !p.adapter.IsRxe() }))
			effect, lasting = "Soft-RoCE then times out while ping works.", setup("rxe", word(packet.Interface, "INTERFACE"))
		}
		var filtering firewall.Filtering
		if i := slices.IndexFunc(e.probes.Firewall, func(f firewall.Filtering) bool { return f.Packet == packet }); i >= 0 {
			filtering = e.probes.Firewall[i]
		}
		chain := filtering.Chain
		switch {
		case filtering.Fate == firewall.Dropped:
			e.report(severity, code.Firewall, subject, fmt.Sprintf("The firewall drops it, in the chain %q. %s", chain, effect),
				lasting, "Or, until the rules are next loaded:", openPort(filtering))
		case filtering.Fate == firewall.Depends:
			e.report(finding.Unknown, code.Firewall, subject,
				fmt.Sprintf("The chain %q may drop it. That depends on the sender, or on a match that cannot be read.", chain), tryFirewall...)
		case filtering.Fate != firewall.Passes:
			e.report(finding.Unknown, code.Firewall, subject, "The firewall's rules could not be read. That needs root, and the program nft.",
				append([]string{"$ sudo verbena doctor"}, tryFirewall...)...)
		case legacy:
			e.report(finding.Unknown, code.Firewall, subject, "The rules of iptables-legacy, which is loaded, are not read.", tryFirewall...)
		}
	}
}

// openPort uses the tool that owns the chain.
func openPort(f firewall.Filtering) string {
	family, table, chain := word(f.Chain[0], "FAMILY"), word(f.Chain[1], "TABLE"), word(f.Chain[2], "CHAIN")
	switch {
	case table == "firewalld":
		return "$ sudo firewall-cmd --add-port=" + f.Slashed()
	case family == "ip" && table == "filter" && chain == "INPUT":
		return fmt.Sprintf("$ sudo iptables -I INPUT -p %s --dport %d -j ACCEPT", f.Protocol, f.Number)
	}
	return fmt.Sprintf("$ sudo nft insert rule %s %s %s %s dport %d accept", family, table, chain, f.Protocol, f.Number)
}
