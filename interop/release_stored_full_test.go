//go:build interop && interop_full

package interop

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// The packages' samples of version 1 cover the formats. Here the release itself stores each thing.
func TestOpensWhatTheReleaseStored(t *testing.T) {
	released, current := lab.BuildRevision(t, release), lab.Build(t, "./cmd/verbena")
	for name, test := range map[string]func(t *testing.T, released, current string){
		"bench run": openReleasedRun, "doctor archive": openReleasedArchive, "undo record": undoReleasedSetup,
		"partial copy": resumeReleasedCopy, "disk": serveReleasedDisk,
	} {
		t.Run(name, func(t *testing.T) { test(t, released, current) })
	}
}

func openReleasedRun(t *testing.T, released, current string) {
	lab.Host(t).MustRun(t, testlab.Shell(`cd $DIR
		$OLD bench -n 20 --tcp --timeline --verify --json >old.json
		$NEW bench -n 20 --json >new.json
		figures() { $1 bench --compare old.json new.json --html page.html | grep -E '^(write|read|send|atomic|tcp) ' | tr -s ' '; }
		figures $OLD >want; figures $NEW >got
		test $(wc -l <got) = 10; diff want got; grep 'saved no date' page.html`).
		WithEnv("DIR="+lab.TempDir(t), "OLD="+released, "NEW="+current))
}

// A later build may find more in an archive, and word it otherwise.
func openReleasedArchive(t *testing.T, released, current string) {
	guest, archive := lab.Guest(t), lab.TempDir(t)+"/machine.tar.gz"
	findings := func(verbena, flag string) (lines []string) {
		var report struct {
			Findings []struct{ Severity, Code, Subject string }
		}
		result := guest.Run(t, testlab.Cmd(verbena, "doctor", flag, archive, "--json").WithEnv("NCCL_IB_HCA=mlx5_7"))
		expect.OK(t, json.Unmarshal([]byte(result.Stdout), &report))
		for _, f := range report.Findings {
			lines = append(lines, f.Severity+" "+f.Code+" "+f.Subject)
		}
		return lines
	}
	want, got := findings(released, "--save"), findings(current, "--root")
	wantText(t, strings.Join(want, "\n"), "rxe0", "mlx5_7")
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("no %q in %q", line, got)
		}
	}
}

func undoReleasedSetup(t *testing.T, released, current string) {
	g := newFirewalledGuest(t)
	before := g.state(t)
	g.verbena = released
	for _, recipe := range []string{"soft", "rxe eth0", "roce eth0 --address 10.9.0.1/24 --mtu 2300"} {
		g.setup(t, recipe+" --apply --yes")
	}
	g.verbena = current
	g.setup(t, "--undo --yes")
	g.wantState(t, "after --undo", before)
}

func resumeReleasedCopy(t *testing.T, released, current string) {
	p := newCpPair(t, lab.Host(t), lab.Host(t))
	p.sh(t, p.near, "head -c 24M /dev/urandom >src; mkdir to; echo old >to/dst")
	from, to := p.dir+"/src", "far:"+p.dir+"/to/dst"
	p.script(t, "verbena", "echo $$ >"+p.dir+"/far.pid; exec "+released+` "$@"`)
	p.verbena = released
	c, resume := p.stall(t, p.far, 12, p.cp(from, to))
	p.sh(t, p.far, "kill -9 $(cat far.pid)")
	cpWantFailure(t, c.Wait(t), "again to resume")
	resume()

	p.script(t, "verbena", "exec "+current+` "$@"`)
	p.verbena = current
	p.wantOldFileThenResume(t, p.far, from, to)
}

// A host knows a disk by its target's name and its namespace's UUID.
func serveReleasedDisk(t *testing.T, released, current string) {
	host, linux, image := lab.Host(t), newNVMeInitiator(t, lab.Guest(t)), lab.TempDir(t)+"/disk.img"
	serve := func(verbena string) diskTarget {
		return startDisk(t, host, testlab.Cmd(verbena, "disk", image, "--provider", "soft", "--size", "16M", "--allow", "192.0.2.0/24"))
	}
	old := serve(released)
	_, uuid, _ := strings.Cut(old.WaitLine(t, "^namespace 1"), "UUID ")
	linux.sh("head -c 2M /dev/urandom >/tmp/written; dd if=/tmp/written of=%s bs=64k seek=3 oflag=direct conv=fsync", linux.attach(old, ""))
	linux.sh("nvme disconnect -n %s", old.nqn)
	old.Kill()
	old.Wait(t)

	target := serve(current)
	if target.nqn != old.nqn {
		t.Fatalf("the target was %s, and is %s", old.nqn, target.nqn)
	}
	wantText(t, target.WaitLine(t, "^namespace 1"), uuid)
	linux.sh("dd if=%s bs=64k skip=3 count=32 iflag=direct | cmp - /tmp/written", linux.attach(target, ""))
}
