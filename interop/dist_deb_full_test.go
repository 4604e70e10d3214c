//go:build interop && interop_full

package interop

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// testDeb takes the package through its life in a guest, with the real dpkg and systemd.
func testDeb(t *testing.T, deb, version string) {
	// A guest has the real machine's programs, but not dpkg's record of them.
	database := filepath.Join(lab.TempDir(t), "dpkg.tar")
	atHome(t, "/var/lib/dpkg", `tar -cf "$1" status info/format info/libc-bin.* triggers/ldconfig`, database)
	g := newSetupGuest(t)
	g.sh(t, `mkdir -p /var/lib/dpkg/updates /var/cache/ldconfig; tar -xf `+database+` -C /var/lib/dpkg
rm -f /usr/sbin/policy-rc.d # a container's forbids packages to touch services
modprobe -a rdma_rxe rdma_ucm; rdma link add rxe0 type rxe netdev eth0`)
	g.startSystemd(t)

	g.sh(t, "dpkg --install "+deb+" 2>&1")
	if state := g.sh(t, "systemctl is-enabled verbena || systemctl is-active verbena || true"); state != "disabled\ninactive\n" {
		t.Errorf("after installing, the service is:\n%s", state)
	}
	if known := g.sh(t, "ldconfig -p | grep verbena"); strings.Contains(known, "/verbena/") || !strings.Contains(known, "libverbena.so.1") {
		t.Errorf("the loader must know the C API, and no stand-in:\n%s", known)
	}
	wantText(t, g.MustRun(t, testlab.Cmd("ibv_devinfo").AsNobody()), "rxe0")
	wantWorkingInstall(t, g.Machine, "/usr", version)

	if out := g.sh(t, "systemd-analyze verify --man=no verbena.service 2>&1"); out != "" {
		t.Errorf("systemd-analyze verify: %s", out)
	}
	g.sh(t, "systemd-analyze security --offline=yes --threshold=20 /lib/systemd/system/verbena.service")
	g.sh(t, "echo 'OPTIONS=--max-size 64M --metrics 127.0.0.1:9174' >/etc/default/verbena; systemctl enable --now verbena")
	first := awaitService(t, g)
	testService(t, g, first)

	g.sh(t, "dpkg --install "+deb+" 2>&1")
	if awaitService(t, g) == first {
		t.Error("an upgrade did not restart the service")
	}
	g.sh(t, `verbena keygen /tmp/lab.key; install -D -m 600 /tmp/lab.key /etc/credstore/verbena.key
echo 'OPTIONS=--metrics 127.0.0.1:9174 --key-file /run/credentials/verbena.service/verbena.key' >/etc/default/verbena
systemctl restart verbena`)
	awaitService(t, g)
	wantText(t, g.sh(t, "verbena ping -c 1 --timeout 60 --key-file /tmp/lab.key 127.0.0.1; rm /etc/credstore/verbena.key"), ", encrypted")
	g.sh(t, "dpkg --purge verbena 2>&1")
	if left := g.sh(t, "find /overlay/*/upper -name '*verbena*'; pgrep -a verbena || true"); left != "" {
		t.Errorf("purging left:\n%s", left)
	}
}

func awaitService(t *testing.T, g *setupGuest) (pid string) {
	t.Helper()
	return strings.TrimSpace(g.sh(t, `until ss -Hltn | grep -q :9174; do
	systemctl is-active --quiet verbena || { journalctl --unit verbena >&2; exit 1; }
done
systemctl show --value --property MainPID verbena`))
}

func testService(t *testing.T, g *setupGuest, pid string) {
	status := g.sh(t, "cat /proc/"+pid+"/status")
	wantText(t, status, "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	if strings.Contains(status, "Uid:\t0\t") {
		t.Error("the service runs as root")
	}
	peer, server := lab.Guest(t), g.IPv4.String()
	onDevice := func(args ...string) string {
		t.Helper()
		return peer.MustRun(t, testlab.Cmd(g.verbena, append(args, server, "--provider", "verbs")...))
	}
	// systemd's own limit on locked memory is 8 MiB.
	wantText(t, onDevice("bench", "--op", "write", "--mode", "bw", "-s", "16M", "-D", "0.5", "--timeout", "60"), "Gb/s")
	t.Log(onDevice("doctor", "peer"))
	wantText(t, peer.MustRun(t, testlab.Cmd("rping", "-c", "-a", server, "-C", "3", "-V", "-v")), "rdma-ping-2:")
	lab.Host(t).MustRun(t, soft(t, "ping", "-c", "3", "--wire", "direct", server))
	wantText(t, g.sh(t, "curl -sS http://127.0.0.1:9174/metrics"), `device="rxe0"`)
	wantText(t, g.sh(t, "journalctl --unit verbena"), "listening on")
}
