//go:build interop

package interop

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A siwCase is one setting in which the soft provider meets rdma-core's rping on siw.
type siwCase struct {
	ip   ipVersion
	wire string // "auto" is given as no flag
	size int
}

// Any two values of different fields meet in one of these.
var coveringSIWCases = []siwCase{
	{4, "iwarp", 60000},
	{6, "iwarp", 64},
	{4, "auto", 64},
	{6, "auto", 60000},
}

func (c siwCase) flags() []string {
	if c.wire == "auto" {
		return nil
	}
	return []string{"--wire", c.wire}
}

func TestPingToRpingOnSIW(t *testing.T)  { runSIWCases(t, coveringSIWCases, pingToRpingOnSIW) }
func TestRpingOnSIWToServe(t *testing.T) { runSIWCases(t, coveringSIWCases, rpingOnSIWToServe) }

// hostAndSIWGuest returns the two on an ordinary link, where a large frame spans many TCP segments.
func hostAndSIWGuest(t *testing.T) (host, guest *testlab.Machine) {
	t.Helper()
	host, guest = lab.Host(t), lab.SIWGuest(t)
	host.SetMTU(t, 1500)
	guest.SetMTU(t, 1500)
	return host, guest
}

func runSIWCases(t *testing.T, cases []siwCase, test func(t *testing.T, c siwCase, host, guest *testlab.Machine)) {
	host, guest := hostAndSIWGuest(t)
	for _, c := range cases {
		t.Run(fmt.Sprintf("IPv%d,%s,%dB", c.ip, c.wire, c.size), func(t *testing.T) { test(t, c, host, guest) })
	}
}

func pingToRpingOnSIW(t *testing.T, c siwCase, host, guest *testlab.Machine) {
	server := startRpingServer(t, guest, c.ip, c.size)
	wantText(t, host.MustRun(t, ping(t, c.ip.of(guest), c.size, c.flags()...)), "wire iwarp", allVerified)
	wantText(t, server.Wait(t).Stderr, "DISCONNECT EVENT")
}

func rpingOnSIWToServe(t *testing.T, c siwCase, host, guest *testlab.Machine) {
	server := startServer(t, host, soft(t, append([]string{"serve"}, c.flags()...)...))
	output := guest.MustRun(t, testlab.Cmd("rping", "-c", "-V", "-v",
		"-a", c.ip.of(host).String(), "-C", strconv.Itoa(pings), "-S", strconv.Itoa(c.size)))
	if n := strings.Count(output, "ping data: "); n != pings {
		t.Errorf("rping validated %d pings, want %d", n, pings)
	}
	wantText(t, server.WaitLine(t, `\(soft, wire iwarp`), ": done")
}

// runSuiteWithSIW runs the cases that match pattern between the soft provider and siw, each way.
func runSuiteWithSIW(t *testing.T, pattern string) {
	host, guest := hostAndSIWGuest(t)
	ours, siw := suiteEnd{host, "soft", nil}, suiteEnd{guest, "verbs", nil}
	t.Run("soft-to-verbs", func(t *testing.T) { runSuiteOnIWARP(t, ours, siw, pattern) })
	t.Run("verbs-to-soft", func(t *testing.T) { runSuiteOnIWARP(t, siw, ours, pattern) })
}

func TestSoftConformanceWithSIW(t *testing.T) {
	runSuiteWithSIW(t, "connect|transfer|messages|order|protection")
}

func TestDiskHoldsExt4ForLinuxOnSIW(t *testing.T) {
	host, guest := hostAndSIWGuest(t)
	linux, image := newNVMeInitiator(t, guest), filepath.Join(lab.TempDir(t), "ext4.img")
	target := startDisk(t, host, soft(t, "disk", image, "--size", "32M", "--allow", "192.0.2.0/24", "--wire", "iwarp"))
	wantText(t, linux.sh("nvme discover -t rdma -a %v -s 4420", host.IPv4), "subnqn:  "+target.nqn)

	// Each mount has a connection of its own, so the second cannot read from the guest's cache.
	mounted := func(prepare, script string) string {
		output := linux.sh(`
			device=%s; %s
			mkdir -p /tmp/disk; mount $device /tmp/disk; trap 'umount /tmp/disk' EXIT
			%s`, linux.attach(target, ""), prepare, script)
		wantText(t, linux.sh("nvme disconnect -n %s", target.nqn), "disconnected 1 controller")
		return output
	}
	const count = 500000
	mounted("mkfs.ext4 -q $device", fmt.Sprintf("seq %d >/tmp/disk/numbers", count))
	want := sha256.New()
	for i := range count {
		fmt.Fprintln(want, i+1)
	}
	wantText(t, mounted("", "sha256sum /tmp/disk/numbers"), fmt.Sprintf("%x", want.Sum(nil)))
	linux.wantQuietKernel()
	host.MustRun(t, testlab.Cmd("fsck.ext4", "-fn", image))
}
