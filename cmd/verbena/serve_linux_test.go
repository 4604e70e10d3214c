//go:build !race

// The race detector's own memory would swamp the limits and the figures.

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// A serverProcess is 'verbena serve' on loopback.
type serverProcess struct {
	t       *testing.T
	pid     int
	address string
}

// startServerAfter runs a shell command, such as ulimit, in the server's process first.
func startServerAfter(t *testing.T, command string) serverProcess {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", command+"; exec verbena serve --listen 127.0.0.1:0 --wire direct")
	stdout := expect.Value(cmd.StdoutPipe())(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	line := expect.Value(bufio.NewReader(stdout).ReadString('\n'))(t)
	return serverProcess{t, cmd.Process.Pid, strings.Fields(line)[2]}
}

func (s serverProcess) run(command string) (string, error) {
	output, err := exec.Command("verbena", append(strings.Fields(command), s.address, "--wire", "direct")...).CombinedOutput()
	return string(output), err
}

func (s serverProcess) mustRun(command string) {
	s.t.Helper()
	if output, err := s.run(command); err != nil {
		s.t.Fatalf("%s: %v: %s", command, err, output)
	}
}

// askTCP starts a TCP benchmark, and returns the reason if that is refused.
func (s serverProcess) askTCP(size uint32) (conn net.Conn, refusal string) {
	s.t.Helper()
	conn = expect.Value(net.Dial("tcp", s.address))(s.t)
	s.t.Cleanup(func() { conn.Close() })
	expect.Value(conn.Write(binary.BigEndian.AppendUint32([]byte(bench.TCPMagic+"\x01"), size)))(s.t)
	length := make([]byte, 1)
	expect.Value(io.ReadFull(conn, length))(s.t)
	return conn, string(expect.Value(io.ReadAll(io.LimitReader(conn, int64(length[0]))))(s.t))
}

func (s serverProcess) residentMiB() int {
	var mapped, resident int
	statm := expect.Value(os.ReadFile(fmt.Sprintf("/proc/%d/statm", s.pid)))(s.t)
	expect.Value(fmt.Sscan(string(statm), &mapped, &resident))(s.t)
	return resident * os.Getpagesize() >> 20
}

func TestServeRefusesWhatItsProcessMayNotHave(t *testing.T) {
	// Of the limits that need no root, this one depends least on how many threads there are.
	s := startServerAfter(t, "export GOMAXPROCS=2; ulimit -d 450000")
	if output, _ := s.run("bench --op write --mode bw -n 1 -s 128M -q 4"); !strings.Contains(output, "ulimit -d") {
		t.Errorf("bench said: %s", output)
	}
	for _, size := range []uint32{1 << 30, 16 << 20} {
		var refusal string
		for n := 0; n < 64 && refusal == ""; n++ {
			_, refusal = s.askTCP(size)
		}
		if !strings.Contains(refusal, "ulimit -d") {
			t.Errorf("TCP messages of %d bytes: the refusal is %q", size, refusal)
		}
	}
	s.mustRun("ping -c 1")
}

func TestServeGivesMemoryBack(t *testing.T) {
	const sizeMiB = 128
	for name, visit := range map[string]func(serverProcess){
		"RDMA": func(s serverProcess) { s.mustRun(fmt.Sprintf("bench --op read --mode bw -n 1 -s %dM", sizeMiB)) },
		"TCP": func(s serverProcess) {
			conn, _ := s.askTCP(sizeMiB << 20)
			defer conn.Close()
			const echo = 2
			message := make([]byte, sizeMiB<<20)
			message[0] = echo
			expect.Value(conn.Write(message))(s.t)
			expect.Value(io.ReadFull(conn, message))(s.t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServerAfter(t, "true")
			visit(s)
			// Small clients that come and go must not put it off.
			for start := time.Now(); s.residentMiB() > sizeMiB*3/4; time.Sleep(200 * time.Millisecond) {
				if s.mustRun("ping -c 1"); time.Since(start) > patience {
					t.Fatalf("the server still has %d MiB", s.residentMiB())
				}
			}
		})
	}
}
