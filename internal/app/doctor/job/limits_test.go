package job

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Each script is small, and stands for far more work than its size.
func TestScriptsThatExpandAreRefusedCheaply(t *testing.T) {
	times := strings.Repeat
	start := "#SBATCH -N2\nE=\nA='a;a;a;a;a;a;a;a;'\n" + times("A=$A$A\n", 10) // 16 KiB
	calls := func(n int, body string) string { return "f() {\n" + body + "\n}\n" + times("f\n", n) }
	for name, script := range map[string]string{
		"values too long to keep": calls(900, "echo "+times("$A$A ", 50)),
		"an array":                "B=(" + times("$A ", 20_000) + ")\n",
		"exports":                 "export " + times("B=$A ", 20_000) + "\n",
		"empty values":            calls(900, "echo "+times("$E", 10_000)),
		"empty cases":             calls(900, "case x in "+times("a);; ", 10_000)+"esac"),
		"redirections":            calls(900, "echo "+times(">a ", 10_000)),
		"a long name":             calls(900, times("N", 100_000)+"=1"),
		"a long word":             calls(900, "echo "+times("w", 100_000)),
		"eval":                    "eval " + times(`"$A" `, 200) + "\n",
		"long settings":           "export NCCL_IB_HCA=$A\n" + times("srun x\n", 900),
		"a last line with no end": times("a;", 60_000),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := examineText(t, start+script)
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), "too many commands") || taken > 256<<20 {
			t.Errorf("%s: got %v, and %d MiB were allocated", name, err, taken>>20)
		}
	}
}

func TestAManifestsScriptsShareALimit(t *testing.T) {
	costly := "A=xxxxxxxxxxxxxxxx;" + strings.Repeat("A=$A$A;", 10) + "f() { echo" + strings.Repeat(" $A", 50) + "; };" + strings.Repeat("f;", 40)
	container := "  - {name: %s, command: [sh, -c, '%s torchrun --nnodes 2']}\n"
	found, err := examineText(t, "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n"+
		strings.Repeat(fmt.Sprintf(container, "costly", costly), 8)+fmt.Sprintf(container, "plain", "NCCL_IB_DISABLE=1"))
	got := strings.Join(headlines(found), "\n")
	// The first ones are followed, and a usual script always is.
	if err != nil || strings.Contains(got, "not-checked stdin:5") || !strings.Contains(got, "not-checked stdin:12") || !strings.Contains(got, "ib-disabled stdin:13") {
		t.Errorf("got error %v and\n%s", err, got)
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for _, source := range []io.Reader{zeros{}, strings.NewReader(strings.Repeat("\n.", 3_000_000))} {
		input := &io.LimitedReader{R: source, N: 128 << 20}
		if _, err := Examine(t.Context(), []string{Stdin}, input); err == nil || !strings.Contains(err.Error(), "in its first 64 MiB") || input.N == 0 {
			t.Errorf("got %v, with %d bytes unread", err, input.N)
		}
	}
}

func TestOnlyAStreamsPreambleIsLimited(t *testing.T) {
	const long = 66 << 20
	record := longHeads("\nb! Cuda failure 'x'\n")
	// A log that was truncated while its job wrote to it starts with a hole.
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = file.WriteAt([]byte(record), long)
	if err = errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{file.Name(), Stdin} {
		found, err := Examine(t.Context(), []string{name}, io.MultiReader(strings.NewReader(record), io.LimitReader(zeros{}, long)))
		if err != nil || !strings.HasPrefix(strings.Join(headlines(found), ""), "fail nccl-error") {
			t.Errorf("%s: got error %v and %+v", name, err, found)
		}
	}
}
