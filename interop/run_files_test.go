//go:build interop

package interop

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestRunKeepsTheFileFunctions(t *testing.T) {
	host, files := lab.Host(t), lab.BuildC(t, "testdata/verbs/files.c")
	for _, check := range []string{
		"keep_dlerror",
		"move_in_vfork",
		"in_a_sandbox",
		"fortified",
		"glob_as_old_make",
	} {
		t.Run(check, func(t *testing.T) { host.MustRun(t, lab.UnderRun(t, files, check).WithTimeout(programTimeout)) })
	}
}

// cp skips a file whose inode changes between stat and fstat.
func TestRunCopiesTheDevicesFiles(t *testing.T) {
	const script = `cd "$(mktemp -d)"; trap 'rm -r "$PWD"' EXIT; cp /sys/class/infiniband/verbena_eth0/parent .; cat parent`
	wantText(t, lab.Host(t).MustRun(t, lab.UnderRun(t, "sh", "-ec", script)), "eth0\n")
}

func TestRunListsWhereMemoryFilesMayNotExecute(t *testing.T) {
	// The setting belongs to the PID namespace, and came with Linux 6.3.
	const script = `f=/proc/sys/vm/memfd_noexec; [ ! -e $f ] || echo 2 >$f; exec "$0" run ls /sys/class/infiniband`
	wantText(t, lab.Host(t).MustRun(t, testlab.Cmd("unshare", "--pid", "--fork", "sh", "-ec", script, lab.Installed(t))), "verbena_eth0")
}
