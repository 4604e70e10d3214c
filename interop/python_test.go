//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/promise"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// copyOfPython returns a copy of a folder, so that nothing runs in the checkout.
func copyOfPython(t *testing.T, folder string) string {
	t.Helper()
	dir := lab.TempDir(t)
	expect.OK(t, os.CopyFS(dir, os.DirFS(folder)))
	return dir
}

func TestPythonPackage(t *testing.T) {
	dir := copyOfPython(t, "../native/python")
	expect.OK(t, os.RemoveAll(filepath.Join(dir, "verbena"))) // the wheel has it
	pytest := testlab.Cmd(lab.Python(t), "-m", "pytest", "-q", "--tb=short", filepath.Join(dir, "tests"))
	t.Log(lab.Host(t).MustRun(t, pytest.WithEnv("LD_LIBRARY_PATH="+lab.StandInCUDA(t), "CUDA_STANDIN=mapped")))
}

func TestPythonPromise(t *testing.T) {
	program := expect.Value(os.ReadFile("../native/python/tests/print_api.py"))(t)
	text := lab.Host(t).MustRun(t, testlab.Cmd(lab.Python(t), "-").WithStdin(string(program)))
	promise.Keep(t, "../api/python.txt", strings.Split(strings.TrimSpace(text), "\n"))
}

func TestPythonManual(t *testing.T) {
	host, blocks := lab.Host(t), manualBlocks(t, "python.md", "python", 5)
	run := func(program string) testlab.Command {
		return testlab.Cmd(lab.Python(t), "-u", "-c", program).AsNobody()
	}
	receiver := host.Start(t, run(blocks[0]))
	receiver.WaitLine(t, "^listening")
	host.MustRun(t, run(blocks[1]))
	wantText(t, receiver.Wait(t).Stdout, "7 (1000, 1000)")
	wantText(t, host.MustRun(t, run(strings.Join(blocks[2:], "\n"))), "[1. 1. 1.]", "b'from a task'", "b'done' b'hello'")
}

// The evaluator must compute the losses that the trainer did.
func TestPythonSendsACheckpoint(t *testing.T) {
	first, second := lab.Host(t), lab.Host(t)
	example := filepath.Join(copyOfPython(t, "../examples/checkpoint"), "checkpoint.py")
	run := func(args ...string) testlab.Command {
		return testlab.Cmd(lab.Python(t), append([]string{example}, args...)...).WithEnv("OMP_NUM_THREADS=1", "USER=nobody").AsNobody()
	}
	evaluator := second.Start(t, run("--listen", ":7174"))
	evaluator.WaitLine(t, "^listening")
	sent := first.MustRun(t, run(second.IPv4.String()))
	got := evaluator.Wait(t)
	if wantText(t, got.Stdout, "epoch 3", strings.ReplaceAll(sent, "sent", "received")); got.ExitCode != 0 {
		t.Error(got)
	}
}

// Debian's Python is the oldest that the wheel is for. This one has no NumPy, no PyTorch and no compiler on its PATH.
func TestPythonWheelNeedsNothingElse(t *testing.T) {
	const program = `
import asyncio, verbena
listener = verbena.listen("127.0.0.1:0")
first, second = verbena.connect(listener.address), listener.accept()
async def main():
    return await asyncio.gather(first.start_send({"a": b"x" * 1000000}), second.start_recv())
print(asyncio.run(main())[1]["a"].count(b"x"))
`
	host, venv := lab.Host(t), filepath.Join(lab.TempDir(t), "venv")
	run := func(program string, args ...string) testlab.Command {
		return testlab.Cmd(program, args...).WithEnv("PATH=" + venv + "/bin").AsNobody()
	}
	host.MustRun(t, run("/usr/bin/python3", "-m", "venv", venv))
	host.MustRun(t, run(venv+"/bin/pip", "install", "--no-index", lab.Wheel(t)))
	wantText(t, host.MustRun(t, run(venv+"/bin/python3", "-").WithStdin(program)), "1000000")
	if typed := expect.Value(filepath.Glob(venv + "/lib/*/site-packages/verbena/py.typed"))(t); len(typed) != 1 {
		t.Error("the wheel has no py.typed")
	}
}
