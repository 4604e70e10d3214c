//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

type doctorFinding struct{ Code, Severity, Subject, Evidence, Fix string }

type doctorReport struct {
	Verdict  string
	Findings []doctorFinding
}

// runLocalDoctor runs a command that ends in the doctor with --json.
func runLocalDoctor(t *testing.T, m *testlab.Machine, cmd testlab.Command) doctorReport {
	t.Helper()
	result := m.Run(t, cmd)
	var report doctorReport
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || (result.ExitCode == 1) != (report.Verdict == "fail") {
		t.Fatalf("%v: %v", err, result)
	}
	return report
}

// wantFaults takes each warning and failure as "fail no-subnet-manager".
func (r doctorReport) wantFaults(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, f := range r.Findings {
		if f.Severity == "fail" || f.Severity == "warn" {
			got = append(got, f.Severity+" "+f.Code)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q, in %+v", got, want, r)
	}
}

// command returns the first command of the first fix that contains a word, without sudo.
func (r doctorReport) command(t *testing.T, word string) string {
	t.Helper()
	for line := range strings.Lines(r.Findings[0].Fix) {
		if command, ok := strings.CutPrefix(line, "$ "); ok && strings.Contains(command, word) {
			return strings.TrimPrefix(strings.TrimSpace(command), "sudo ")
		}
	}
	t.Fatalf("no %s in %+v", word, r.Findings[0])
	return ""
}

func TestDoctorFindsNoSubnetManager(t *testing.T) {
	host, dir, verbena := lab.Host(t), lab.TempDir(t), lab.Build(t, "./cmd/verbena")
	const backToBack = "Hca 1 \"A\"\n[1] \"B\"[1]\n\nHca 1 \"B\"\n[1] \"A\"[1]\n"
	if err := os.WriteFile(filepath.Join(dir, "fabric"), []byte(backToBack), 0o644); err != nil {
		t.Fatal(err)
	}
	host.Start(t, testlab.Cmd("stdbuf", "-oL", "ibsim", "-s", "-n", filepath.Join(dir, "fabric"))).WaitLine(t, "simulator ready")
	on := func(node, command string) testlab.Command {
		return testlab.Shell(fmt.Sprintf("cd %s; SIM_HOST=%s LD_PRELOAD=$(echo /usr/lib/*/umad2sim/libumad2sim.so) exec %s", dir, node, command))
	}
	await := func(what string, done func() bool) {
		t.Helper()
		for start := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
			if time.Since(start) > 30*time.Second {
				t.Fatal("still waiting for", what)
			}
		}
	}
	// The preloaded library writes a node's sysfs when a program first asks, and removes it at exit.
	examine := func(node string) doctorReport {
		t.Helper()
		program := host.Start(t, on(node, "ibping --Server"))
		defer program.Kill()
		root := fmt.Sprintf("%s/sys-%d", dir, program.PID())
		await("the tree's last part", func() bool {
			_, err := os.Stat(root + "/sys/class/infiniband_mad")
			return err == nil
		})
		return runLocalDoctor(t, host, testlab.Cmd(verbena, "doctor", "--json", "--root", root))
	}
	examine("A").wantFaults(t, "fail no-subnet-manager")
	examine("B").wantFaults(t, "fail no-subnet-manager")

	host.Start(t, on("A", "opensm -F /dev/null -f opensm.log").WithEnv("OSM_CACHE_DIR="+dir, "OSM_TMP_DIR="+dir))
	for _, node := range []string{"A", "B"} {
		await("opensm", func() bool { return strings.Contains(host.MustRun(t, on(node, "ibstat")), "State: Active") })
		report := examine(node)
		report.wantFaults(t)
		if !slices.ContainsFunc(report.Findings, func(f doctorFinding) bool { return f.Code == "port-active" }) {
			t.Errorf("no active port on %s: %+v", node, report)
		}
	}
}

func TestDoctorInGuest(t *testing.T) {
	guest, verbena := lab.Guest(t), lab.Build(t, "./cmd/verbena")
	doctor := verbena + " doctor --json"
	const asNobody = "setpriv --reuid 65534 --regid 65534 --clear-groups "
	// container runs the doctor after changes that only it sees.
	container := func(changes, prefix string) testlab.Command {
		return testlab.Cmd("unshare", "--mount", "sh", "-ec", changes+"; exec "+prefix+doctor)
	}

	t.Run("healthy, and saved", func(t *testing.T) {
		archive := filepath.Join(lab.TempDir(t), "guest.tar.gz")
		live := runLocalDoctor(t, guest, testlab.Shell(doctor+" --save "+archive).AsNobody())
		live.wantFaults(t)
		t.Logf("%+v", live)
		host := lab.Host(t)
		unpacked := filepath.Dir(archive) + "/unpacked"
		host.MustRun(t, testlab.Shell(fmt.Sprintf("mkdir %s; tar xzf %s -C %[1]s", unpacked, archive)))
		for _, root := range []string{archive, unpacked} {
			if saved := runLocalDoctor(t, host, testlab.Shell(doctor+" --root "+root)); !slices.Equal(saved.Findings, live.Findings) {
				t.Errorf("%s gives %+v", root, saved)
			}
		}
	})
	for name, test := range map[string]struct {
		cmd  testlab.Command
		want []string
	}{
		"locked memory":          {testlab.Shell("prlimit --memlock=65536 " + doctor).AsNobody(), []string{"fail memlock"}},
		"locked memory for root": {testlab.Shell("prlimit --memlock=65536 " + doctor), nil},
		"no nodes":               {container("mount -t tmpfs none /dev/infiniband", ""), []string{"fail no-device-access"}},
		"closed nodes": {
			container("cp -a /dev/infiniband /dev/closed; chmod 600 /dev/closed/*; mount --bind /dev/closed /dev/infiniband", asNobody),
			[]string{"fail no-device-access"},
		},
		"no providers":   {container("mount -t tmpfs none /usr/lib/x86_64-linux-gnu/libibverbs", ""), []string{"fail provider-mismatch"}},
		"no driver file": {container("mount -t tmpfs none /etc/libibverbs.d", ""), []string{"fail provider-mismatch"}},
		"other network namespace": {
			testlab.Cmd("unshare", "--mount", "--net", "sh", "-ec", "mount -t sysfs none /sys; exec "+doctor), []string{"fail gid-empty"},
		},
	} {
		t.Run(name, func(t *testing.T) { runLocalDoctor(t, guest, test.cmd).wantFaults(t, test.want...) })
	}
	t.Cleanup(func() { guest.MustRun(t, testlab.Shell("rm -rf /dev/closed")) })

	// The doctor's own command must cure each of these.
	cured := func(t *testing.T, fault, word string) {
		report := runLocalDoctor(t, guest, testlab.Shell(doctor))
		report.wantFaults(t, fault)
		runLocalDoctor(t, guest, testlab.Shell(report.command(t, word)+"; sleep 1; "+doctor)).wantFaults(t)
	}
	t.Run("no link-local address", func(t *testing.T) {
		guest.MustRun(t, testlab.Shell("ip address flush dev eth0 scope link"))
		cured(t, "warn gid-index", "ip address add")
	})
	t.Run("link down", func(t *testing.T) {
		// Once its link has been down, the guest's rxe answers no connection request.
		t.Cleanup(func() { guest.MustRun(t, testlab.Shell(removeRxe+"; "+addRxe)) })
		guest.SetLinkUp(t, false)
		cured(t, "fail link-down", "ip link set")
	})
	t.Run("no link", func(t *testing.T) {
		t.Cleanup(func() { guest.MustRun(t, testlab.Shell(addRxe)) })
		runLocalDoctor(t, guest, testlab.Shell(removeRxe+"; "+doctor)).wantFaults(t, "warn rxe-no-link")
	})
}

// The kernel has the last word on each ruleset: a packet is sent through it.
func TestDoctorReadsFirewall(t *testing.T) {
	server, client, verbena := lab.Host(t), lab.Host(t), lab.Build(t, "./cmd/verbena")
	server.MustRun(t, testlab.Shell("ip route add default dev eth0"))
	server.Start(t, testlab.Cmd(verbena, "serve", "--provider", "soft")).WaitLine(t, "^listening")
	reachable := func() bool {
		ping := testlab.Cmd("timeout", "-s", "KILL", "1.5", verbena, "ping", "--provider", "soft", "--wire", "direct", "-c", "1", server.IPv4.String())
		return client.Run(t, ping).ExitCode == 0
	}
	// It sees the real machine's /sys, where a card would make the firewall beside the point.
	doctor := testlab.Cmd("unshare", "--mount", "sh", "-ec", "mount -t tmpfs none /sys/class; exec "+verbena+" doctor --json")
	examine := func(t *testing.T) (severity string, report doctorReport) {
		report = runLocalDoctor(t, server, doctor)
		for _, f := range report.Findings {
			if f.Code == "firewall" && strings.Contains(f.Subject, "UDP 7174") {
				return f.Severity, doctorReport{Findings: []doctorFinding{f}}
			}
		}
		return "", report
	}
	const usual = `ct state established,related accept; iif lo accept; ip protocol icmp accept; ip6 saddr ::1 accept; tcp dport 22 accept;`
	const zones = `ct state vmap { invalid : drop, established : accept }; iifname vmap { "eth0" : jump zone }; reject;`
	for name, test := range map[string]struct{ zone, input, want string }{
		"open":               {"", "udp dport 53 drop; ip daddr 127.0.0.0/8 drop;", ""},
		"closed by policy":   {"", "policy drop; " + usual, "warn"},
		"opened by a set":    {"", "policy drop; " + usual + "udp dport @ports counter accept;", ""},
		"opened for any":     {"", `policy drop; iifname "eth*" meta l4proto { tcp, udp } th dport > 7000 accept;`, ""},
		"closed zone":        {"udp dport != 7174 accept; return; accept;", zones, "warn"},
		"open zone":          {"udp dport { 4791, 7174 } accept;", zones, ""},
		"open to one subnet": {"", "policy drop; ip saddr 192.0.2.0/24 accept;", "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			server.MustRun(t, testlab.Cmd("nft", "-f", "-").WithStdin(fmt.Sprintf(`flush ruleset
				table inet wall {
					set ports { type inet_service; flags interval; elements = { 22, 7000-7200 }; }
					chain zone { %s }
					chain input { type filter hook input priority 0; %s }
				}`, test.zone, test.input)))
			severity, report := examine(t)
			if severity != test.want {
				t.Fatalf("got %q, want %q, in %+v", severity, test.want, report)
			}
			if severity == "warn" {
				if reachable() {
					t.Fatal("the packet passed")
				}
				server.MustRun(t, testlab.Shell(report.command(t, "nft")))
				if severity, report = examine(t); severity != "" {
					t.Errorf("after its own fix: %+v", report)
				}
			}
			client.MustRun(t, testlab.Cmd(verbena, "ping", "--provider", "soft", "--wire", "direct", "-c", "1", server.IPv4.String()))
		})
	}
	t.Run("dormant", func(t *testing.T) {
		server.MustRun(t, testlab.Cmd("nft", "-f", "-").WithStdin(`flush ruleset
			table inet wall { flags dormant; chain input { type filter hook input priority 0; policy drop; }; }`))
		if severity, report := examine(t); severity != "" || !reachable() {
			t.Errorf("want no finding and a packet that passes, got %+v", report)
		}
	})
}
