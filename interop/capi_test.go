//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestCAPIInstalls(t *testing.T) {
	host, prefix := lab.Host(t), lab.Prefix(t)
	library := filepath.Join(prefix, "lib/libverbena.so")
	wantText(t, host.MustRun(t, testlab.Cmd("readelf", "-d", library)), "soname: [libverbena.so.1]")

	var want []string
	record := expect.Value(os.ReadFile("../api/c.txt"))(t)
	for _, symbol := range regexp.MustCompile(`(?m)^\w+@@(\S+)`).FindAllStringSubmatch(string(record), -1) {
		want = append(want, symbol...) // a version is a symbol too
	}
	got := strings.Fields(host.MustRun(t, testlab.Cmd("nm", "-D", "--defined-only", "--just-symbols", library)))
	want = slices.Compact(slices.Sorted(slices.Values(want)))
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the library exports %v\nand api/c.txt promises %v", got, want)
	}

	const cpp = `#include <verbena.h>
		verbena_options a = VERBENA_OPTIONS_INIT; verbena_ring_options b = VERBENA_RING_OPTIONS_INIT;
		verbena_info c = VERBENA_INFO_INIT; verbena_gpu_info d = VERBENA_GPU_INFO_INIT;
		verbena_bulk_options e = VERBENA_BULK_OPTIONS_INIT;
		int main() { return verbena_close(0) != VERBENA_ERR_HANDLE; }`
	host.MustRun(t, testlab.Cmd(capiBuild(t, host, "g++ -std=c++11 -x c++ -", cpp)))
}

// The page's program runs, and then its fragment for bulk. That for a GPU is only compiled.
func TestCAPIManual(t *testing.T) {
	host := lab.Host(t)
	blocks := manualBlocks(t, "c.md", "c", 3)
	whole, fragment := blocks[0], blocks[1]
	program := capiBuild(t, host, "gcc -std=c99 -x c -", strings.TrimSuffix(whole, "}\n")+blocks[2]+`}
		void on_gpu(verbena_ring_options options, verbena_ring_listener listener, verbena_ring node, verbena_frame frame,
			void *stream, void inspect(uint64_t, size_t, void *)) {`+fragment+"}")
	wantText(t, host.MustRun(t, testlab.Cmd(program).AsNobody()), "frame 0: hello", "done: weights")
}

// manualCode returns a page's two blocks of code in a language.
func manualCode(t *testing.T, page, language string) (program, fragment string) {
	t.Helper()
	blocks := manualBlocks(t, page, language, 2)
	return blocks[0], blocks[1]
}

// manualBlocks returns all of a page's code in a language, which must be count blocks.
func manualBlocks(t *testing.T, page, language string, count int) (blocks []string) {
	t.Helper()
	text := expect.Value(os.ReadFile(filepath.Join("../docs", page)))(t)
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, block[1])
	}
	if len(blocks) != count {
		t.Fatalf("%s has %d blocks of %s, and its test knows of %d", page, len(blocks), language, count)
	}
	return blocks
}

// capiBuild compiles a program as a user would, against the installed library.
func capiBuild(t *testing.T, host *testlab.Machine, compile, stdin string) string {
	t.Helper()
	program := filepath.Join(lab.TempDir(t), "program")
	script := compile + " -pedantic -Wall -Wextra -Werror -pthread -o " + program +
		" $(pkg-config --cflags --libs verbena) -Wl,-rpath,$(pkg-config --variable libdir verbena)"
	host.MustRun(t, testlab.Shell(script).WithStdin(stdin).WithEnv("PKG_CONFIG_PATH="+lab.Prefix(t)+"/lib/pkgconfig"))
	return program
}

func TestCAPI(t *testing.T) {
	host, sources := lab.Host(t), expect.Value(filepath.Abs("testdata/capi"))(t)
	checks := capiBuild(t, host, "gcc -std=c99 '"+sources+"'/*.c", "")
	driver := "LD_LIBRARY_PATH=" + lab.StandInCUDA(t)
	for check, env := range map[string][]string{
		"handles": nil, "pointers": nil, "frames": nil, "options": nil, "regions": nil, "waits": nil, "memory": nil, "fork": nil,
		"races": {"GOGC=1"}, "signals": {"GOGC=1"}, "allocations": {"GOGC=off"},
		"faults": nil, "faults_with_handlers": nil,
		"bulk": nil, "bulk_misuse": nil, "bulk_waits": {"GOGC=1"}, "bulk_gpu": {driver},
		"gpu": {driver}, "no_gpu": {driver, "CUDA_STANDIN=none"},
	} {
		t.Run(check, func(t *testing.T) { host.MustRun(t, testlab.Cmd(checks, check).WithEnv(env...).AsNobody()) })
	}
}
