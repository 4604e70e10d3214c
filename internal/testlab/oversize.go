package testlab

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"testing"
)

// DropLongerThan silently loses the machine's IP packets of more than size bytes, in each
// direction, until the test ends. Unlike with [Machine.SetMTU], neither end can know. The function
// returned counts the losses so far.
//
// After [Machine.SetOffload] a train counts as one packet, so [DefaultMTU] drops only trains.
func (m *Machine) DropLongerThan(t testing.TB, size int) (dropped func() int) {
	t.Helper()
	label := rand.Text()
	drop := fmt.Sprintf("meta length > %d counter drop comment %q", size, label)
	m.filter(t, fmt.Sprintf("iifname %q %s", m.Name, drop), fmt.Sprintf("oifname %q %s", m.Name, drop))
	counters := regexp.MustCompile(`packets (\d+) .*` + label)
	return func() (sum int) {
		t.Helper()
		rules, err := m.network.mustRun(Cmd("nft", "list", "ruleset"))
		check(t, err)
		for _, match := range counters.FindAllStringSubmatch(rules, -1) {
			n, err := strconv.Atoi(match[1])
			check(t, err)
			sum += n
		}
		return sum
	}
}
