//go:build interop && interop_full && unix

package interop

import "testing"

func TestTwoSIWRails(t *testing.T) {
	client, server := lab.SIWGuests(t)
	first, second, startBench := guestRails(t, client, server, "siw")
	for _, cut := range railCuts {
		bench := startBench()
		cutAndHeal(t, bench, cut, first, second)
		wantRails(t, interrupt(t, bench), first, second)
	}
}
