//go:build interop

package interop

import (
	"debug/elf"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// runWith is like lab.UnderRun, for a line that may start with the flags of verbena run.
func runWith(t *testing.T, line string) testlab.Command {
	t.Helper()
	return testlab.Cmd(lab.Installed(t), strings.Fields("run "+line)...).AsNobody().WithTimeout(programTimeout)
}

func TestRunDevices(t *testing.T) {
	host := lab.Host(t)
	wantText(t, host.MustRun(t, lab.UnderRun(t, "ibv_devinfo", "-v")),
		"hca_id:\tverbena_eth0", "PORT_ACTIVE", "GID[  1]:\t\t::ffff:"+host.IPv4.String()+", RoCE v2", host.IPv6.String())
	wantText(t, host.MustRun(t, runWith(t, "ibv_devinfo -v -d verbena_lo")), "::ffff:127.0.0.1")
	for line, want := range map[string]string{
		"ibv_devices":                    "verbena_eth0",
		"-d lo ibv_devices":              "verbena_lo",
		"-d lo,eth0 ibv_devices":         "verbena_lo verbena_eth0",
		"-d eth0 -d lo ibv_devices":      "verbena_eth0 verbena_lo",
		"ls /sys/class/infiniband":       "verbena_eth0",
		"-d lo ls /sys/class/infiniband": "verbena_lo",
	} {
		names := regexp.MustCompile(`verbena_\w+`).FindAllString(host.MustRun(t, runWith(t, line)), -1)
		if got := strings.Join(names, " "); got != want {
			t.Errorf("verbena run %s lists %s, want %s", line, got, want)
		}
	}
	wantText(t, host.Run(t, runWith(t, "-d eth9 true")).Stderr, `no network interface "eth9"; choose from eth0, lo`)
	wantText(t, host.Run(t, runWith(t, "--device= true")).Stderr, `no network interface ""`)

	host.SetLinkUp(t, false)
	wantText(t, host.MustRun(t, runWith(t, "ibv_devices")), "verbena_lo")
}

func TestRunConnectsToLoopbackWithoutItsDevice(t *testing.T) {
	host := lab.Host(t)
	for _, addr := range []string{"127.0.0.1", "127.0.0.2", "::1"} {
		t.Run(addr, func(t *testing.T) {
			server := host.Start(t, runWith(t, "rping -s -C 3 -S 5000 -V -p 7174 -a "+addr))
			host.MustRun(t, testlab.Shell("until ss -Hlun sport 7174 | grep -q .; do sleep 0.02; done").WithTimeout(programTimeout))
			wantText(t, host.MustRun(t, runWith(t, "rping -c -C 3 -S 5000 -V -v -p 7174 -a "+addr)), "rdma-ping-2")
			wantServed(t, server)
		})
	}
	server := startListening(t, host, runWith(t, "ibv_rc_pingpong -g 1 -n 50 -c"), pingpongPort)
	wantText(t, host.MustRun(t, runWith(t, "ibv_rc_pingpong -g 1 -n 50 -c 127.0.0.1")), "50 iters in")
	wantServed(t, server)
}

// withFiles runs cmd where a tmpfs covers folder, and script has filled it.
func withFiles(t *testing.T, folder, script string, cmd ...string) testlab.Command {
	t.Helper()
	script = "mount -t tmpfs none " + folder + "; cd " + folder + "; " + script + `; exec "$0" run -- "$@"`
	return testlab.Cmd("unshare", append([]string{"--mount", "sh", "-ec", script, lab.Installed(t)}, cmd...)...)
}

func TestRunReportsTheInterfacesSpeed(t *testing.T) {
	host := lab.Host(t)
	index := host.MustRun(t, testlab.Cmd("cat", "/sys/class/net/eth0/ifindex"))
	card := "mkdir eth0; echo 100000 >eth0/speed; echo " + strings.TrimSpace(index) + " >eth0/ifindex"
	wantText(t, host.MustRun(t, withFiles(t, "/sys/class/net", card, "sh", "-c", "ibv_devinfo -v; ibstat")),
		"active_width:\t\t4X", "active_speed:\t\t25.0 Gbps", "Rate: 100\n")
}

func TestRunToolsFindTheDevice(t *testing.T) {
	host := lab.Host(t)
	wantText(t, host.MustRun(t, lab.UnderRun(t, "ibstat")),
		"CA 'verbena_eth0'", "State: Active", "Physical state: LinkUp", "Rate: 10\n", "Link layer: Ethernet")
	wantText(t, host.MustRun(t, lab.UnderRun(t, "ibstatus")),
		"device 'verbena_eth0' port 1", "4: ACTIVE", "10 Gb/sec (1X QDR)", "Ethernet")

	const parent = "/sys/devices/virtual/verbena/verbena_eth0"
	for script, want := range map[string]string{
		"ls -l /sys/class/infiniband/":                                     "verbena_eth0 -> ../../devices/",
		"realpath /sys/class/infiniband/*/device":                          parent + "\n",
		"cd /sys/class/infiniband/*/ports; cat 1/state; /bin/pwd":          "4: ACTIVE\n" + parent + "/infiniband/verbena_eth0/ports\n",
		"grep -r RoCE /sys/class/infiniband/verbena_eth0/":                 "ports/1/gid_attrs/types/1:RoCE v2",
		"find /sys/devices/virtual/verbena -type f -name ibdev":            parent + "/infiniband_verbs/verbena_eth0/ibdev",
		"test -r /sys/class/infiniband/*/fw_ver; ls /proc/$$/task | wc -l": "1\n",
	} {
		if got := host.Run(t, lab.UnderRun(t, "bash", "-ec", script)); got.ExitCode != 0 || got.Stderr != "" || !strings.Contains(got.Stdout, want) {
			t.Errorf("%s: want %q, got %v", script, want, got)
		}
	}
}

func TestRunProgramsFindTheDevice(t *testing.T) {
	host, discovery := lab.Host(t), lab.BuildC(t, "testdata/verbs/discovery.c")
	for _, check := range []string{"as_nccl", "as_mooncake", "around_forks"} {
		if got := host.Run(t, runWith(t, discovery+" "+check)); got.ExitCode != 0 || got.Stderr != "" {
			t.Errorf("%s: %v", check, got)
		}
	}
	host.MustRun(t, withFiles(t, "/sys/module", "mkdir nvidia_peermem; echo 1 >nvidia_peermem/version", discovery, "as_nccl"))
}

func TestRunRaisesPortEvents(t *testing.T) {
	host := lab.Host(t)
	watcher := host.Start(t, runWith(t, lab.BuildC(t, "testdata/verbs/discovery.c")+" print_port_events"))
	watcher.WaitLine(t, "watching")
	host.MustRun(t, testlab.Shell("ip address add 192.0.2.1/32 dev eth0"))
	watcher.WaitLine(t, "GID table change")
	host.SetLinkUp(t, false)
	watcher.WaitLine(t, "port error")
	host.SetLinkUp(t, true)
	watcher.WaitLine(t, "port active")
	wantServed(t, watcher)
}

func TestRunMakersSymbolsHaveTheirVersions(t *testing.T) {
	versions := func(file string) map[string]string {
		library := expect.Value(elf.Open(file))(t)
		defer library.Close()
		byName := make(map[string]string)
		for _, s := range expect.Value(library.DynamicSymbols())(t) {
			if s.Section != elf.SHN_UNDEF && elf.ST_TYPE(s.Info) == elf.STT_FUNC && !s.VersionIndex.IsHidden() {
				byName[s.Name] = s.Version
			}
		}
		return byName
	}
	for _, file := range []string{"libmlx5.so.1", "libefa.so.1"} {
		system := versions(strings.TrimSpace(string(expect.Value(exec.Command("cc", "-print-file-name="+file).Output())(t))))
		compared := 0
		for name, ours := range versions(lab.Prefix(t) + "/lib/verbena/" + file) {
			theirs, known := system[name]
			if known {
				compared++
			}
			if ours == "" || known && ours != theirs {
				t.Errorf("%s has the version %q, and in rdma-core %q", name, ours, theirs)
			}
		}
		if compared == 0 {
			t.Errorf("%s shares no name with the system's", file)
		}
	}
}
