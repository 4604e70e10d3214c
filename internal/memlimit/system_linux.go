package memlimit

import (
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func (l *limits) askSystem() {
	root := os.DirFS("/")
	l.considerMachine(root)
	l.resident.considerCgroups(root)
	l.considerRlimit(root, unix.RLIMIT_AS, "VmSize:", heapArena, "the address-space limit (ulimit -v)")
	l.considerRlimit(root, unix.RLIMIT_DATA, "VmData:", heapChunk, "the data-size limit (ulimit -d)")
}

func (l *limits) considerMachine(root fs.FS) {
	meminfo := read(root, "proc/meminfo")
	if kib, ok := field(meminfo, "MemAvailable:"); ok {
		l.resident.consider(kib<<10, machineMemory)
	}
	// The kernel reports a commit limit in every mode, and enforces it only in mode 2.
	if limit, ok := field(meminfo, "CommitLimit:"); ok && read(root, "proc/sys/vm/overcommit_memory") == "2" {
		committed, _ := field(meminfo, "Committed_AS:")
		l.considerMapped((limit-committed)<<10, heapChunk, "the machine's commit limit (vm.overcommit_memory=2)")
	}
}

// considerRlimit takes the line of /proc/self/status that counts against resource.
func (l *limits) considerRlimit(root fs.FS, resource int, usage string, step int64, name string) {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) == nil && limit.Cur < math.MaxInt64 {
		kib, _ := field(read(root, "proc/self/status"), usage)
		l.considerMapped(int64(limit.Cur)-kib<<10, step, name)
	}
}

// read returns a file's text, which is empty if it cannot be read.
func read(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(text))
}

// field returns the number after key, in text that has a key and a number on each line.
func field(text, key string) (int64, bool) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, key) {
			continue
		}
		if words := strings.Fields(line); len(words) > 1 && words[0] == key {
			return number(words[1])
		}
	}
	return 0, false
}

func number(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil
}
