//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A watcher sleeps in Go's poller on one of the libraries' descriptors.
type watcher struct {
	file *os.File // a duplicate, since the library closes its own
	done chan struct{}
}

// watch makes fd non-blocking, and runs drain at first and whenever more can be
// read. The poller reports changes only, so drain must read everything.
func watch(fd int32, drain func()) (*watcher, error) {
	if err := unix.SetNonblock(int(fd), true); err != nil {
		return nil, fmt.Errorf("watch for RDMA events: %w", err)
	}
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("watch for RDMA events: %w; raise the limit with ulimit -n", err)
	}
	w := &watcher{file: os.NewFile(uintptr(duplicate), "rdma events"), done: make(chan struct{})}
	raw, _ := w.file.SyscallConn() // fails for a nil file only
	go func() {
		defer close(w.done)
		_ = raw.Read(func(uintptr) bool { // until stop
			drain()
			return false
		})
	}()
	return w, nil
}

// stop returns once drain has run for the last time.
func (w *watcher) stop() {
	_ = w.file.Close()
	<-w.done
}
