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
	oneGiB       = copyLoad{"1G", 1 << 30, strings.Replace(oneLargeFile.make, "seq 64", "seq 16", 1)}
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
	direct, byDefault := copier{name: "verbena cp/direct", script: ours + " --wire direct"}, copier{name: "verbena cp/" + defaultWire, script: ours, checkOutput: checkDefaultWire}
	ofSCP := func(at place) goal {
		return goal{"scp", oneLargeFile.by(copier{name: "scp", script: scp}, at), report.AtLeast(2)}
	}
	ofTar := goal{"tar-ssh", manySmallFiles.by(copier{name: "tar over ssh", script: tar}, switched), report.AtLeast(1)}
	return []row{
		ofSCP(veth).row("cp-4G"+veth.suffix, defaultWire, oneLargeFile.by(byDefault, veth)),
		ofSCP(switched).row("cp-4G", "direct", oneLargeFile.by(direct, switched)),
		ofTar.row("cp-50000-files", "direct", manySmallFiles.by(direct, switched)),
		rerunRow(),
	}
}

// rshRows have ssh at its fastest cipher on a CPU with AES instructions.
func rshRows() (rows []row) {
	const ours, ssh = `verbena rsh -e 'ssh -F $SSH'`, `ssh -F $SSH -c aes128-gcm@openssh.com`
	for _, c := range []struct {
		name, script string
		target       float64
		printsSum    bool
	}{
		{"rsync", `rsync -a -e "%s" data far:$DIR`, 1.5, false},
		// To store the stream would take half of the time, whatever carries it.
		{"stream", `eval "%s" far cksum <data`, 2, true},
	} {
		through := func(name, shell string) measurement {
			return oneGiB.by(copier{name: c.name + " over " + name, script: fmt.Sprintf(c.script, shell), printsSum: c.printsSum}, veth)
		}
		ofSSH := goal{"ssh", through("ssh", ssh), report.AtLeast(c.target)}
		rows = append(rows, ofSSH.row("rsh-"+c.name+veth.suffix, defaultWire, through("verbena rsh", ours+" --wire iwarp")))
	}
	return rows
}

// rerunRow times a second copy of 400 small folders, with a round trip of 10 ms. Rsync compares only sizes and times.
func rerunRow() row {
	far := place{network: routed, suffix: "-10ms", congestion: "cubic", path: testlab.Path{Mbps: 1000, QueueBytes: 1 << 20, RoundTrip: 10 * time.Millisecond}}
	again := func(name, script string) measurement {
		return measurement{name + " again, 400 folders", micros, far, func(t *testing.T, hosts pair) output.Figures {
			bin, dir := filepath.Dir(lab.Build(t, "./cmd/verbena")), lab.TempDir(t)
			run := testlab.Shell("cd $DIR; "+script).WithEnv("SSH="+lab.SSHD(t, hosts.server, bin), "DIR="+dir, "PATH="+bin+":/usr/bin:/bin")
			hosts.client.MustRun(t, testlab.Shell("cd "+dir+"; mkdir to data; cd data; mkdir $(seq 400); for i in *; do echo $i >$i/f; done"))
			hosts.client.MustRun(t, run)
			start := time.Now()
			hosts.client.MustRun(t, run)
			elapsed := time.Since(start)
			hosts.client.MustRun(t, testlab.Cmd("diff", "-r", dir+"/data", dir+"/to/data"))
			return output.Figures{Micros: float64(elapsed.Microseconds())}
		}}
	}
	ofRsync := goal{"rsync", again("rsync", `rsync -a -e "ssh -F $SSH" data far:$DIR/to`), report.AtMost(1.5)}
	return ofRsync.row("cp-again-400-folders"+far.suffix, defaultWire, again("verbena cp", `verbena cp -r -e "ssh -F $SSH" data far:$DIR/to`))
}

// A copier is a script that copies "data" to $DIR on the host "far".
type copier struct {
	name, script string
	checkOutput  func(*testing.T, string) // may be nil
	printsSum    bool                     // of what arrived, by cksum, and stores nothing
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
		if !tool.printsSum {
			far.MustRun(t, in(fmt.Sprintf("head -c %.0f /dev/zero >data; rm data", c.bytes)))
		}

		start := time.Now()
		said := near.MustRun(t, in(tool.script).WithEnv("SSH="+config, "DIR="+dir, "PATH="+bin+":/usr/bin:/bin"))
		elapsed := time.Since(start)
		if tool.checkOutput != nil {
			tool.checkOutput(t, said)
		}

		sum := in("find data -type f -exec cksum {} + | sort | cksum")
		got := far.MustRun(t, sum)
		if tool.printsSum {
			sum, got = in("cksum <data"), said
		}
		if sent := near.MustRun(t, sum); sent != got {
			t.Fatalf("the copy's checksum is %s, want %s", strings.TrimSpace(got), sent)
		}
		return output.Figures{Gbps: c.bytes * 8 / 1e9 / elapsed.Seconds()}
	}}
}
