//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A doctorPair is a client, and a server that is not started yet.
type doctorPair struct {
	*testing.T
	client, server *testlab.Machine
	ip             ipVersion
	target         string // the server's address, unless a case changes it
	serveFlags     []string
	doctorFlags    []string
	noServer       bool
	says           string // is in the findings
}

// A doctorCase is a fault, and all that the doctor must say of it, in order. Each
// finding is "severity code", with ": subject" if that matters. PEER is the target.
type doctorCase struct {
	name   string
	create func(*doctorPair)
	want   []string
}

const doctorWorks = "info rdma-works"

func (c doctorCase) run(t *testing.T, client, server *testlab.Machine, ip ipVersion) {
	p := &doctorPair{T: t, client: client, server: server, ip: ip, target: ip.of(server).String()}
	c.create(p)
	if !p.noServer {
		startServer(t, server, p.verbena(append([]string{"serve"}, p.serveFlags...)...))
	}
	p.wantFindings(c.want...)
}

func (p *doctorPair) verbena(args ...string) testlab.Command {
	return testlab.Cmd(lab.Build(p, "./cmd/verbena"), args...).AsNobody()
}

func (p *doctorPair) wantFindings(want ...string) {
	p.Helper()
	result := p.client.Run(p, p.verbena(append([]string{"doctor", "peer", p.target, "--json"}, p.doctorFlags...)...))
	var report finding.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		p.Fatalf("%v\n%v", err, result)
	}
	p.Log(result.Stdout)
	if !strings.Contains(result.Stdout, p.says) {
		p.Errorf("the findings lack %q", p.says)
	}
	same := slices.EqualFunc(report.Findings, want, func(f finding.Finding, want string) bool {
		got := fmt.Sprintf("%s %s", f.Severity, f.Code)
		return got == want || got+": "+f.Subject == strings.ReplaceAll(want, "PEER", p.target)
	})
	if !same || (result.ExitCode == 1) != strings.HasPrefix(want[0], "fail") {
		p.Errorf("want %q; got exit status %d\n%s", want, result.ExitCode, result.Stderr)
	}
}

// firewall gives a host rules of its own, on the input or the output hook.
func (p *doctorPair) firewall(m *testlab.Machine, hook string, rules ...string) {
	m.MustRun(p, testlab.Cmd("nft", fmt.Sprintf("table inet %[1]s_rules { chain rules { type filter hook %[1]s priority 0; %s; }; }",
		hook, strings.Join(rules, "; "))))
}

// denyByDefault is a stateful firewall, as ufw and firewalld make.
func (p *doctorPair) denyByDefault(m *testlab.Machine, verdict string, open ...string) {
	rules := []string{"ct state established,related accept", "meta l4proto ipv6-icmp accept", "iif lo accept"}
	for _, match := range open {
		rules = append(rules, match+" accept")
	}
	p.firewall(m, "input", append(rules, verdict)...)
}

// route puts a router between the two, for IPv4.
func (p *doctorPair) route() (router *testlab.Machine) {
	router = lab.Host(p)
	router.MustRun(p, testlab.Shell("cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 >conf/all/send_redirects; echo 0 >conf/eth0/send_redirects"))
	p.client.MustRun(p, testlab.Cmd("ip", "route", "add", p.server.IPv4.String(), "via", router.IPv4.String()))
	p.server.MustRun(p, testlab.Cmd("ip", "route", "add", p.client.IPv4.String(), "via", router.IPv4.String()))
	return router
}

// header is nftables' name for the IP version.
func (p *doctorPair) header() string { return map[ipVersion]string{4: "ip", 6: "ip6"}[p.ip] }

var doctorCasesOnBothVersions = []doctorCase{
	{"healthy", func(p *doctorPair) { p.says = "iwarp works, direct works, roce works; auto takes iwarp" }, []string{doctorWorks}},
	{"no server", func(p *doctorPair) { p.noServer = true }, []string{"fail no-server"}},
	{"nobody has the address", func(p *doctorPair) {
		p.target = map[ipVersion]string{4: "192.0.2.9", 6: "fd00::9"}[p.ip]
	}, []string{"fail no-route"}},
	{"firewall rejects as prohibited", func(p *doctorPair) {
		p.denyByDefault(p.server, "reject with icmpx admin-prohibited")
	}, []string{"fail firewall: TCP and UDP 7174 to PEER"}},
	{"switch drops full packets", func(p *doctorPair) {
		p.server.DropLongerThan(p, 1500)
		p.says = "auto takes direct"
	}, []string{"warn path-mtu-too-small: path to and from PEER", doctorWorks}},
	{"switch drops full packets, and TCP hangs", func(p *doctorPair) {
		p.server.DropLongerThan(p, 1500)
		p.doctorFlags = []string{"--wire", "iwarp"}
	}, []string{"fail path-mtu-too-small: path to and from PEER"}},
	{"ECN cleared", func(p *doctorPair) {
		// With nftables 1.0.6, "ip6 ecn set" changes nothing.
		p.server.OnPacketsTo(p, map[ipVersion]string{4: "ip ecn set 0", 6: "meta protocol ip6 @nh,0,16 set @nh,0,16 & 0xffcf"}[p.ip])
	}, []string{"warn ecn-stripped: path to PEER", doctorWorks}},
	{
		"DSCP cleared", func(p *doctorPair) { p.client.OnPacketsTo(p, p.header()+" dscp set 0") },
		[]string{"warn dscp-stripped: path from PEER", doctorWorks},
	},
}

var doctorCasesOnIPv4 = []doctorCase{
	{"healthy across a router", func(p *doctorPair) { p.route() }, []string{doctorWorks}},
	{"healthy on link-local addresses", func(p *doctorPair) {
		p.server.MustRun(p, testlab.Cmd("ip", "address", "add", "fe80::77/64", "dev", "eth0", "nodad"))
		p.target = "fe80::77%eth0"
	}, []string{doctorWorks}},
	{"healthy on one machine", func(p *doctorPair) { p.client, p.target = p.server, "localhost" }, []string{doctorWorks}},
	{"healthy with portable sockets", func(p *doctorPair) {
		p.noServer = true
		startServer(p.T, p.server, p.verbena("serve").WithEnv("VERBENA_UDP=portable"))
	}, []string{doctorWorks}},
	{"healthy with offloads", func(p *doctorPair) {
		p.client.SetOffload(p, true)
		p.server.SetOffload(p, true)
	}, []string{doctorWorks}},
	{"healthy behind stateful firewalls", func(p *doctorPair) {
		p.denyByDefault(p.client, "drop")
		p.denyByDefault(p.server, "drop", "tcp dport 7174", "udp dport { 7174, 4791 }")
	}, []string{doctorWorks}},
	{"healthy with congestion marks", func(p *doctorPair) { p.server.OnPacketsTo(p, "ip ecn ect0 ip ecn set ce") }, []string{doctorWorks}},
	{"healthy with source routing", func(p *doctorPair) {
		p.addSecondInterface()
		p.server.MustRun(p, testlab.Shell(fmt.Sprintf("ip route add 192.0.2.0/24 dev eth0 table 7; ip rule add from %v table 7", p.server.IPv4)))
	}, []string{doctorWorks}},

	{"no route", func(p *doctorPair) { p.target = "198.51.100.1" }, []string{"fail no-route"}},
	{"router has no route", func(p *doctorPair) {
		p.target = "198.51.100.1"
		p.client.MustRun(p, testlab.Cmd("ip", "route", "add", "default", "via", p.route().IPv4.String()))
	}, []string{"fail no-route"}},
	{"router has no route, and says so once", func(p *doctorPair) {
		p.target = "198.51.100.1"
		router := p.route()
		p.firewall(router, "output", "icmp type destination-unreachable limit rate over 1/hour burst 1 packets drop")
		p.client.MustRun(p, testlab.Cmd("ip", "route", "add", "default", "via", router.IPv4.String()))
	}, []string{"fail no-route"}},
	{"silence behind a router", func(p *doctorPair) {
		p.route()
		p.denyByDefault(p.server, "drop")
	}, []string{"fail no-answer"}},
	{"address not allowed", func(p *doctorPair) {
		p.client.MustRun(p, testlab.Shell(fmt.Sprintf("ip address add 203.0.113.7 dev eth0; ip route add %v dev eth0 src 203.0.113.7", p.server.IPv4)))
		p.server.MustRun(p, testlab.Cmd("ip", "route", "add", "203.0.113.7", "via", p.client.IPv4.String()))
	}, []string{"fail server-refused"}},

	{
		"firewall drops everything", func(p *doctorPair) { p.denyByDefault(p.server, "drop") },
		[]string{"fail firewall: TCP and UDP 7174 to PEER"},
	},
	{"only TCP open", func(p *doctorPair) {
		p.denyByDefault(p.server, "drop", "tcp dport 7174")
		p.says = "iwarp works, direct is blocked, roce is blocked; auto takes iwarp"
	}, []string{"warn firewall: UDP 7174 to PEER", "warn firewall: UDP 4791 to PEER", doctorWorks}},
	{"only TCP open, which is enough", func(p *doctorPair) {
		p.denyByDefault(p.server, "drop", "tcp dport 7174")
		p.doctorFlags, p.says = []string{"--wire", "iwarp"}, "wire iwarp"
	}, []string{doctorWorks}},
	{"only TCP open to the release", func(p *doctorPair) {
		p.denyByDefault(p.server, "drop", "tcp dport 7174")
		p.serveTheRelease()
	}, []string{"fail firewall: UDP 7174 to PEER", "fail firewall: UDP 4791 to PEER"}},
	{"TCP blocked", func(p *doctorPair) {
		p.server.OnPacketsTo(p, "tcp dport 7174 drop")
		p.says = "iwarp is blocked, direct works, roce works; auto takes direct"
	}, []string{"warn firewall: TCP 7174 to PEER", doctorWorks}},
	{"TCP blocked, and needed", func(p *doctorPair) {
		p.server.OnPacketsTo(p, "tcp dport 7174 drop")
		p.doctorFlags = []string{"--wire", "iwarp"}
	}, []string{"fail firewall: TCP 7174 to PEER"}},
	{"the release", func(p *doctorPair) {
		p.serveTheRelease()
		p.says = "iwarp is not served, direct works, roce works"
	}, []string{doctorWorks}},
	{"the release, with iwarp needed", func(p *doctorPair) {
		p.serveTheRelease()
		p.doctorFlags = []string{"--wire", "iwarp"}
	}, []string{"fail iwarp-not-served"}},
	{"server with iwarp alone", func(p *doctorPair) {
		p.serveFlags, p.says = []string{"--wire", "iwarp"}, "auto takes iwarp"
	}, []string{"unknown not-tested: UDP 4791", doctorWorks}},
	{
		"TCP blocked and 4791 too", func(p *doctorPair) { p.denyByDefault(p.server, "drop", "udp dport 7174") },
		[]string{"warn firewall: TCP 7174 to PEER", "warn firewall: UDP 4791 to PEER", doctorWorks},
	},
	{
		"only 4791 open", func(p *doctorPair) { p.denyByDefault(p.server, "drop", "udp dport 4791") },
		[]string{"warn firewall: TCP 7174 to PEER", "warn firewall: UDP 7174 to or from PEER", doctorWorks},
	},
	{"7174 blocked outward", func(p *doctorPair) { p.server.BlockUDP(p, 7174) }, []string{"warn firewall: UDP 7174 to PEER", doctorWorks}},
	{"7174 blocked back", func(p *doctorPair) {
		p.client.OnPacketsTo(p, "udp sport 7174 drop")
		p.doctorFlags = []string{"--wire", "direct"}
	}, []string{"fail firewall: UDP 7174 from PEER"}},
	{"4791 blocked back", func(p *doctorPair) { p.client.BlockUDP(p, 4791) }, []string{"warn firewall: UDP 4791 from PEER", doctorWorks}},
	{"4791 blocked both ways, and needed", func(p *doctorPair) {
		p.client.BlockUDP(p, 4791)
		p.server.BlockUDP(p, 4791)
		p.doctorFlags = []string{"--wire", "roce"}
	}, []string{"fail firewall: UDP 4791 to and from PEER"}},
	{
		"own firewall lets no UDP out", func(p *doctorPair) { p.firewall(p.client, "output", "meta l4proto udp drop") },
		[]string{"warn firewall: UDP 7174 to PEER", "warn firewall: UDP 4791 to PEER", doctorWorks},
	},
	{"server without 4791", func(p *doctorPair) { p.serveFlags = []string{"--wire", "direct"} }, []string{"unknown not-tested: UDP 4791", doctorWorks}},
	{"server without 4791, which is needed", func(p *doctorPair) {
		p.serveFlags, p.doctorFlags = []string{"--wire", "direct"}, []string{"--wire", "roce"}
	}, []string{"fail roce-not-served"}},
	{
		"a server here has 4791", func(p *doctorPair) { startServer(p.T, p.client, p.verbena("serve")) },
		[]string{"unknown not-tested: UDP 4791", doctorWorks},
	},

	{"smaller MTU there", func(p *doctorPair) { p.server.SetMTU(p, 1500) }, []string{"warn mtu-mismatch", doctorWorks}},
	{"smaller MTU here", func(p *doctorPair) { p.client.SetMTU(p, 1500) }, []string{"warn mtu-mismatch", doctorWorks}},
	{"router with a small MTU", func(p *doctorPair) {
		p.route().MustRun(p, testlab.Cmd("ip", "route", "add", p.server.IPv4.String(), "dev", "eth0", "mtu", "lock", "1500"))
	}, []string{"warn path-mtu-too-small: path to PEER", doctorWorks}},
	{"NAT", func(p *doctorPair) { lab.NAT(p, p.client, p.server) }, []string{"warn nat", doctorWorks}},
	{"NAT, with roce needed", func(p *doctorPair) {
		lab.NAT(p, p.client, p.server)
		p.doctorFlags = []string{"--wire", "roce"}
	}, []string{"fail nat"}},
	{"port forwarding", func(p *doctorPair) {
		p.serveFlags = []string{"--listen", ":9000"}
		p.server.MustRun(p, testlab.Cmd("nft",
			"table ip nat { chain in { type nat hook prerouting priority -100; meta l4proto { tcp, udp } th dport 7174 redirect to :9000; }; }"))
	}, []string{"warn nat", doctorWorks}},
	{"two interfaces in a subnet", (*doctorPair).addSecondInterface, []string{"warn same-subnet: PEER", doctorWorks}},
	{"loss both ways", func(p *doctorPair) { p.server.DropPercent(p, 3) }, []string{"warn roce-loss: path to and from PEER", doctorWorks}},
	{
		"loss one way", func(p *doctorPair) { p.client.OnPacketsTo(p, "meta l4proto udp numgen inc mod 100 0 drop") },
		[]string{"warn roce-loss: path from PEER", doctorWorks},
	},
	{
		"marked packets dropped", func(p *doctorPair) { p.server.OnPacketsTo(p, "ip dscp 26 drop") },
		[]string{"warn marked-packets-dropped: path to PEER", doctorWorks},
	},
}

func (p *doctorPair) serveTheRelease() {
	p.noServer = true
	startServer(p.T, p.server, testlab.Cmd(lab.BuildRevision(p, release), "serve").AsNobody())
}

// addSecondInterface gives the server one in the same subnet, which its routes prefer.
func (p *doctorPair) addSecondInterface() {
	p.server.MustRun(p, testlab.Shell(fmt.Sprintf(`
		ip link add eth1 link eth0 type macvlan
		ip link set eth1 up
		ip address add 192.0.2.8/24 dev eth1 noprefixroute
		ip route prepend 192.0.2.0/24 dev eth1 src %v`, p.server.IPv4)))
}

func TestDoctorPeerBetweenHosts(t *testing.T) {
	lab.Build(t, "./cmd/verbena")
	lab.BuildRevision(t, release)
	// They mostly wait for silence, so more can run at once than t.Parallel allows.
	var running errgroup.Group
	running.SetLimit(10)
	start := func(c doctorCase, ip ipVersion) {
		running.Go(func() error {
			t.Run(fmt.Sprintf("%s,IPv%d", c.name, ip), func(t *testing.T) { c.run(t, lab.Host(t), lab.Host(t), ip) })
			return nil
		})
	}
	for _, c := range slices.Concat(doctorCasesOnIPv4, doctorCasesOnBothVersions) {
		start(c, 4)
	}
	for _, c := range doctorCasesOnBothVersions {
		start(c, 6)
	}
	_ = running.Wait()
}

// A probe from the server's own UDP 4791 would open its firewall for the next run.
func TestDoctorPeerLeavesAStatefulFirewallShut(t *testing.T) {
	p := &doctorPair{T: t, client: lab.Host(t), server: lab.Host(t)}
	p.target = p.server.IPv4.String()
	p.denyByDefault(p.server, "drop", "tcp dport 7174", "udp dport 7174")
	startServer(t, p.server, p.verbena("serve"))
	for range 2 {
		p.wantFindings("warn firewall: UDP 4791 to PEER", doctorWorks)
	}
}
