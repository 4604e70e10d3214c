//go:build (amd64 || arm64) && !noverbs && !race

package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// A thread that is started once clients have used up the limit ends the process.
func TestServeStartsItsThreadsBeforeClientsCome(t *testing.T) {
	const processors = 16
	s := startServerAfter(t, fmt.Sprintf("export GOMAXPROCS=%d; ulimit -d 1000000", processors))
	if threads := expect.Value(os.ReadDir(fmt.Sprintf("/proc/%d/task", s.pid)))(t); len(threads) <= processors {
		t.Errorf("the server has %d threads for %d processors", len(threads), processors)
	}
}
