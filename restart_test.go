package verbena_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

var victimAddress = flag.String("victim", "", "accept at this `address` until killed")

// TestVictim is the other process of the tests below. It prints where it listens.
func TestVictim(t *testing.T) {
	if *victimAddress == "" {
		t.Skip("only for other tests to start")
	}
	ln := listen(t, verbena.Config{Provider: verbena.ProviderSoft, ListenTCP: true, PeerTimeout: time.Hour, Warn: func(string) {}}, *victimAddress)
	fmt.Println(ln.Addr())
	for {
		accept(t, ln)
	}
}

func startVictim(t *testing.T, at string) (address string, kill func()) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestVictim$", "-victim", at)
	out := expect.Value(cmd.StdoutPipe())(t)
	expect.OK(t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	return strings.TrimSpace(expect.Value(bufio.NewReader(out).ReadString('\n'))(t)), kill
}

// onPatientWires gives test a configuration in which no timeout can be what ends a connection.
func onPatientWires(t *testing.T, test func(t *testing.T, cfg verbena.Config, host string)) {
	for _, form := range []verbena.Wire{verbena.WireIWARP, verbena.WireDirect, verbena.WireRoCE} {
		t.Run(string(form), func(t *testing.T) {
			cfg := on(form)
			cfg.PeerTimeout = time.Hour
			test(t, cfg, ownHost(t))
		})
	}
}

func TestRestartedPeerIsNoticed(t *testing.T) {
	onPatientWires(t, func(t *testing.T, cfg verbena.Config, host string) {
		address, kill := startVictim(t, host+":0")
		busy := dial(t, cfg, address)
		defer busy.Abort()
		kill()
		startVictim(t, address)
		fresh := dial(t, cfg, address)
		mention := "has exited or was restarted" // TCP has told of the end already
		if cfg.Wire != verbena.WireIWARP {
			expect.OK(t, busy.Send(t.Context(), nil))
			mention = "was restarted, and the new one"
		}
		expect.Err(t, ending(t, busy), verbena.ErrTimeout, mention)
		expect.OK(t, fresh.Write(expect.Within(t, patience), verbena.Slice{}, verbena.Remote{}))
	})
}

// A restarted dialer has a new port, so this is how a listener notices it too.
func TestKilledPeerIsNoticed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells an unconnected socket which packet was refused")
	}
	onPatientWires(t, func(t *testing.T, cfg verbena.Config, host string) {
		address, kill := startVictim(t, host+":0")
		busy, idle := dial(t, cfg, address), dial(t, cfg, address)
		defer busy.Abort()
		kill()
		if cfg.Wire != verbena.WireIWARP { // TCP tells of the end unasked
			expect.OK(t, busy.Send(t.Context(), nil))
		}
		for _, c := range []*verbena.Conn{busy, idle} {
			expect.Err(t, ending(t, c), verbena.ErrTimeout, "has exited or was restarted")
		}
		expect.Err(t, expect.ErrOf(cfg.Dial(context.Background(), address)), verbena.ErrRefused)
	})
}
