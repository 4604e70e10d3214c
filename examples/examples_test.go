// Package examples_test runs each example as a user would: as two processes.
package examples_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"
	"time"
)

func TestExamples(t *testing.T) {
	// What each client in turn prints.
	examples := map[string][]string{
		"messages": {`sent "hello", got "HELLO"
sent "this is RDMA", got "THIS IS RDMA"
sent "goodbye", got "GOODBYE"
`},
		"onesided": {"wrote 1048576 bytes into the server's memory\nread them back, and they match\n"},
		"counter":  {"ticket 0\nticket 1\nticket 2\n", "ticket 3\nticket 4\nticket 5\n"},
	}
	bin := t.TempDir()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", bin, "./...").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	t.Run("sensor-pipeline", func(t *testing.T) { testSensorPipeline(t, bin) })
	t.Run("cache", func(t *testing.T) { testCache(t, filepath.Join(bin, "cache")) })
	for name, outputs := range examples {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			program := filepath.Join(bin, name)
			address := startServer(ctx, t, program)
			for _, want := range outputs {
				client := exec.CommandContext(ctx, program, address)
				client.Stderr = os.Stderr
				if got, err := client.Output(); err != nil || string(got) != want {
					t.Errorf("the client printed %q and ended with %v; want %q", got, err, want)
				}
			}
		})
	}
}

// The machine exits with an error at a wrong result.
func testSensorPipeline(t *testing.T, bin string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	address := startServer(ctx, t, filepath.Join(bin, "analysis"))
	machine := exec.CommandContext(ctx, filepath.Join(bin, "machine"), "-sensors", "3", "-frames", "40", "-deadline", "1ns", address)
	machine.Stderr = os.Stderr
	want := regexp.MustCompile(`^120 frames: [1-9]\d* verified, \d+ dropped
round trip: p50 \S+s, p99 \S+s, p99.9 \S+s, maximum \S+s
missed deadlines \(1ns\): 120
$`)
	if got, err := machine.Output(); err != nil || !want.Match(got) {
		t.Errorf("the machine printed %q and ended with %v", got, err)
	}
}

// startServer returns the address of a server that runs until ctx ends.
func startServer(ctx context.Context, t *testing.T, program string) (address string) {
	server := exec.CommandContext(ctx, program, "-listen", ownLoopback()+":0")
	server.Stderr = os.Stderr
	stdout, err := server.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	if _, err := fmt.Fscanf(stdout, "listening on %s\n", &address); err != nil {
		t.Fatalf("the server did not say where it listens: %v", err)
	}
	return address
}

// ownLoopback keeps the examples, which also listen on UDP 4791, off other tests' addresses.
func ownLoopback() string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1"
	}
	return fmt.Sprintf("127.77.%d.%d", rand.N(256), 1+rand.N(254))
}
