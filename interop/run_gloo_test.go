//go:build interop

package interop

import (
	"fmt"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// Gloo writes with immediates, and a thread of its own sleeps on a completion channel.
func TestRunGlooBetweenHosts(t *testing.T) {
	const timed, vectorBytes = 3, 4 << 20
	program, store := lab.BuildGloo(t), lab.TempDir(t)
	rank := func(n int) testlab.Command {
		return runWith(t, fmt.Sprintf("%s ibverbs verbena_eth0 %s %d %d", program, store, n, timed)).WithEnv("VERBENA_DEBUG=1")
	}
	near, far := lab.Host(t), lab.Host(t)
	second := far.Start(t, rank(1))
	for n, result := range []testlab.Result{near.Run(t, rank(0)), second.Wait(t)} {
		wantText(t, result.Stdout, fmt.Sprintf("rank %d of 2 has the right sums of up to %d bytes", n, vectorBytes))
		// Two all-reduces of that size are checked, one before the timed ones and one after.
		wantCarried(t, result, 1, (timed+2)*vectorBytes)
	}
}
