//go:build interop && interop_full

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// No NCCL runs without a GPU. In its place a script moves some packets, and prints what the check looks for.
func TestGPUCheckJudgesEachPart(t *testing.T) {
	const rank = `#!/bin/sh
case $1 in *tensors.py) test -f "$1" -a -z "$WARNING"; exit; esac
network=${NCCL_NET:-IB} log="host$2:1:1 [0] NCCL"
echo "$log INFO NCCL version 2.28.9+cuda13.0"
echo "$log INFO Using network $network"
echo "$log INFO comm 0x1 rank $2 nRanks 2 nNodes 2 localRanks 1 localRank 0 MNNVL 0"
echo "$log INFO Channel 00/0 : $2[0] -> $((1-$2))[0] [send] via NET/$network/0"
[ -z "$WARNING" ] || echo "$log WARN $WARNING"
case $network$2 in
IB0) ibv_rc_pingpong -g 1 -n 5 ;;
IB1) for try in $(seq 200); do ibv_rc_pingpong -g 1 -n 5 127.0.0.1 && break; sleep 0.1; done ;;
esac
echo "all-reduce of 1024 bytes"
`
	host, kit := lab.Host(t), lab.TempDir(t)
	expect.OK(t, os.CopyFS(kit, os.DirFS("../gpu/check")))
	expect.OK(t, os.WriteFile(filepath.Join(kit, "python3"), []byte(rank), 0o755))
	expect.OK(t, os.Symlink(lab.Installed(t), filepath.Join(kit, "verbena")))
	expect.OK(t, os.Symlink(lab.BuildTest(t, "./gpu"), filepath.Join(kit, "gpu.test")))
	check := testlab.Cmd(filepath.Join(kit, "run"), filepath.Join(kit, "logs")).WithEnv("PATH=" + kit + ":/usr/bin:/bin").WithTimeout(3 * time.Minute)

	if got := host.MustRun(t, withStandInGPU(t, check, "")); strings.Count(got, "ok    ") != 9 {
		t.Errorf("want nine checks to pass, got\n%s", got)
	}
	got := host.Run(t, withStandInGPU(t, check.WithEnv("WARNING=something new"), "none"))
	if wantText(t, got.Stdout, "FAIL  driver", "FAIL  verify", "FAIL  staging", "FAIL  registering", "FAIL  tensors", "FAIL  nccl-on-verbena", "ok    nccl-on-sockets"); got.ExitCode != 1 {
		t.Error(got)
	}
}
