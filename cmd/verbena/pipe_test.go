package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

// A pipeEnd is a verbena pipe process. Scripts cannot feed one, or break its output.
type pipeEnd struct {
	*exec.Cmd
	t      *testing.T
	stderr *bufio.Reader
}

func startPipe(t *testing.T, key string, stdin io.Reader, stdout io.Writer, args ...string) pipeEnd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	cmd := exec.CommandContext(ctx, "verbena", append([]string{"pipe", "--wire", "direct"}, args...)...)
	cmd.Stdin, cmd.Stdout = stdin, stdout
	cmd.Env = append(os.Environ(), "VERBENA_KEY="+key, "GORACE=atexit_sleep_ms=0")
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	return pipeEnd{cmd, t, bufio.NewReader(stderr)}
}

func listenPipe(t *testing.T, stdin io.Reader, stdout io.Writer, args ...string) (e pipeEnd, address, key string) {
	t.Helper()
	e = startPipe(t, "", stdin, stdout, append(args, "--listen", "127.0.0.1:0")...)
	line, _ := e.stderr.ReadString('\n')
	match := regexp.MustCompile(`^listening on (\S+) with the one-time key (\w{26})\n`).FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("the listener said %q", line)
	}
	return e, match[1], match[2]
}

func (e pipeEnd) exits(status int, pattern string) {
	e.t.Helper()
	stderr, _ := io.ReadAll(e.stderr)
	_ = e.Wait()
	if e.ProcessState.ExitCode() != status || !regexp.MustCompile(pattern).Match(stderr) {
		e.t.Errorf("%v: %v, want status %d and %q in:\n%s", e.Args, e.ProcessState, status, pattern, stderr)
	}
}

func openPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func TestPipeServesOnlyWhoHasTheKey(t *testing.T) {
	t.Parallel()
	data := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	var got bytes.Buffer
	listener, address, key := listenPipe(t, nil, &got)
	startPipe(t, channel.NewKey().String(), strings.NewReader("not wanted"), nil, address).exits(1, "the key is wrong")
	startPipe(t, "abc", nil, nil, address).exits(2, "VERBENA_KEY does not hold the key")
	startPipe(t, key, bytes.NewReader(data), nil, address).
		exits(0, `^connected to \S+ provider soft.*\nsent 3(\.0+)? MiB in \S+ \(\S+ Gb/s\), encrypted\n$`)
	listener.exits(0, `(?s)COMMAND \| VERBENA_KEY=`+key+` verbena pipe `+address+`\n.*warning: ignored a connection.*received 3`)
	if !bytes.Equal(got.Bytes(), data) {
		t.Errorf("%d bytes arrived as %d others", len(data), got.Len())
	}
}

func TestPipeWithAKeyMadeInAdvance(t *testing.T) {
	t.Parallel()
	right, wrong := filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "key")
	if err := errors.Join(writeNewKey(right), writeNewKey(wrong)); err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	listener := startPipe(t, "", nil, &got, "--listen", "127.0.0.1:0", "--key-file", right)
	line, _ := listener.stderr.ReadString('\n')
	address, rest, _ := strings.Cut(strings.TrimPrefix(line, "listening on "), " ")
	if rest != "with the key in "+right+"\n" {
		t.Fatalf("the listener said %q", line)
	}
	startPipe(t, "", strings.NewReader("not wanted"), nil, address, "--key-file", wrong).exits(1, "the key is wrong")
	startPipe(t, "", nil, nil, address, "--key-file", right+"-missing").exits(2, "read the key")
	startPipe(t, "", strings.NewReader("nightly"), nil, address, "--key-file", right).exits(0, "sent 7 B")
	if listener.exits(0, `^at the other end, run: COMMAND \| verbena pipe \S+ --key-file FILE\n`); got.String() != "nightly" {
		t.Errorf("got %q", &got)
	}
}

func TestPipeWithNoListener(t *testing.T) {
	t.Parallel()
	listener, address, key := listenPipe(t, nil, nil)
	_ = listener.Process.Kill()
	_ = listener.Wait()
	startPipe(t, key, nil, nil, address).exits(1, "nothing is listening at "+address+"; start 'verbena pipe --listen'")
}

func TestPipeInReverse(t *testing.T) {
	t.Parallel()
	var stolen, got strings.Builder
	listener, address, key := listenPipe(t, strings.NewReader("secret\x1b\x00"), nil, "--reverse", "--no-encrypt")
	startPipe(t, channel.NewKey().String(), nil, &stolen, address, "--reverse").exits(1, "the key is wrong")
	startPipe(t, key, nil, &got, address, "--reverse", "--no-encrypt", "-q").exits(0, `^$`)
	listener.exits(0, `(?s)--no-encrypt --reverse \| COMMAND.*sent 8 B.*not encrypted`)
	if stolen.String() != "" || got.String() != "secret\x1b\x00" {
		t.Errorf("the stranger got %q, and the key's holder %q", &stolen, &got)
	}
}

func TestPipeWhoseReaderHasLeft(t *testing.T) {
	t.Parallel()
	r, w := openPipe(t)
	r.Close()
	listener, address, key := listenPipe(t, nil, w)
	startPipe(t, key, strings.NewReader("x"), nil, address).exits(1, "cut short.*the other end failed: write")
	listener.exits(1, "cut short after 0 bytes: write")
}

func TestPipeInterruptedWhileInputIsIdle(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send a process an interrupt")
	}
	t.Parallel()
	for victim := range 2 {
		input, _ := openPipe(t)
		listener, address, key := listenPipe(t, nil, nil, "-q")
		ends := []pipeEnd{startPipe(t, key, input, nil, address), listener}
		_, _ = ends[0].stderr.ReadString('\n') // connected
		_ = ends[victim].Process.Signal(os.Interrupt)
		ends[victim].exits(1, "interrupted")
		ends[1-victim].exits(1, "cut short")
	}
}

// A signal to a pipeline also ends the producer, and so the input.
func TestPipeSignalledAsItsInputEnds(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send a process a signal")
	}
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if sig == syscall.SIGHUP && signal.Ignored(sig) {
			continue // the test runs under nohup, which the command inherits
		}
		for range 5 {
			input, producer := openPipe(t)
			consumer, output := openPipe(t)
			listener, address, key := listenPipe(t, nil, output, "-q")
			sender := startPipe(t, key, input, nil, address, "-q")
			_, _ = producer.WriteString("x")
			_, _ = consumer.Read(make([]byte, 1))
			_ = sender.Process.Signal(sig)
			producer.Close()
			listener.exits(1, "cut short.*the other end failed: interrupted")
			sender.exits(1, "interrupted")
		}
	}
}
