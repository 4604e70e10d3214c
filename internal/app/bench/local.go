package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
)

const (
	localStartTime = 20 * time.Second // an emulated machine starts programs slowly
	localExitTime  = 3 * time.Second
	maxLocalOutput = 4096
)

// A LocalServer is this program's `serve` command, as a second process on loopback.
// It also exits by itself when this process dies, since its standard input closes.
type LocalServer struct {
	Addr netip.AddrPort
	Wire verbena.Wire // to dial it with

	cmd    *exec.Cmd
	quit   context.CancelFunc
	stderr headWriter
}

// StartLocalServer starts a server for a run, with cfg's provider, device, wire form, key and peer timeout.
func StartLocalServer(ctx context.Context, cfg verbena.Config, opts Options) (*LocalServer, error) {
	args := localArgs(cfg)
	if cfg.Key != nil { // its file may have been a pipe, which cannot be read again
		args = append(args, "--key-on-stdin")
	}
	if opts.RemoteGPU != nil {
		args = append(args, "--allow-gpu")
	}
	s, err := startLocalServer(ctx, args, cfg.Key)
	if err != nil {
		return nil, fmt.Errorf("start a local server: %w", err)
	}
	s.Wire = localWire(cfg)
	return s, nil
}

func startLocalServer(ctx context.Context, args []string, key []byte) (*LocalServer, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	running, quit := context.WithCancel(context.Background())
	s := &LocalServer{cmd: exec.CommandContext(running, program, args...), quit: quit}
	stdout, err := s.start(key)
	if err != nil {
		quit()
		return nil, err
	}
	starting, cancel := context.WithTimeout(ctx, localStartTime)
	defer cancel()
	keep := context.AfterFunc(starting, quit)
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	var address string
	_, _ = fmt.Sscanf(line, "listening on %s", &address)
	if s.Addr, err = netip.ParseAddrPort(address); keep() && err == nil {
		return s, nil
	}
	s.Close()
	said := strings.TrimPrefix(strings.TrimSpace(s.stderr.head.String()), "verbena: ")
	return nil, cmp.Or(starting.Err(), errors.New(cmp.Or(said, s.cmd.ProcessState.String())))
}

// localWire chooses as auto would. Nobody else dials this server, so it leaves UDP 4791 alone
// unless that is the point.
func localWire(cfg verbena.Config) verbena.Wire {
	switch wire := cmp.Or(cfg.Wire, verbena.WireAuto); {
	case wire != verbena.WireAuto, cfg.Provider == verbena.ProviderVerbs, cfg.Device != "":
		return wire
	case softwire.NeedsUDP(cfg):
		return verbena.WireDirect
	}
	return verbena.WireIWARP
}

func localArgs(cfg verbena.Config) []string {
	return []string{
		"serve", "--listen", "127.0.0.1:0", "--quiet", "--exit-with-stdin",
		"--provider", string(cmp.Or(cfg.Provider, verbena.ProviderAuto)), "--wire", string(localWire(cfg)),
		"--device", cfg.Device, "--timeout", peerTimeout(cfg).String(),
	}
}

func (s *LocalServer) start(key []byte) (stdout io.Reader, err error) {
	stdin, err := s.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if stdout, err = s.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	s.cmd.Stderr = &s.stderr
	s.cmd.Cancel, s.cmd.WaitDelay = stdin.Close, localExitTime // ask first, then kill
	shieldFromInterrupt(s.cmd)
	if err = s.cmd.Start(); err == nil && key != nil {
		_, _ = stdin.Write(key) // if it has died, its output says why
	}
	return stdout, err
}

// Close ends the server, and waits until it has gone.
func (s *LocalServer) Close() {
	s.quit()
	_ = s.cmd.Wait() // it can only say that we ended it
}

// A headWriter keeps the start of what is written to it.
type headWriter struct{ head bytes.Buffer }

func (w *headWriter) Write(p []byte) (int, error) {
	w.head.Write(p[:min(len(p), maxLocalOutput-w.head.Len())])
	return len(p), nil
}
