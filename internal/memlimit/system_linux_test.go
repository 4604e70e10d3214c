package memlimit

import (
	"maps"
	"math"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestTightestLimitInFiles(t *testing.T) {
	machine := map[string]string{
		"proc/meminfo": "MemTotal: 900 kB\nMemAvailable:   800 kB\nCommitLimit: 450 kB\nCommitted_AS: 400 kB\n",
	}
	const v2 = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
	for name, c := range map[string]struct {
		files map[string]string
		bytes int64
		limit string
	}{
		"no cgroup":         {nil, 800 << 10, "machine's available memory"},
		"strict overcommit": {map[string]string{"proc/sys/vm/overcommit_memory": "2\n"}, 50 << 10, "commit limit"},
		"a v2 parent, whose file cache is free and whose tmpfs is not": {map[string]string{
			"proc/self/cgroup": "0::/a/b/c\n", "proc/self/mountinfo": v2,
			"sys/fs/cgroup/a/b/c/memory.max": "max\n",
			"sys/fs/cgroup/a/b/memory.max":   "9000\n",
			"sys/fs/cgroup/a/memory.max":     "5000\n", "sys/fs/cgroup/a/memory.current": "4900\n",
			"sys/fs/cgroup/a/memory.stat": "file 4000\nshmem 1000\ninactive_file 2000\nactive_file 1000\n",
		}, 3100, "cgroup /a (memory.max)"},
		"a container with its own namespace, over its limit": {map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": v2,
			"sys/fs/cgroup/memory.max": "5000\n", "sys/fs/cgroup/memory.current": "5001\n",
		}, 0, "cgroup / (memory.max)"},
		"a process that has left the mounted namespace": {map[string]string{
			"proc/self/cgroup": "0::/../other\n", "proc/self/mountinfo": v2, "sys/fs/cgroup/memory.max": "5000\n",
		}, 800 << 10, "machine's available memory"},
		"a v1 container that sees only its own part": {map[string]string{
			"proc/self/cgroup": "5:cpu:/\n4:blkio,memory:/docker/x/job\n0::/\n",
			"proc/self/mountinfo": "1 0 0:1 / /cpu rw - cgroup cgroup rw,cpu\n" +
				`2 0 0:2 /docker/x /c\040g rw - cgroup cgroup rw,blkio,memory` + "\n",
			"c g/job/memory.limit_in_bytes": "9223372036854771712\n",
			"c g/memory.limit_in_bytes":     "7000\n", "c g/memory.usage_in_bytes": "3000\n",
			"c g/memory.stat": "inactive_file 1\ntotal_inactive_file 500\ntotal_active_file 250\n",
		}, 4750, "cgroup /docker/x (memory.limit_in_bytes)"},
	} {
		t.Run(name, func(t *testing.T) {
			files, root := maps.Clone(machine), fstest.MapFS{}
			maps.Copy(files, c.files)
			for name, text := range files {
				root[name] = &fstest.MapFile{Data: []byte(text)}
			}
			l := limits{resident: tightest{bytes: math.MaxInt64}, mapped: tightest{bytes: math.MaxInt64}}
			l.considerMachine(root)
			got := l.mapped
			got.consider(l.resident.bytes, l.resident.name)
			got.considerCgroups(root)
			if got.bytes != c.bytes || !strings.Contains(got.name, c.limit) {
				t.Errorf("got %d bytes under %q, want %d under %q", got.bytes, got.name, c.bytes, c.limit)
			}
		})
	}
}

func TestAvailableFollowsRlimits(t *testing.T) {
	const room = 256 << 20
	if free, _ := Available(); free < 2*room {
		t.Skip("another limit is tighter than the test's")
	}
	for flag, c := range map[string]struct {
		resource int
		usage    string
	}{"-v": {unix.RLIMIT_AS, "VmSize:"}, "-d": {unix.RLIMIT_DATA, "VmData:"}} {
		var old unix.Rlimit
		if err := unix.Getrlimit(c.resource, &old); err != nil {
			t.Fatal(err)
		}
		kib, _ := field(read(os.DirFS("/"), "proc/self/status"), c.usage)
		if err := unix.Setrlimit(c.resource, &unix.Rlimit{Cur: uint64(kib<<10 + room), Max: old.Max}); err != nil {
			t.Fatal(err)
		}
		free, limit := Available()
		if err := unix.Setrlimit(c.resource, &old); err != nil {
			t.Fatal(err)
		}
		if free <= 0 || free > room+room/8 || !strings.Contains(limit, "ulimit "+flag) {
			t.Errorf("with %d bytes left under ulimit %s, got %d under %q", room, flag, free, limit)
		}
	}
}
