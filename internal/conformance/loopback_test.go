package conformance

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/secure/securetest"
)

const loopbackBrief = 1500 * time.Millisecond

// testOnLoopback is the suite with no second machine.
func testOnLoopback(t *testing.T) {
	for _, wire := range []verbena.Wire{verbena.WireAuto, verbena.WireIWARP, verbena.WireDirect, verbena.WireRoCE} {
		t.Run(string(wire), softEnd(wire, cases).inOneProcess)
	}
	keyed, certified := softEnd(verbena.WireAuto, cases), softEnd(verbena.WireAuto, cases)
	keyed.cfg.Key, certified.cfg.TLS = make([]byte, verbena.KeySize), securetest.NewAuthority(t).Config("both ends", time.Hour)
	t.Run("key", keyed.inOneProcess)
	t.Run("certificates", certified.inOneProcess)
	// A process reads its environment once, so these take processes of their own.
	t.Run("portable", func(t *testing.T) { inTwoProcesses(t, verbena.WireDirect, "VERBENA_UDP=portable") })
	t.Run("portable-tcp", func(t *testing.T) { inTwoProcesses(t, verbena.WireIWARP, "VERBENA_TCP=portable") })
	t.Run("portable-key", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "key")
		expect.OK(t, os.WriteFile(file, fmt.Appendf(nil, "%064x", 1), 0o600))
		inTwoProcesses(t, verbena.WireIWARP, "VERBENA_TCP=portable", "-key-file", file)
	})
	t.Run("no-crc", func(t *testing.T) { inTwoProcesses(t, verbena.WireIWARP, "VERBENA_TCP=nocrc") })
	t.Run("no-gso", func(t *testing.T) { inTwoProcesses(t, verbena.WireRoCE, "VERBENA_UDP=nogso") })
	t.Run("verdicts", testVerdicts)
}

func (e end) inOneProcess(t *testing.T) {
	t.Parallel()
	address, served := e.serveLoopback(t)
	e.dial(t, address)
	if err := <-served; err != nil && !t.Failed() {
		t.Error(err)
	}
}

func softEnd(wire verbena.Wire, cases []testCase) end {
	cfg := verbena.Config{Provider: verbena.ProviderSoft, Wire: wire, NoRoCE: wire == verbena.WireAuto, PeerTimeout: peerTimeout}
	return end{cfg: cfg, brief: loopbackBrief, cases: cases}
}

// loopback returns where to listen. UDP 4791 has one owner per address, so roce gets its own.
func loopback(t *testing.T, wire verbena.Wire) string {
	if wire != verbena.WireRoCE {
		return "127.0.0.1:0"
	}
	if runtime.GOOS != "linux" {
		t.Skip("standard RoCE over IPv4 needs Linux")
	}
	return fmt.Sprintf("127.77.%d.%d:0", rand.N(256), 1+rand.N(254))
}

func (e end) serveLoopback(t *testing.T) (address string, served <-chan error) {
	ln, err := e.cfg.Listen(loopback(t, e.cfg.Wire))
	if err != nil {
		t.Fatal(err)
	}
	result := make(chan error, 1)
	go func() { result <- e.serve(t.Context(), ln) }()
	return ln.Addr().String(), result
}

func inTwoProcesses(t *testing.T, wire verbena.Wire, env string, flags ...string) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	command := func(args ...string) *exec.Cmd {
		args = append(append(args, flags...), "-provider=soft", "-wire", string(wire), "-brief", loopbackBrief.String(), "-test.timeout=5m")
		cmd := exec.CommandContext(ctx, self, args...)
		cmd.Env = append(os.Environ(), env, "GORACE=atexit_sleep_ms=0")
		return cmd
	}

	listener := command("-listen", loopback(t, wire))
	pipe, err := listener.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	listener.Stderr = listener.Stdout
	if err := listener.Start(); err != nil {
		t.Fatal(err)
	}
	output := bufio.NewReader(pipe)
	first, _ := output.ReadString('\n')
	rest := make(chan []byte)
	go func() {
		text, _ := io.ReadAll(output)
		rest <- text
	}()
	if address, ready := strings.CutPrefix(strings.TrimSpace(first), readyPrefix); !ready {
		kill()
	} else if text, err := command("-peer", address).CombinedOutput(); err != nil {
		t.Errorf("the dialer: %v\n%s", err, text)
		defer time.AfterFunc(5*time.Second, kill).Stop() // it may never have connected
	}
	text := <-rest
	if err := listener.Wait(); err != nil {
		t.Errorf("the listener: %v\n%s%s", err, first, text)
	}
}
