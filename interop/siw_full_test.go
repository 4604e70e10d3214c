//go:build interop && interop_full

package interop

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestPingToRpingOnSIWFull(t *testing.T) { runSIWCases(t, remainingSIWCases(), pingToRpingOnSIW) }

func TestRpingOnSIWToServeFull(t *testing.T) { runSIWCases(t, remainingSIWCases(), rpingOnSIWToServe) }

// remainingSIWCases returns every combination that is not a covering case.
func remainingSIWCases() (cases []siwCase) {
	for _, ip := range ipVersions {
		for _, wire := range []string{"iwarp", "auto"} {
			for _, size := range []int{64, 60000} {
				if c := (siwCase{ip, wire, size}); !slices.Contains(coveringSIWCases, c) {
					cases = append(cases, c)
				}
			}
		}
	}
	return cases
}

func TestSoftConformanceWithSIWFull(t *testing.T) { runSuiteWithSIW(t, "") }

func TestDiskUnderFioOnSIW(t *testing.T) {
	host, guest := hostAndSIWGuest(t)
	linux, image := newNVMeInitiator(t, guest), filepath.Join(lab.TempDir(t), "scratch.img")
	target := startDisk(t, host, soft(t, "disk", image, "--size", "32M", "--allow", "192.0.2.0/24", "--wire", "iwarp"))
	linux.sh("%s", verifyingFio(linux.attach(target, ""), "--bsrange 512-256k --size 32M"))
	linux.wantQuietKernel()
}
