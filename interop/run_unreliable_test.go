//go:build interop

package interop

import "testing"

func TestRunUnreliableConnections(t *testing.T) {
	testRules(t, "unreliable.c")
	all := allVerbsEnds(t)
	for _, ends := range all {
		pingpongProgram("uc", "").test(t, ends)
	}
	// Each end waits to see the other's WRITE in its memory.
	perftestProgram("write_lat -c UC -s 3000").test(t, all[2])
	// The server waits for every message of a burst that is many times its socket's buffer.
	perftestProgram("send_bw -c UC").test(t, all[0])
}
