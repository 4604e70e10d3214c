//go:build linux && (amd64 || arm64) && !noverbs

package conformance

import (
	"os"
	"os/exec"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
)

// A process has one libibverbs, so each card takes a process of its own, which this variable names it to.
const cardVariable = "VERBENA_TEST_CARD"

func TestOnDoubledCards(t *testing.T) {
	if name := os.Getenv(cardVariable); name != "" {
		runOnCard(t, double.Drivers[name])
		return
	}
	if *listenFlag != "" || *peerFlag != "" {
		return
	}
	t.Parallel()
	self := expect.Value(os.Executable())(t)
	for name := range double.Drivers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), self, "-test.run=^TestOnDoubledCards$", "-test.timeout=5m")
			cmd.Env = append(os.Environ(), cardVariable+"="+name, "GORACE=atexit_sleep_ms=0")
			if text, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, text)
			}
		})
	}
}

func runOnCard(t *testing.T, profile double.Profile) {
	double.Loopback(t, profile)
	e := end{cfg: verbena.Config{Provider: verbena.ProviderVerbs, PeerTimeout: peerTimeout}, brief: loopbackBrief, cases: cases}
	address, served := e.serveLoopback(t)
	e.dial(t, address)
	if err := <-served; err != nil && !t.Failed() {
		t.Error(err)
	}
}
