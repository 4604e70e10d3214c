//go:build (amd64 || arm64) && !noverbs

package serve

import (
	"runtime"
	"sync"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/memlimit"
)

const (
	spareThreads = 8       // beyond one for each processor, for system calls
	threadStack  = 8 << 20 // glibc's, with the usual ulimit -s
)

// startThreadsEarly keeps clients from taking the room for threads under ulimit -v or -d.
// This build's threads are glibc's, and Go ends the process if it cannot start one. It
// keeps idle threads for ever, so those that start now serve later.
func startThreadsEarly() {
	if !limited(unix.RLIMIT_AS) && !limited(unix.RLIMIT_DATA) {
		return
	}
	shareMallocArena()
	available, _ := memlimit.Available()
	threads := min(runtime.GOMAXPROCS(0)+spareThreads, int(available/2/threadStack))
	var started sync.WaitGroup
	started.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()
}

func limited(resource int) bool {
	var limit unix.Rlimit
	return unix.Getrlimit(resource, &limit) == nil && limit.Cur != unix.RLIM_INFINITY
}

// shareMallocArena stops glibc from reserving 64 MiB of addresses for each new thread. See mallopt(3).
func shareMallocArena() {
	const arenaMax = -8 // M_ARENA_MAX in malloc.h
	if address, err := purego.Dlsym(purego.RTLD_DEFAULT, "mallopt"); err == nil {
		var mallopt func(parameter, value int32) int32
		purego.RegisterFunc(&mallopt, address)
		mallopt(arenaMax, 1)
	}
}
