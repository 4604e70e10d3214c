//go:build interop && interop_full

package testlab

import (
	"bufio"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

var lab Lab

func TestMain(m *testing.M) {
	defer lab.Close()
	if os.Getenv("TESTLAB_VICTIM") != "" {
		runUntilKilled()
		return
	}
	m.Run()
}

func TestRpingBetweenGuests(t *testing.T) {
	server, client := lab.Guests(t)
	wantRping(t, server, client)
}

func TestGuestsSwitchToSIWAndBack(t *testing.T) {
	const devicesAndPorts = "ls /sys/class/infiniband; ss --no-header --udp --listening --numeric --ipv4 | grep -o ':4791' || true"
	want := func(t *testing.T, state string, server, client *Machine) {
		for _, guest := range []*Machine{server, client} {
			if got := guest.MustRun(t, Shell(devicesAndPorts)); got != state {
				t.Errorf("%s has the devices and UDP ports %q, want %q", guest.Name, got, state)
			}
		}
		wantRping(t, server, client)
	}
	for range 2 {
		t.Run("siw", func(t *testing.T) {
			server, client := lab.SIWGuests(t)
			t.Run("asked again", func(t *testing.T) { lab.SIWGuest(t) })
			want(t, "siw0\n", server, client)
		})
		t.Run("rxe", func(t *testing.T) {
			server, client := lab.Guests(t)
			want(t, "rxe0\n:4791\n", server, client)
		})
	}
}

func wantRping(t *testing.T, server, client *Machine) {
	t.Helper()
	for _, addr := range []netip.Addr{server.IPv4, server.IPv6} {
		t.Run(addr.String(), func(t *testing.T) {
			server.Start(t, Cmd("rping", "-s", "-a", addr.String(), "-p", "7174", "-S", "60000").AsNobody())
			server.WaitRDMAListener(t, 7174)
			out := client.MustRun(t, Cmd("rping", "-c", "-a", addr.String(), "-p", "7174", "-S", "60000", "-C", "3", "-Vv"))
			if got := strings.Count(out, "ping data"); got != 3 {
				t.Errorf("rping made %d round trips, want 3", got)
			}
		})
	}
}

func TestKilledLabLeavesNothing(t *testing.T) {
	victim := exec.Command(os.Args[0])
	victim.Env = append(os.Environ(), "TESTLAB_VICTIM=1")
	victim.Stderr = os.Stderr
	_, err := victim.StdinPipe()
	check(t, err)
	stdout, err := victim.StdoutPipe()
	check(t, err)
	check(t, victim.Start())
	var dir, namespace string
	_, err = fmt.Fscan(bufio.NewReader(stdout), &dir, &namespace)
	check(t, victim.Process.Kill())
	_ = victim.Wait()
	check(t, err)

	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		_, err := os.Stat(dir)
		survivors := processesIn(t, namespace)
		if err != nil && survivors == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d processes survive; stat %s: %v", survivors, dir, err)
		}
	}
}

// runUntilKilled starts a lab with a daemon in it, and prints its folder and network namespace.
func runUntilKilled() {
	if err := lab.start(); err != nil {
		panic(err)
	}
	namespace, err := lab.network.mustRun(Shell("setsid -f sleep 60 >/dev/null 2>&1; readlink /proc/self/ns/net"))
	if err != nil {
		panic(err)
	}
	fmt.Println(lab.dir, namespace)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func processesIn(t *testing.T, namespace string) (n int) {
	t.Helper()
	entries, err := os.ReadDir("/proc")
	check(t, err)
	for _, entry := range entries {
		if link, _ := os.Readlink("/proc/" + entry.Name() + "/ns/net"); link == namespace {
			n++
		}
	}
	return n
}

func TestFailedBootSaysWhy(t *testing.T) {
	var broken Lab
	defer broken.Close()
	broken.ensureStarted(t)
	broken.agentPath = os.DevNull
	_, err := broken.guest(0)
	wantError(t, err, "Kernel panic")
}

func TestMissingPackageIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	wantError(t, require(networkNeeds...), "apt-get install iproute2 nftables ethtool")
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func onHostAndGuest(t *testing.T, test func(*testing.T, *Machine)) {
	t.Run("host", func(t *testing.T) { test(t, lab.Host(t)) })
	t.Run("guest", func(t *testing.T) { test(t, lab.Guest(t)) })
}
