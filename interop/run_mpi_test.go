//go:build interop

package interop

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// wantAllReduce runs two ranks. Debian's Open MPI reaches RoCE only through UCX, which it switches off.
func wantAllReduce(t *testing.T, host *testlab.Machine, placement string, env ...string) {
	t.Helper()
	flags, err := exec.Command("mpicc", "--showme").Output()
	if err != nil {
		t.Fatalf("%v: run apt-get install openmpi-bin libopenmpi-dev", err)
	}
	program := lab.BuildC(t, "testdata/allreduce.c", strings.Fields(string(flags))[1:]...)
	result := host.Run(t, runWith(t, "mpirun -np 2 -x VERBENA_DEBUG=1 "+placement+
		" --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self "+lab.Installed(t)+" run -- "+program).WithEnv(env...))
	if strings.Count(result.Stdout, "has the right sums of up to 4194304 bytes") != 2 {
		t.Fatal(result)
	}
	// Each rank must learn at least half of the other's vector, and the sums of the rest.
	wantCarried(t, result, 2, 4<<20)
}

// Both ranks share one address, so this also covers slots, and UD and SRQs as UCX uses them.
func TestRunMPIAllReduce(t *testing.T) {
	wantAllReduce(t, lab.Host(t), "--oversubscribe", "UCX_TLS=rc_verbs,ud_verbs,self")
}

func TestRunMPIBetweenHosts(t *testing.T) {
	near, far := hostsForUCX(t)
	// In place of ssh, a script passes mpirun's command to a shell on the far host.
	pipe, agent := filepath.Join(lab.TempDir(t), "pipe"), filepath.Join(lab.TempDir(t), "agent")
	near.MustRun(t, testlab.Shell(fmt.Sprintf("mkfifo -m 666 %s; cat >%s; chmod 755 %[2]s", pipe, agent)).
		WithStdin("#!/bin/sh\nshift\necho \"$*\" >"+pipe+"\n"))
	far.Start(t, testlab.Cmd("sh", pipe).AsNobody().WithTimeout(programTimeout))
	wantAllReduce(t, near, fmt.Sprintf("--host %v,%v --bind-to none --leave-session-attached --mca plm_rsh_agent %s", near.IPv4, far.IPv4, agent))
}
