//go:build interop

package interop

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// newRshPair is a cable with an MTU of 1500. In its folder, "ssh" and "rsh" stand for those commands.
func newRshPair(t *testing.T) (cpPair, *testlab.Rail) {
	rail := new(testlab.Rail)
	near, far := lab.RailHosts(t, rail)
	p := newCpPair(t, near, far)
	p.script(t, "ssh", fmt.Sprintf(`exec /usr/bin/ssh -F %s "$@"`, p.sshConfig))
	p.script(t, "rsh", fmt.Sprintf(`exec %s rsh -e %s/ssh "$@"`, p.verbena, p.dir))
	return p, rail
}

func (p cpPair) rsh(args ...string) testlab.Command { return testlab.Cmd(p.dir+"/rsh", args...) }

func TestRshCarriesRsyncTarAndGit(t *testing.T) {
	p, _ := newRshPair(t)
	p.sh(t, p.near, `mkdir -p src/sub src/cache; cd src
		head -c 5M /dev/urandom >data; ln data sub/hard; ln -s data link; echo x >"it's a \$name"; echo x >cache/f; mkfifo fifo
		chown 7:8 sub; setfacl -m u:9:r data; python3 -c 'import os; os.setxattr("data", "user.a", b"b")'
		find . -exec touch -h -d 2001-02-03T04:05:06.789 {} +`)
	p.sh(t, p.near, `list() (cd $1; find . -printf '%P %y %m %U %G %n %T@ %l\n' | sort; getfacl -n data; cksum data
			python3 -c 'import os; print(os.getxattr("data", "user.a"))')
		for shell in ssh rsh; do
			mkdir by-$shell; touch by-$shell/stale
			rsync -aHAX --delete --exclude cache -e ./$shell src/ root@far:$PWD/by-$shell
		done
		rsync -aHAX -e ./rsh far:$PWD/by-rsh/ back
		list by-ssh >want; grep -q '^sub/hard f 644 0 0 2' want; test ! -e by-ssh/stale; test ! -e by-ssh/cache
		list by-rsh | diff want -; list back | diff want -`)
	p.sh(t, p.near, `mkdir untarred; tar -c src | ./rsh far tar -x -C $PWD/untarred; cmp src/data untarred/src/data`)

	// A port in the address needs git to have taken the command for ssh.
	p.sh(t, p.near, `export HOME=$PWD GIT_SSH_COMMAND=$PWD/rsh; git config --global user.name a; git config --global user.email a@example.com
		git init -q -b main origin; cp src/data origin; git -C origin add data; git -C origin commit -qm one
		git clone -q -4 ssh://root@far:22$PWD/origin clone; cmp src/data clone/data
		git -C clone push -q origin main:other; git -C origin rev-parse -q --verify other`)
}

func TestRshBehavesAsSSH(t *testing.T) {
	p, _ := newRshPair(t)
	for _, words := range [][]string{
		{"printf", "'[%s]'", "a b", "", "'c  d'", `e\ f`, "$HOME", "'$0'", "$0", "/etc/passw*", "-l", "--help", "--via", "'\n'", "é"},
		{"pwd; umask; echo $SSH_CONNECTION | cut -d ' ' -f 3-; grep SigIgn /proc/self/status; ls /proc/self/fd; cat /dev/stdin"},
		{"echo out; echo err >&2; exit 7"},
		{"missing-command"},
		{"(sleep 0.2; echo late) &"},
	} {
		args := slices.Concat([]string{"far"}, words)
		want, got := p.near.Run(t, testlab.Cmd(p.dir+"/ssh", args...)), p.near.Run(t, p.rsh(args...))
		if got.ExitCode != want.ExitCode || got.Stdout != want.Stdout || got.Stderr != want.Stderr || want.ExitCode == 255 {
			t.Errorf("%q gives %v\nand through ssh %v", words, got, want)
		}
	}
	// What is not UTF-8 passes, and what is left in the background stays.
	p.sh(t, p.near, `word=$(printf '\377'); test "$(./rsh far echo $word)" = $word
		pid=$(./rsh far 'sleep 60 >/dev/null 2>&1 & echo $!'); echo $pid >left`)
	p.sh(t, p.far, "kill $(cat left)")
}

// awaitNothingLeft waits for the far end, its guard and the processes of the command to go.
func (p cpPair) awaitNothingLeft(t *testing.T) {
	t.Helper()
	p.sh(t, p.far, `group=$(cat group); running() { ps -eo stat,pid,sid,args | grep -v '^Z'; }
		while running | awk -v far=$(cat far.pid) -v group=$group '$2 == far || $3 == group || /rsh-[g]uard/ && $(NF - 1) == group' | grep -q .; do
			sleep 0.01
		done`)
}

func TestRshEndings(t *testing.T) {
	p, rail := newRshPair(t)
	// One command ignores SIGTERM, and one has a last stage that reads from another.
	const stubborn = `echo $$ >group; trap '' TERM; (trap - TERM; sleep 60) & head -c 1 >/dev/null; echo running; cat >/dev/null; touch clean`
	const quick = `echo $$ >group; head -c 1 >/dev/null; echo running; cat | { cat >/dev/null; touch clean; }`
	const ownGroup = `echo $$ >group; timeout 60 sh -c 'head -c 1 >/dev/null; echo running; cat >/dev/null; touch clean'; true`
	cut := func(t *testing.T, _ *testlab.Process) { t.Cleanup(rail.Drop(t)) }
	kill := func(m *testlab.Machine, format string) func(*testing.T, *testlab.Process) {
		return func(t *testing.T, c *testlab.Process) {
			p.sh(t, m, strings.ReplaceAll(format, "PID", fmt.Sprint(c.PID())))
		}
	}
	for _, c := range []struct {
		name, command string
		fault         func(*testing.T, *testlab.Process)
		line          string
		throughSSH    bool
	}{
		{"command killed", `echo $$ >group; echo running; exec cat`, kill(p.far, "kill -9 $(cat group)"), "was killed by signal 9", false},
		{"Ctrl-C", quick, kill(p.near, "kill -INT PID $(pgrep -P PID) || true"), "interrupted", false},
		{"near end killed", quick, kill(p.near, "kill -9 PID"), "", false},
		{"far end killed", quick, kill(p.far, "kill -9 $(cat far.pid)"), "cut short", false},
		{"a process group of its own", ownGroup, kill(p.far, "kill -9 $(cat far.pid)"), "cut short", false},
		{"link cut", stubborn, cut, "cut short", false},
		{"link cut under ssh", quick, cut, "nothing has come through ssh", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.throughSSH {
				p.refuseDataPorts(t)
			}
			// The pipe has a writer for as long as it has a reader.
			running := p.near.Start(t, testlab.Shell(`cd $DIR; rm -f input; mkfifo input; exec 0<>input; echo x >input
				exec ./rsh --timeout 1 far "cd $DIR; $COMMAND"`).WithEnv("DIR="+p.dir, "COMMAND="+c.command))
			running.WaitLine(t, "^running")
			c.fault(t, running)
			r := running.Wait(t)
			if c.line != "" && (r.ExitCode != 255 || !regexp.MustCompile(`\A(warning: .*\n)?verbena: .*`+c.line+`.*\n\z`).MatchString(r.Stderr)) {
				t.Errorf("want status 255 and one line with %q, got %v", c.line, r)
			}
			p.awaitNothingLeft(t)
			p.sh(t, p.far, "test ! -e clean")
			p.sh(t, p.near, fmt.Sprintf("while pgrep -f '[/]usr/bin/ssh -F %s'; do sleep 0.01; done", p.sshConfig))
		})
	}
}

// The far end's signals miss a process in another session, as they miss one that sudo has started for root.
func TestRshShowsNoEndToAReaderThatItCannotEnd(t *testing.T) {
	p, _ := newRshPair(t)
	p.script(t, "reader", `echo $$ >reader.pid; echo running; exec cat >/dev/null`)
	running := p.near.Start(t, testlab.Shell(`cd $DIR; mkfifo input; exec 0<>input
		exec ./rsh far "cd $DIR; echo \$\$ >group; setsid -w sh -c './reader && touch clean'; true"`).WithEnv("DIR="+p.dir))
	running.WaitLine(t, "^running")
	p.sh(t, p.far, "kill -9 $(cat far.pid)")
	running.Wait(t)
	p.awaitNothingLeft(t)
	p.sh(t, p.far, fmt.Sprintf(`holding() { pgrep -f '^%s rsh --hold-input'; }
		until holding || test -e clean; do sleep 0.01; done
		test ! -e clean; kill $(cat reader.pid)
		while holding; do sleep 0.01; done`, p.verbena))
}

// refuseDataPorts makes the far end's firewall answer for them, until the test ends.
func (p cpPair) refuseDataPorts(t *testing.T) {
	p.sh(t, p.far, "nft 'table inet refuse { chain input { type filter hook input priority 0; th dport 7175-7184 reject; }; }'")
	t.Cleanup(func() { p.sh(t, p.far, "nft delete table inet refuse") })
}

func TestCpAndRshGoThroughSSH(t *testing.T) {
	p, _ := newRshPair(t)
	p.sh(t, p.near, "head -c 20000001 /dev/urandom >src")
	here, there := p.dir+"/src", "far:"+p.dir+"/dst"
	t.Run("every port is taken", func(t *testing.T) {
		p.far.Start(t, testlab.Cmd("python3", "-u", "-c", `import socket, time
held = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(10)]
for i, s in enumerate(held): s.bind(("", 7175 + i))
print("held"); time.sleep(600)`)).WaitLine(t, "held")
		r := p.near.Run(t, p.rsh("far", "echo hello"))
		wantText(t, r.Stdout+r.Stderr, "hello", "going through ssh", "none of the data ports")
	})

	p.refuseDataPorts(t)
	r := p.near.Run(t, p.cp("-P", "22", here, there))
	wantText(t, r.Stderr, "warning: going through ssh, without RDMA", "data port 7175", "let UDP and TCP 7175 through")
	wantText(t, r.Stdout, "connected to far: through ssh", "copied 1 file")
	wantText(t, p.near.MustRun(t, p.cp("--json", "--via", "all", there, p.dir+"/back")), `"provider": "ssh"`)
	p.sh(t, p.near, "cmp src back; ./rsh far cat <src | cmp - src")
	cpWantFailure(t, p.near.Run(t, p.cp(here, "far:/proc/file")), "verbena: far: /proc/file")

	for _, asked := range [][]string{{"--provider", "soft"}, {"--wire", "iwarp"}} {
		cpWantFailure(t, p.near.Run(t, p.cp(append(asked, here, there)...)), "verbena: ssh works, but data port 7175")
	}
	cpWantFailure(t, p.near.Run(t, p.cp("-P", "23", here, there)), "port 23: Connection refused")
}

func TestRshSideBySide(t *testing.T) {
	p, _ := newRshPair(t)
	p.far.Start(t, testlab.Cmd("python3", "-u", "-c", `import socket, time
held = socket.create_server(("", 7175)); print("held"); time.sleep(600)`)).WaitLine(t, "held")
	p.sh(t, p.near, `seq 6 | xargs -P 6 -n 1 ./rsh far echo 2>said | sort >got; seq 6 | diff - got; diff /dev/null said`)
}

func TestRshOverSeveralLinks(t *testing.T) {
	p, rails := newRailPair(t, 400, 400)
	p.cutMidway(t, rails[0]) // ssh's own
	p.sh(t, p.near, fmt.Sprintf(`head -c 16M /dev/urandom >src
		status=0; %s rsh -e 'ssh -F %s' --via all far 'cat; echo done >&2; exit 3' <src >back 2>said || status=$?
		test $status = 3; cmp src back; grep -q 'is down' said; grep -qx done said`, p.verbena, p.sshConfig))
}
