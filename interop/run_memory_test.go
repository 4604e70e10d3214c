//go:build interop

package interop

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// testRules runs a program's "common" rules on rxe and under verbena run, and its "manual" ones under verbena run.
func testRules(t *testing.T, file string, flags ...string) {
	t.Helper()
	host, program := lab.Host(t), lab.BuildC(t, "testdata/verbs/"+file, flags...)
	lab.Guest(t).MustRun(t, testlab.Cmd(program, "common").WithTimeout(programTimeout))
	for _, rules := range []string{"common", "manual"} {
		host.MustRun(t, lab.UnderRun(t, program, rules).WithTimeout(programTimeout))
	}
}

func TestRunReregistration(t *testing.T) { testRules(t, "rereg.c") }

func TestRunWindows(t *testing.T) { testRules(t, "windows.c") }

// rxe writes and reads through our window, and then invalidates it with a SEND of several packets.
func TestRunWindowAgainstRxe(t *testing.T) {
	r, v := newScripts(smallMemory)
	v.do("window")
	v.do("connect hello", "connected hello")
	v.do("recv 0+10000")
	v.do("bind -")
	v.do("send -")
	v.do("wait 3", "done", "done", "received 10000 invalidating our key")
	v.do("linger", "ended: EOF")
	r.do("recv -")
	r.do("connect hello", "connected hello")
	r.do("wait 1", "received 0")
	r.write(span(20000, 5000), 20000)
	r.read(span(12000, 5000), 12000)
	r.wait()
	r.post("send-inv", span(0, 10000), 0, 0, 0)
	copy(v.after, r.before[:10000])
	r.wait()
	r.denied("write", span(30000, 64), 30000)
	r.do("disconnect")
	rxe := rxePeer(t)
	converse(t, rxe, &peer{Machine: lab.Host(t), program: rxe.program, underRun: true}, r)
}

// There are more atomic writes than responder resources, and a read that must see them.
func TestRunAtomicWriteAgainstRxe(t *testing.T) {
	for _, direction := range []string{"to-rxe", "from-rxe"} {
		t.Run(direction, func(t *testing.T) {
			const count = 40
			d, l := newScripts(smallMemory)
			l.do("connect hello", "connected hello")
			l.do("linger", "ended: EOF")
			d.do("connect hello", "connected hello")
			for i := range count {
				d.post("atomic-write", span(1+8*i, 8), 4096+8*i, 0, 0)
			}
			copy(l.after[4096:], d.before[1:][:8*count])
			d.read(span(12000, 5000), 0)
			d.wait()
			d.do("atomic-write 0+8 4")
			d.do("wait 1", "failed: remote invalid request error")
			d.do("disconnect")

			dialer := rxePeer(t)
			dialer.flags = []string{"-extended"}
			listener := &peer{Machine: lab.Host(t), program: dialer.program, flags: dialer.flags, underRun: true}
			if direction == "to-rxe" {
				dialer, listener = listener, dialer
			}
			converse(t, dialer, listener, d)
		})
	}
}
