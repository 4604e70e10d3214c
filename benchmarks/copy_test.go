//go:build interop

package benchmarks

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A copyLoad is files called "data", and a script that makes them.
type copyLoad struct {
	name  string
	bytes float64
	make  string
}

var (
	oneLargeFile = copyLoad{"4G", 4 << 30, "head -c 64M /dev/urandom >seed; for i in $(seq 64); do cat seed; done >data; rm seed"}
	// 100 folders of 500 files of 4 KiB.
	manySmallFiles = copyLoad{
		"50000-files", 50_000 * 4096,
		"for i in $(seq 100); do mkdir -p data/$i; head -c 2000K /dev/urandom | split -b 4K - data/$i/; done",
	}
)

// copyRows time whole commands, with ssh's login. $SSH is the client's configuration.
func copyRows() []row {
	const (
		ours = `verbena cp --json -r -e "ssh -F $SSH" data far:$DIR`
		scp  = `scp -F $SSH data far:$DIR`
		tar  = `tar -c data | ssh -F $SSH far tar -x -C $DIR`
	)
	direct, byDefault := copier{name: "verbena cp/direct", script: ours + " --wire direct"}, copier{"verbena cp/" + defaultWire, ours, checkDefaultWire}
	ofSCP := func(at place) goal {
		return goal{"scp", oneLargeFile.by(copier{name: "scp", script: scp}, at), report.AtLeast(2)}
	}
	ofTar := goal{"tar-ssh", manySmallFiles.by(copier{name: "tar over ssh", script: tar}, switched), report.AtLeast(1)}
	return []row{
		ofSCP(veth).row("cp-4G"+veth.suffix, defaultWire, oneLargeFile.by(byDefault, veth)),
		ofSCP(switched).row("cp-4G", "direct", oneLargeFile.by(direct, switched)),
		ofTar.row("cp-50000-files", "direct", manySmallFiles.by(direct, switched)),
	}
}

// A copier is a script that copies "data" to $DIR on the host "far".
type copier struct {
	name, script string
	checkOutput  func(*testing.T, string) // may be nil
}

// by copies between two new hosts, each with a tmpfs of its own, and compares the result.
func (c copyLoad) by(tool copier, at place) measurement {
	return measurement{tool.name + " " + c.name + at.suffix, gbps, at, func(t *testing.T, _ pair) output.Figures {
		hosts := at.make(t)
		near, far, dir := hosts.client, hosts.server, lab.TempDir(t)
		in := func(script string) testlab.Command { return testlab.Shell("cd " + dir + "; " + script) }
		for _, m := range []*testlab.Machine{near, far} {
			m.MustRun(t, testlab.Cmd("mount", "-t", "tmpfs", "-o", "size=5G", "files", dir))
			defer m.MustRun(t, in("rm -rf data")) // now, and not while the next is timed
		}
		bin := filepath.Dir(lab.Build(t, "./cmd/verbena"))
		config := lab.SSHD(t, far, bin)
		near.MustRun(t, in(c.make))
		// A virtual machine may have to get unused memory from its host, which takes longer than the copy.
		far.MustRun(t, in(fmt.Sprintf("head -c %.0f /dev/zero >data; rm data", c.bytes)))

		start := time.Now()
		said := near.MustRun(t, in(tool.script).WithEnv("SSH="+config, "DIR="+dir, "PATH="+bin+":/usr/bin:/bin"))
		elapsed := time.Since(start)
		if tool.checkOutput != nil {
			tool.checkOutput(t, said)
		}

		sum := in("find data -type f -exec cksum {} + | sort | cksum")
		if sent, got := near.MustRun(t, sum), far.MustRun(t, sum); sent != got {
			t.Fatalf("the copy's checksum is %s, want %s", strings.TrimSpace(got), sent)
		}
		return output.Figures{Gbps: c.bytes * 8 / 1e9 / elapsed.Seconds()}
	}}
}
