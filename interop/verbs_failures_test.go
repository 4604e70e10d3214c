//go:build interop

package interop

import (
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// spoiled runs a command as nobody, with files that damage has changed for it alone.
func spoiled(damage string, command ...string) testlab.Command {
	const asNobody = `exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"`
	return testlab.Cmd("unshare", append([]string{"--mount", "sh", "-ec", damage + "\n" + asNobody, "sh"}, command...)...)
}

func wantNamedFailure(t *testing.T, result testlab.Result, parts ...string) {
	t.Helper()
	if result.ExitCode != 1 {
		t.Errorf("want exit status 1, got %v", result)
	}
	wantText(t, result.Stderr, parts...)
}

func TestVerbsNamesWhatIsMissing(t *testing.T) {
	const libraries = "/usr/lib/x86_64-linux-gnu/"
	guest, peer := lab.Guests(t)
	ping := []string{lab.Build(t, "./cmd/verbena"), "ping", "-c", "1", peer.IPv4.String()}
	for name, c := range map[string]struct{ damage, cause, fix string }{
		"libibverbs": {"mount --bind /dev/null " + libraries + "libibverbs.so.1", "cannot load libibverbs.so.1", "apt install"},
		"librdmacm":  {"mount --bind /dev/null " + libraries + "librdmacm.so.1", "cannot load librdmacm.so.1", "apt install"},
		"driver":     {"mount -t tmpfs none /etc/libibverbs.d", "no driver", "install ibverbs-providers"},
		"nodes":      {"mount -t tmpfs none /dev/infiniband", "/dev/infiniband/uverbs0: no such file", "--device /dev/infiniband"},
		"permission": {
			"mount -t tmpfs none /dev/infiniband; mknod -m 600 /dev/infiniband/uverbs0 c $(tr : ' ' </sys/class/infiniband_verbs/uverbs0/dev)",
			"/dev/infiniband/uverbs0: permission denied", "chmod",
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := guest.Run(t, spoiled(c.damage, ping...))
			t.Log(result.Stderr)
			wantNamedFailure(t, result, c.cause, c.fix, "--provider soft")
		})
	}
	t.Run("noverbs", func(t *testing.T) {
		static := testlab.Cmd(lab.Build(t, "./cmd/verbena", "-tags=noverbs"), ping[1:]...).AsNobody()
		wantNamedFailure(t, guest.Run(t, static), "noverbs", "--provider soft")
	})
}

func TestVerbsNamesALowMemoryLimit(t *testing.T) {
	client, server := lab.Guests(t)
	startServer(t, server, automatic(t, "serve"))
	result := client.Run(t, testlab.Cmd("prlimit", "--memlock=65536", lab.Build(t, "./cmd/verbena"),
		"ping", "-c", "1", "-s", "60000", server.IPv4.String()).AsNobody())
	t.Log(result.Stderr)
	wantNamedFailure(t, result, "bytes on rxe0", "locked-memory limit is 64 KiB", "ulimit -l")
}

// startIdlePing returns once the first ping is back. No other follows.
func startIdlePing(t *testing.T, client, server *testlab.Machine, flags ...string) *testlab.Process {
	t.Helper()
	ping := client.Start(t, automatic(t, append([]string{"ping", "-i", "100", server.IPv4.String()}, flags...)...))
	ping.WaitLine(t, "bytes.*time")
	return ping
}

func TestVerbsNamesAPortThatIsDown(t *testing.T) {
	client, server := lab.Guests(t)
	startServer(t, server, automatic(t, "serve"))
	connected := startIdlePing(t, client, server)
	// rxe breaks its own management queue pair by sending on a link that is down.
	t.Cleanup(func() { client.MustRun(t, testlab.Shell(removeRxe+"; "+addRxe)) })
	client.SetLinkUp(t, false)
	wantText(t, connected.Wait(t).Stderr, "port 1 of rxe0 went down")
	for _, flag := range []string{"--provider=auto", "--provider=verbs", "--device=rxe0"} {
		result := client.Run(t, automatic(t, "ping", "-c", "1", flag, server.IPv4.String()))
		t.Log(result.Stderr)
		wantNamedFailure(t, result, "rxe0", "is down")
	}
}

func TestVerbsNamesARemovedDevice(t *testing.T) {
	client, server := lab.Guests(t)
	startServer(t, server, automatic(t, "serve"))
	connected := startIdlePing(t, client, server)
	removal := client.Start(t, testlab.Shell(removeRxe+"; "+addRxe)) // waits for the device's users
	wantText(t, connected.Wait(t).Stderr, "rxe0 was removed")
	wantSuccess(t, removal)
}

func TestVerbsSilentPeerTimesOut(t *testing.T) {
	const timeout = 4 * time.Second
	client, server := lab.Guests(t)
	startServer(t, server, automatic(t, "serve"))
	ping := startIdlePing(t, client, server, "--timeout", timeout.String())
	server.DropPercent(t, 100)
	start := time.Now()
	result := ping.Wait(t)
	took := time.Since(start)
	t.Log(took, result.Stderr)
	wantText(t, result.Stderr, "retry exceeded", client.IPv4.String(), server.IPv4.String(), "UDP 4791")
	if took < timeout*2/3 || took > 2*timeout {
		t.Errorf("it took %v to give up, with a timeout of %v", took, timeout)
	}
}

func TestVerbsByHandNamesABlockedFabric(t *testing.T) {
	client, server := lab.Guests(t)
	startServer(t, server, automatic(t, "serve"))
	server.BlockUDP(t, 4791)
	result := client.Run(t, automatic(t, "ping", "--timeout", "2", server.IPv4.String()).WithEnv(byHand))
	t.Log(result.Stderr)
	wantNamedFailure(t, result, "though it does over TCP", "UDP 4791")
}

func TestVerbsPeerThatIsKilledDisconnects(t *testing.T) {
	client, server := lab.Guests(t)
	for _, way := range []string{"", "byhand"} {
		serve := startServer(t, server, automatic(t, "serve"))
		ping := client.Start(t, automatic(t, "ping", "-i", "100", server.IPv4.String()).WithEnv("VERBENA_VERBS="+way))
		ping.WaitLine(t, "bytes.*time")
		serve.Kill()
		serve.Wait(t)
		if result := ping.Wait(t); result.ExitCode != 1 || strings.Contains(result.Stderr, "does not answer") {
			t.Errorf("%q: %v", way, result)
		}
	}
}
