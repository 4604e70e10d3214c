//go:build interop

package interop

import "testing"

// converseWithInvalidator runs s on rxe. Its other half only says what must come
// of the invalidator's fixed steps.
func converseWithInvalidator(t *testing.T, mode string, s *script) {
	t.Helper()
	verbena, rxe := &peer{Machine: lab.Host(t), program: lab.Build(t, "./interop/testdata/invalidator")}, rxePeer(t)
	rxe.listen(t, s)
	verbena.start(t, s.other, mode, rxe.IPv4.String())
	verbena.finish(t)
	rxe.finish(t)
}

func TestInvalidateWindowOfRxe(t *testing.T) {
	r, v := newScripts(smallMemory)
	r.do("window")
	r.do("connect hello", "connected hello")
	r.do("bind -")
	r.do("send -")
	r.do("wait 2", "done", "done")
	r.do("recv -") // only now, or its completion could overtake those
	r.do("wait 1", "received 0 invalidating our key")
	r.do("linger", "ended: EOF")
	v.output = []string{"received 0", "done", "done", "failed: remote access error"}
	copy(r.after, v.before[:64]) // of the two WRITEs, the one before the invalidation
	converseWithInvalidator(t, "send", r)
}

func TestInvalidateKeyOfVerbena(t *testing.T) {
	r, v := newScripts(smallMemory)
	r.do("connect hello", "connected hello")
	r.write(span(20000, 64), 20000)
	r.post("send-inv", span(0, 10000), 0, 0, 0)
	copy(v.after, r.before[:10000])
	r.wait()
	r.denied("write", span(30000, 64), 30000)
	v.output = []string{"received 10000 invalidating our key", "ended: remote access error"}
	converseWithInvalidator(t, "receive", r)
}
