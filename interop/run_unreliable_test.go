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
}
