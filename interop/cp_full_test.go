//go:build interop && interop_full

package interop

import (
	"fmt"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestCpOnVerbsWithTheDefaultLockedMemory(t *testing.T) {
	near, far := lab.Guests(t)
	p := newCpPair(t, near, far)
	limited := func(mib int) string { // root could lock any amount
		return p.script(t, fmt.Sprint("limited", mib),
			fmt.Sprintf(`exec setpriv --bounding-set -ipc_lock prlimit --memlock=%d %s "$@"`, mib<<20, p.verbena))
	}
	usual := limited(8)
	cp := func(farEnd, from, to string) testlab.Command {
		return testlab.Cmd(usual, p.args("--timeout", "60", "--remote-verbena", farEnd, from, to)...)
	}
	p.sh(t, near, "head -c 4M /dev/urandom >/tmp/src") // more than the ring
	for _, paths := range [][2]string{{"/tmp/src", "far:/tmp/dst"}, {"far:/tmp/dst", "/tmp/back"}} {
		output := near.MustRun(t, cp(usual, paths[0], paths[1]))
		t.Log(output)
		wantText(t, output, "provider verbs, device rxe0")
	}
	p.sh(t, near, "cmp /tmp/src /tmp/back; rm /tmp/back")
	// The same limit holds for several links, and for rsh.
	p.sh(t, near, fmt.Sprintf(`%[1]s rsh -v -e 'ssh -F %[2]s' --timeout 60 --remote-verbena %[1]s --via all far cat </tmp/src 2>/tmp/said | cmp - /tmp/src
		grep 'provider verbs' /tmp/said; rm /tmp/said`, usual, p.sshConfig))
	cpWantFailure(t, near.Run(t, cp(limited(1), "/tmp/src", "far:/tmp/dst")), "far: ", "locked")
	p.sh(t, near, "rm /tmp/src")
	p.sh(t, far, "rm /tmp/dst")
}

// As when a drive is mounted inside the destination.
func TestCpIntoAFolderThatAloneIgnoresCase(t *testing.T) {
	_, far := lab.Guests(t)
	lab.AddModules(t, far, "loop", "ext4")
	near := lab.Host(t)
	far.MustRun(t, testlab.Shell(`cd /tmp; truncate -s 16M drive; mkfs.ext4 -q -O casefold drive; mkdir to; mount -o loop drive to
		mkdir to/tree; chattr +F to/tree`))
	t.Cleanup(func() { far.MustRun(t, testlab.Shell("cd /tmp; umount -l to; rm -r to drive")) })
	p := newCpPair(t, near, far)
	p.sh(t, near, "mkdir -p tree/new other; for f in tree/a tree/A tree/new/b tree/new/B other/c other/C; do echo $f >$f; done")
	cpWantFailure(t, near.Run(t, p.cp("--timeout", "60", "-r", p.dir+"/tree", p.dir+"/other", "far:/tmp/to")),
		"the destination ignores case", "and 1 more")
	// Each file that came holds its own name.
	p.sh(t, far, `cd /tmp/to; set -- $(find tree other -type f); test $# = 4; for f; do test "$(cat $f)" = $f; done`)
}
