//go:build interop

package interop

import (
	"strings"
	"syscall"
	"testing"
)

func TestRunNamesWhatItLacksOnFailure(t *testing.T) {
	host, probe := lab.Host(t), lab.BuildC(t, "testdata/verbs/probe.c")
	for _, ending := range []string{"0", "child_fails"} {
		if got := host.Run(t, lab.UnderRun(t, probe, ending)); got.ExitCode != 0 || got.Stderr != "" {
			t.Errorf("%s: want success in silence, got %v", ending, got)
		}
	}
	for _, ending := range []string{"3", "_exit", "abort", "assert"} {
		got := host.Run(t, lab.UnderRun(t, "sh", "-c", `ulimit -c 0; exec "$0" "$1"`, probe, ending))
		if aborts := ending == "abort" || ending == "assert"; aborts && got.Signal != syscall.SIGABRT || !aborts && got.ExitCode != 3 {
			t.Errorf("%s: the program ended otherwise: %v", ending, got)
		}
		for _, verb := range []string{"verbena: ibv_reg_dmabuf_mr: not supported", "verbena: ibv_create_qp: queue pair type 8"} {
			if strings.Count(got.Stderr, verb) != 1 {
				t.Errorf("%s: want %q once, got %v", ending, verb, got)
			}
		}
	}

	// With -m mckey resolves the group's address first, and with -M it only joins.
	for flag, verb := range map[string]string{"-m": "rdma_join_multicast", "-M": "rdma_join_multicast_ex"} {
		got := host.Run(t, lab.UnderRun(t, "mckey", flag, "239.1.1.1", "-b", host.IPv4.String()).WithTimeout(programTimeout))
		if got.ExitCode == 0 || strings.Count(got.Stderr, verb+": not supported; that may be why the program failed") != 1 {
			t.Errorf("mckey %s: want a failure with its reason, got %v", flag, got)
		}
	}
	got := host.Run(t, lab.UnderRun(t, "udpong", "-s", "127.0.0.1").WithTimeout(programTimeout))
	wantText(t, got.Stderr, "verbena: rsocket with SOCK_DGRAM: not supported")
}
