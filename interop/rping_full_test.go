//go:build interop && interop_full

package interop

import (
	"slices"
	"testing"
)

func TestPingToRpingFull(t *testing.T)  { runRpingCases(t, remainingRpingCases(), pingToRping) }
func TestRpingToServeFull(t *testing.T) { runRpingCases(t, remainingRpingCases(), rpingToServe) }

// remainingRpingCases returns every combination that is not a covering case.
func remainingRpingCases() (cases []rpingCase) {
	for _, ip := range ipVersions {
		for _, mtu := range [][2]int{{1500, 1500}, {4200, 4200}, {1500, 4200}, {4200, 1500}} {
			for _, udp := range []string{"", "nogso"} {
				for _, size := range []int{64, 60000} {
					if c := (rpingCase{ip, mtu[0], mtu[1], udp, size}); !slices.Contains(coveringRpingCases, c) {
						cases = append(cases, c)
					}
				}
			}
		}
	}
	return cases
}
