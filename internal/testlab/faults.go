package testlab

import (
	"crypto/rand"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
)

// DropPercent loses that share of the machine's packets, at random, in each direction, until undo
// is called or the test ends. At 100 the machine falls silent.
func (m *Machine) DropPercent(t testing.TB, percent float64) (undo func()) {
	t.Helper()
	const scale = 1_000_000
	kept := scale - int(math.Round(percent*scale/100))
	if kept < 0 || kept >= scale {
		t.Fatalf("testlab: cannot drop %v%% of packets", percent)
	}
	drop := fmt.Sprintf("numgen random mod %d >= %d drop", scale, kept)
	return m.filter(t,
		// One lost address lookup would stall a test for a second.
		"ether type arp accept",
		"icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept",
		fmt.Sprintf("iifname %q %s", m.Name, drop),
		fmt.Sprintf("oifname %q %s", m.Name, drop),
	)
}

// BlockUDP silently drops what other machines send to a UDP port of this one, as a firewall would,
// until undo is called or the test ends.
func (m *Machine) BlockUDP(t testing.TB, port int) (undo func()) {
	t.Helper()
	return m.filter(t, fmt.Sprintf("oifname %q udp dport %d drop", m.Name, port))
}

// filter applies nftables rules on the switch. On the machine itself, a drop would not be silent:
// it fails the sender's system call.
func (m *Machine) filter(t testing.TB, rules ...string) (undo func()) {
	t.Helper()
	table := "table bridge fault_" + rand.Text()
	nft := func(script string) {
		_, err := m.network.mustRun(Cmd("nft", script))
		check(t, err)
	}
	nft(fmt.Sprintf("%s { chain forward { type filter hook forward priority 0; %s; }; }",
		table, strings.Join(rules, "; ")))
	var once sync.Once
	undo = func() { once.Do(func() { nft("delete " + table) }) }
	t.Cleanup(undo)
	return undo
}
