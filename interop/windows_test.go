//go:build interop

package interop

import (
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A windowsPC is a host that runs the Windows build under Wine.
type windowsPC struct {
	*testlab.Machine
	wine    *testlab.Wine
	program string
}

func newWindowsPC(t *testing.T) windowsPC {
	host := lab.Host(t)
	return windowsPC{host, lab.Wine(t, host), lab.BuildWindows(t, "./cmd/verbena")}
}

func (pc windowsPC) verbena(args ...string) testlab.Command { return pc.wine.Cmd(pc.program, args...) }

// script puts "verbena" in dir, for shells and sshd to start the Windows build by.
func (pc windowsPC) script(t *testing.T, dir string) string {
	pc.wine.Script(t, dir+"/verbena", pc.program)
	return dir + "/verbena"
}

// Wine is slow, and so is a busy machine.
func windowsPing(to netip.Addr) []string {
	return []string{"ping", "--timeout", "60", "-c", strconv.Itoa(pings), "-i", "0", "-s", "60000", to.String()}
}

const windowsBench = "bench --timeout 60 --verify --iters 20 "

func TestWindowsAndLinuxPingAndBench(t *testing.T) {
	pc, linux := newWindowsPC(t), lab.Host(t)
	startServer(t, pc.Machine, pc.verbena("serve", "--timeout", "60"))
	startServer(t, linux, soft(t, "serve", "--timeout", "60"))
	for far, run := range map[*testlab.Machine]func(args ...string) string{
		linux:      func(args ...string) string { return pc.MustRun(t, pc.verbena(args...)) },
		pc.Machine: func(args ...string) string { return linux.MustRun(t, soft(t, args...)) },
	} {
		wantText(t, run(windowsPing(far.IPv4)...), "wire iwarp", allVerified)
		wantText(t, run(append(windowsPing(far.IPv4), "--wire", "direct")...), "wire direct, MTU 4096", allVerified)
		wantText(t, run(windowsPing(far.IPv6)...), allVerified)
		wantText(t, run(strings.Fields(windowsBench+far.IPv4.String())...), "write", "read", "send", "atomic", "verified")
	}
}

func TestWindowsAndRxeOverIPv6(t *testing.T) {
	pc, guest := newWindowsPC(t), lab.Guest(t)
	// rxe sends no UDP checksum. IPv6 requires one, and Winsock has no option to waive that.
	lab.AddModules(t, guest, "sch_ingress", "cls_flower", "act_csum")
	guest.MustRun(t, testlab.Shell("tc qdisc add dev eth0 clsact"))
	t.Cleanup(func() { guest.MustRun(t, testlab.Shell("tc qdisc delete dev eth0 clsact")) })
	guest.MustRun(t, testlab.Shell("tc filter add dev eth0 egress protocol ipv6 flower ip_proto udp dst_port 4791 action csum udp"))

	server := startRpingServer(t, guest, 6, 60000)
	wantText(t, pc.MustRun(t, pc.verbena(windowsPing(guest.IPv6)...)), "wire roce", allVerified)
	wantText(t, server.Wait(t).Stderr, "DISCONNECT EVENT")

	server = startServer(t, pc.Machine, pc.verbena("serve", "--timeout", "60"))
	output := guest.MustRun(t, testlab.Cmd("rping", "-c", "-V", "-v", "-a", pc.IPv6.String(), "-C", strconv.Itoa(pings), "-S", "60000"))
	if n := strings.Count(output, "ping data: "); n != pings {
		t.Errorf("rping validated %d pings, want %d", n, pings)
	}
	wantText(t, server.WaitLine(t, `\(soft, wire roce`), ": done")

	// Over IPv4 it takes Verbena's soft provider at the other end, which an auto listener has.
	cpWantFailure(t, pc.Run(t, pc.verbena("ping", "--wire", "roce", guest.IPv4.String())), "use IPv6")
	startServer(t, guest, automatic(t, "serve", "--timeout", "60"))
	wantText(t, pc.MustRun(t, pc.verbena(windowsPing(guest.IPv4)...)), "wire iwarp", allVerified)
	wantText(t, pc.MustRun(t, pc.verbena(append(windowsPing(guest.IPv4), "--wire", "direct")...)), "wire direct", allVerified)
}

func TestWindowsCommandsAlone(t *testing.T) {
	pc := newWindowsPC(t)
	for line, want := range map[string]string{
		"version":                   "windows/amd64",
		"devices":                   "only on Linux. The soft device needs none",
		"doctor":                    "New-NetFirewallRule -DisplayName Verbena -Direction Inbound -Action Allow -Protocol UDP",
		"lab incast":                "incast",
		windowsBench + "--op write": "verified",
	} {
		wantText(t, pc.MustRun(t, pc.verbena(strings.Fields(line)...)), want)
	}
	for _, line := range []string{"setup rxe eth0", "run -- cmd", "disk disk.img", "devices --watch"} {
		cpWantFailure(t, pc.Run(t, pc.verbena(strings.Fields(line)...)), "only on Linux")
	}
}

// Every byte value crosses, so nothing may treat the stream as text.
func TestWindowsPipe(t *testing.T) {
	pc := newWindowsPC(t)
	r := newPipeRig(t, lab.Host(t), pc.Machine, "--timeout 60")
	r.check(`head -c 3000001 /dev/urandom >data`)
	// Wine is root's, and the rig's scripts are not.
	onWindows := func(script string) testlab.Command {
		return testlab.Cmd("bash", "-e", "-o", "pipefail", "-c", "cd "+r.folder+"; "+script).
			WithEnv("PIPE=" + pc.script(t, r.folder) + " pipe " + r.flags)
	}
	withKey := func(cmd testlab.Command, listener *testlab.Process) testlab.Command {
		words := strings.Fields(listener.WaitLine(t, "one-time key"))
		return cmd.WithEnv("VERBENA_KEY=" + words[len(words)-1])
	}
	listener := pc.Start(t, onWindows(`$PIPE --listen :7174 >there`))
	r.dialer.MustRun(t, withKey(r.script(fmt.Sprintf(`$PIPE %v <data`, pc.IPv4)), listener))
	wantSuccess(t, listener)

	listener = r.dialer.Start(t, r.script(`$PIPE --listen :7174 >back`))
	pc.MustRun(t, withKey(onWindows(fmt.Sprintf(`cat there | $PIPE %v`, r.dialer.IPv4)), listener))
	wantSuccess(t, listener)
	r.check(`cmp data back`)
}

// A real sshd starts the Windows build as the far end.
func TestWindowsAsTheFarEndOfCp(t *testing.T) {
	pc := newWindowsPC(t)
	p := cpPair{near: lab.Host(t), far: pc.Machine, dir: lab.TempDir(t), verbena: lab.Build(t, "./cmd/verbena")}
	pc.script(t, p.dir)
	p.sshConfig = lab.SSHD(t, pc.Machine, p.dir)
	p.sh(t, p.near, `mkdir -p src/empty "src/Да 日本" back; head -c 3M /dev/urandom >"src/Да 日本/a b"
		echo text >src/locked; chmod 444 src/locked; find src -exec touch -d 2001-02-03T04:05:06.7890123 {} +`)

	wantText(t, p.near.MustRun(t, p.cp("--timeout", "60", "-r", p.dir+"/src", `far:C:\temp`)), "2 files, 3 folders: 3 MiB")
	wantText(t, p.near.MustRun(t, p.cp("--timeout", "60", "-r", p.dir+"/src", "far:C:/temp/")), "3 MiB was already there")
	p.near.MustRun(t, p.cp("--timeout", "60", "-r", `far:C:\temp\src`, p.dir+"/back"))
	p.sh(t, p.near, `list() { find $1 -mindepth 1 -printf '%P %y %m %T@\n' | sort; }
		diff -r src back/src; list src >listed; list back/src | diff listed -`)

	p.sh(t, p.near, `mkdir odd odd/aux; cd odd; for name in fine README readme a:b '..\up' dot. NUL; do echo "$name" >"$name"; done; ln -s fine link`)
	cpWantFailure(t, p.near.Run(t, p.cp("--timeout", "60", "-r", p.dir+"/odd", `far:C:\temp`)), "and 6 more were not copied",
		"a:b: has a name that Windows does not allow", "link: is a symbolic link", "the destination ignores case")
	// Each file that did arrive holds its own name.
	p.sh(t, p.near, `cd `+pc.wine.DriveC+`/temp/odd; test $(ls -A | wc -l) = 2; test "$(ls)" = "$(cat *)"; test -z "$(find .. -name ".verbena*")"`)
	p.near.MustRun(t, p.cp("--timeout", "60", p.dir+"/odd/a:b", `far:C:\temp\renamed`))
}

// Wine has no ssh.exe, so a stand-in carries the far end's standard input and output.
func TestWindowsAsTheNearEndOfCp(t *testing.T) {
	pc, linux, dir := newWindowsPC(t), lab.Host(t), lab.TempDir(t)
	const standIn = "./interop/testdata/remoteshell"
	linux.Start(t, testlab.Cmd(lab.Build(t, standIn), "-listen", linux.IPv4.String()).AsNobody()).WaitLine(t, "listening")
	expect.OK(t, os.Symlink(lab.BuildWindows(t, standIn), pc.wine.DriveC+"/ssh.exe"))
	cp := func(from, to string) string {
		return pc.MustRun(t, pc.verbena("cp", "--timeout", "60", "-r", "-e", `C:\ssh.exe`, "--remote-verbena", lab.Build(t, "./cmd/verbena"), from, to))
	}
	sh := func(script string) {
		pc.MustRun(t, testlab.Shell(script).WithEnv("C="+pc.wine.DriveC, "FAR="+dir))
	}
	sh(`mkdir -p $C/src/sub; head -c 3M /dev/urandom >$C/src/sub/data; echo text >$C/src/a.txt; chmod 600 $C/src/a.txt`)
	far := fmt.Sprint(linux.IPv4, ":", dir)
	wantText(t, cp(`C:\src\*`, far), "2 files, 1 folder: 3 MiB")
	cp(far+"/.", "C:/back")
	sh(`diff -r $C/src $FAR; diff -r $C/src $C/back; test -z "$(find $FAR -mindepth 1 -perm /022)"`)
	sh(`test "$(stat -c %a $FAR/a.txt $FAR/sub/data | xargs)" = "600 644"`)
}
