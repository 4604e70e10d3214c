package bulk

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestReviewListenerProgram(t *testing.T) {
	address := os.Getenv("REVIEW_LISTEN")
	if address == "" {
		t.Skip("it is the other test's child")
	}
	cfg := Config{RDMA: reviewPlain}
	cfg.RDMA.Wire = verbena.Wire(os.Getenv("REVIEW_WIRE"))
	fmt.Println(expect.Value(expect.Value(New(cfg))(t).Listen(address))(t).Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestReviewAKilledListenerThatIsBackIsNamed(t *testing.T) {
	for _, wire := range []verbena.Wire{verbena.WireIWARP, verbena.WireDirect} {
		t.Run(string(wire), func(t *testing.T) {
			start := func(address string) (string, func()) {
				cmd := exec.Command(os.Args[0], "-test.run=^TestReviewListenerProgram$")
				cmd.Env = append(os.Environ(), "REVIEW_LISTEN="+cmp.Or(address, "127.0.0.1:0"), "REVIEW_WIRE="+string(wire))
				expect.Value(cmd.StdinPipe())(t)
				out := expect.Value(cmd.StdoutPipe())(t)
				expect.OK(t, cmd.Start())
				kill := func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }
				t.Cleanup(kill)
				return strings.TrimSpace(expect.Value(bufio.NewReader(out).ReadString('\n'))(t)), kill
			}
			address, kill := start("")
			cfg := Config{ConnsPerLink: 1, RDMA: reviewPlain}
			cfg.RDMA.Wire = wire
			p := expect.Value((&rig{T: t}).engine(cfg, system{}).Dial(t.Context(), address))(t)
			time.Sleep(300 * time.Millisecond)
			kill()
			start(address)
			var err error
			took := timed(func() { err = p.Notify(t.Context(), []byte("anybody?")) })
			if took > 3*time.Second || !errors.Is(err, ErrRestarted) && !strings.Contains(err.Error(), "has exited") {
				t.Errorf("after %v: %v", took, err)
			}
		})
	}
}

func TestReviewMemoryThatVanishesSparesTransfersThatRunBesideIt(t *testing.T) {
	for _, wire := range []verbena.Wire{verbena.WireAuto, verbena.WireDirect} {
		for _, kind := range []string{"reads", "writes", "the peer's writes"} {
			t.Run(string(wire)+" "+kind, func(t *testing.T) {
				file := expect.Value(os.Create(filepath.Join(t.TempDir(), "file")))(t)
				defer file.Close()
				expect.OK(t, file.Truncate(mib))
				mapped := expect.Value(unix.Mmap(int(file.Fd()), 0, mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))(t)
				t.Cleanup(func() { expect.OK(t, unix.Munmap(mapped)) })
				r := onLoopback(t, Config{ConnsPerLink: 1, RDMA: verbena.Config{Wire: wire}})
				gone, near, far := expect.Value(r.far.engine.Register(mapped, readWrite))(t), r.near.alloc(t, 64*kib), r.far.alloc(t, 64*kib)
				expect.OK(t, file.Truncate(0))
				start, pieces := r.near.StartWrite, whole(near, far)
				switch kind {
				case "reads":
					start = r.near.StartRead
				case "the peer's writes":
					start, pieces = r.far.StartWrite, whole(far, near)
				}
				var good []*Transfer
				for range 3 {
					good = append(good, expect.Value(start(t.Context(), pieces, nil))(t))
				}
				expect.Err(t, r.near.Write(expect.Within(t, 8*time.Second), whole(near, gone), nil), verbena.ErrAccess)
				for i, transfer := range good {
					if err := transfer.Wait(); err != nil {
						t.Errorf("transfer %d, of sound memory: %v", i, err)
					}
				}
			})
		}
	}
}

// It compares CPU times, so it shows the fault and is not for CI.
func TestReviewRefusedTransfersCostNoMoreThanTheirNumber(t *testing.T) {
	used := func() time.Duration {
		var usage unix.Rusage
		expect.OK(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano())
	}
	cost := func(count int) time.Duration {
		before := used()
		synctest.Test(t, func(t *testing.T) {
			n := newSimNet(10, 0.1)
			n.cables[0].noMemory = true
			r := simulated(t, n, 1)
			pieces := whole(r.near.alloc(t, 4*kib), r.far.alloc(t, 4*kib))
			var writes []*Transfer
			for range count {
				writes = append(writes, expect.Value(r.near.StartWrite(t.Context(), pieces, nil))(t))
			}
			for _, write := range writes {
				expect.OK(t, write.Wait())
			}
		})
		return used() - before
	}
	if few, many := cost(5000), cost(20000); many > 8*few {
		t.Errorf("5,000 transfers took %v of CPU, and 20,000 took %v", few, many)
	}
}
