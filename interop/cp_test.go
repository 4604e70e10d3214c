//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A cpPair is two machines with a real sshd between them. They see the same dir.
type cpPair struct {
	near, far    *testlab.Machine
	dir, verbena string
	sshConfig    string
}

func newCpPair(t *testing.T, near, far *testlab.Machine) cpPair {
	p := cpPair{near: near, far: far, dir: lab.TempDir(t), verbena: lab.Build(t, "./cmd/verbena")}
	// The far end notes its process ID, for tests that end or measure it.
	p.script(t, "verbena", fmt.Sprintf(`echo $$ >%s/far.pid; exec %s "$@"`, p.dir, p.verbena))
	p.sshConfig = lab.SSHD(t, far, p.dir)
	return p
}

func (p cpPair) script(t *testing.T, name, text string) (path string) {
	path = filepath.Join(p.dir, name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+text+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func (p cpPair) args(args ...string) []string {
	return slices.Concat([]string{"cp", "-e", "ssh -F " + p.sshConfig}, args)
}

func (p cpPair) cp(args ...string) testlab.Command { return testlab.Cmd(p.verbena, p.args(args...)...) }

func (p cpPair) sh(t *testing.T, m *testlab.Machine, script string) string {
	t.Helper()
	return strings.TrimSpace(m.MustRun(t, testlab.Shell("cd "+p.dir+"\n"+script)))
}

// stall starts a copy, and returns once the link has stopped carrying it, after that many MiB.
func (p cpPair) stall(t *testing.T, receiver *testlab.Machine, mib int, cmd testlab.Command) (c *testlab.Process, resume func()) {
	t.Helper()
	p.sh(t, receiver, fmt.Sprintf(`nft 'table inet stall { chain input { type filter hook input priority 0;
		th dport 7175-7184 quota over %[1]d mbytes counter drop; th sport 7175-7184 quota over %[1]d mbytes counter drop; }; }'`, mib))
	c = p.near.Start(t, cmd)
	p.sh(t, receiver, "until nft list table inet stall | grep -q 'packets [1-9]'; do sleep 0.01; done")
	return c, func() { p.sh(t, receiver, "nft delete table inet stall") }
}

func cpWantFailure(t *testing.T, r testlab.Result, parts ...string) {
	t.Helper()
	if r.ExitCode != 1 {
		t.Fatalf("want exit status 1, got %v", r)
	}
	wantText(t, r.Stderr, parts...)
}

// GNU find and diff judge the result.
func TestCpKeepsATreeThroughSSH(t *testing.T) {
	p := newCpPair(t, lab.Host(t), lab.Host(t))
	const odd = "-it's \"$(touch pwned)\"\nДа 日本"
	p.near.MustRun(t, testlab.Shell(`cd $DIR; mkdir -p up back "src/$ODD/empty"; cd "src/$ODD"
		echo text >"./$ODD"; head -c 5M /dev/urandom >data; chmod 640 data; ln -s data link
		truncate -s 100M holes; echo end >>holes; touch -h -d 2001-02-03T04:05:06.789 data link empty`).
		WithEnv("DIR="+p.dir, "ODD="+odd))
	wantText(t, p.near.MustRun(t, p.cp("-r", p.dir+"/src/"+odd, "far:"+p.dir+"/up")),
		fmt.Sprintf("connected to %v:7175: provider soft", p.far.IPv4), "3 files, 2 folders, 1 link: 5 MiB")
	wantText(t, p.near.MustRun(t, p.cp("-r", "--via", p.far.IPv6.String(), "--port", "9000", "far:"+p.dir+"/up/"+odd, p.dir+"/back")),
		fmt.Sprintf("connected to [%v]:9000", p.far.IPv6))
	p.sh(t, p.near, `list() { find $1 -mindepth 1 -printf '%P %y %m %T@ %l\n' | sort; }
		diff -r src back; test "$(list src)" = "$(list back)"; test $(du -sm back | cut -f 1) -lt 10`)
}

func TestCpSurvivesFaults(t *testing.T) {
	p := newCpPair(t, lab.Host(t), lab.Host(t))
	p.sh(t, p.near, "head -c 24M /dev/urandom >src")
	for _, upload := range []bool{true, false} {
		receiver, from, to := p.far, p.dir+"/src", "far:"+p.dir+"/to/dst"
		if !upload {
			receiver, from, to = p.near, "far:"+p.dir+"/src", p.dir+"/to/dst"
		}
		for name, fault := range map[string]func(*testing.T){
			"near end killed": func(t *testing.T) {
				c, resume := p.stall(t, receiver, 12, p.cp(from, to))
				p.sh(t, p.near, fmt.Sprint("kill -9 ", c.PID()))
				p.sh(t, p.far, "while kill -0 $(cat far.pid); do sleep 0.01; done") // it leaves by itself
				resume()
			},
			"far end killed": func(t *testing.T) {
				c, resume := p.stall(t, receiver, 12, p.cp(from, to))
				p.sh(t, p.far, "kill -9 $(cat far.pid)")
				cpWantFailure(t, c.Wait(t), "Verbena on far, or ssh, ended unexpectedly", "again to resume")
				resume()
			},
			"link cut": func(t *testing.T) {
				c, resume := p.stall(t, receiver, 12, p.cp("--timeout", "2", from, to))
				mend := p.far.DropPercent(t, 100)
				cpWantFailure(t, c.Wait(t), "the copy was cut short", "again to resume")
				mend()
				resume()
			},
			"source changed": func(t *testing.T) {
				c, resume := p.stall(t, receiver, 12, p.cp(from, to))
				p.sh(t, p.near, "head -c 16 /dev/urandom | dd of=src bs=1M seek=9 conv=notrunc")
				resume()
				cpWantFailure(t, c.Wait(t), "src: changed while it was being copied")
			},
		} {
			t.Run(fmt.Sprintf("%s/upload=%v", name, upload), func(t *testing.T) {
				p.sh(t, receiver, "rm -rf to; mkdir to; echo old >to/dst")
				fault(t)
				p.wantOldFileThenResume(t, receiver, from, to)
			})
		}
	}
}

func (p cpPair) wantOldFileThenResume(t *testing.T, receiver *testlab.Machine, from, to string) {
	t.Helper()
	p.sh(t, receiver, `test "$(cat to/dst)" = old`)
	wantText(t, p.near.MustRun(t, p.cp(from, to)), "MiB was already there")
	p.sh(t, receiver, `cmp src to/dst; test "$(ls -A to/)" = dst`)
}

func TestCpOnAFullDisk(t *testing.T) {
	far, small := lab.Host(t), lab.TempDir(t)
	far.MustRun(t, testlab.Cmd("mount", "-t", "tmpfs", "-o", "size=10M", "small", small)) // before sshd copies the mounts
	p := newCpPair(t, lab.Host(t), far)
	p.sh(t, far, "head -c 24M /dev/urandom >src; ln -s "+small+" to; echo old >to/dst")
	from, to := p.dir+"/src", "far:"+small+"/dst"
	cpWantFailure(t, p.near.Run(t, p.cp(from, to)), "far: "+small+"/dst: no space left on device; make room")
	p.sh(t, far, "mount -o remount,size=30M "+small)
	p.wantOldFileThenResume(t, far, from, to)
}

func TestCpMemoryIsBounded(t *testing.T) {
	p := newCpPair(t, lab.Host(t), lab.Host(t))
	p.near.SetOffload(t, true)
	p.far.SetOffload(t, true)
	p.sh(t, p.near, "head -c 320M /dev/zero >src")
	c, _ := p.stall(t, p.far, 300, p.cp(p.dir+"/src", "far:"+p.dir+"/dst"))
	for m, pid := range map[*testlab.Machine]string{p.near: strconv.Itoa(c.PID()), p.far: "$(cat far.pid)"} {
		peak := p.sh(t, m, "awk '/VmHWM/ { print int($2 / 1024) }' /proc/"+pid+"/status")
		t.Logf("%s: %s MiB", m.Name, peak)
		if mib, err := strconv.Atoi(peak); err != nil || mib >= 256 {
			t.Errorf("%s used %s MiB", m.Name, peak)
		}
	}
}

func TestCpDataPort(t *testing.T) {
	p := newCpPair(t, lab.Host(t), lab.Host(t))
	p.sh(t, p.near, "echo secret >src")
	from, to := "far:"+p.dir+"/src", p.dir+"/dst"

	for blocked, wire := range map[string]string{"tcp": "direct", "udp": "iwarp"} {
		t.Run("no "+blocked, func(t *testing.T) {
			p.far.OnPacketsTo(t, blocked+" dport { 7175, 9000 } drop")
			wantText(t, p.near.MustRun(t, p.cp(from, to)), ":7175: provider soft", "wire "+wire)
			wantText(t, p.near.MustRun(t, p.cp("--port", "9000", from, to)), ":9000: provider soft", "wire "+wire)
			p.sh(t, p.near, "cmp src dst; rm dst")
		})
	}
	t.Run("blocked", func(t *testing.T) {
		p.far.OnPacketsTo(t, "th dport 7175 drop")
		c := p.near.Start(t, p.cp(from, to))
		p.sh(t, p.far, "until ss -Hlun 'sport = :7175' | grep -q .; do sleep 0.01; done")
		start := time.Now()
		wantText(t, c.Wait(t).Stderr, "going through ssh", "data port 7175", "gave no answer in 4s", "let UDP and TCP 7175 through", "--port")
		p.sh(t, p.near, "cmp src dst; rm dst")
		t.Log("named after", time.Since(start))
	})
	t.Run("a third party is first", func(t *testing.T) {
		p.sh(t, p.near, "nft 'table inet hold { chain input { type filter hook input priority 0; th sport 7175 drop; }; }'")
		third := lab.Host(t)
		c := p.near.Start(t, p.cp("--timeout", "60", from, to))
		p.sh(t, p.far, "until ss -Hlun 'sport = :7175' | grep -q .; do sleep 0.01; done")
		address := fmt.Sprint(p.far.IPv4, ":7175")
		cpWantFailure(t, third.Run(t, soft(t, "ping", "-c", "1", address)), "awaits one transfer")
		p.sh(t, p.near, "nft delete table inet hold")
		if r := c.Wait(t); r.ExitCode != 0 || !strings.Contains(r.Stderr, "ignored a connection from "+third.IPv4.String()) {
			t.Fatal(r)
		}
		p.sh(t, p.near, "cmp src dst")
	})
	t.Run("taken", func(t *testing.T) {
		startServer(t, p.far, soft(t, "serve", "--listen", ":7175"))
		wantText(t, p.near.MustRun(t, p.cp(from, to)), ":7176: provider soft")
	})
	t.Run("no Verbena", func(t *testing.T) {
		cpWantFailure(t, p.near.Run(t, p.cp("--remote-verbena", "missing", from, to)), "there is no Verbena on far")
	})
}
