package pipe

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// It takes a process of its own, as a signal's record lasts.
func TestASignalIsKnownBeforeItReachesTheContext(t *testing.T) {
	const child = "VERBENA_TEST_SIGNALS"
	if os.Getenv(child) == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	ctx, stop := NotifyContext(t.Context())
	defer stop()
	unreached := context.Background()
	if Signalled(unreached) {
		t.Fatal("a signal was found before any was sent")
	}
	expect.OK(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	if !Signalled(unreached) {
		t.Error("a signal on its way was missed")
	}
	if <-ctx.Done(); !Signalled(unreached) {
		t.Error("a signal that has been handled was missed")
	}
}
