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
		int main() { return verbena_close(0) != VERBENA_ERR_HANDLE; }`
	host.MustRun(t, testlab.Cmd(capiBuild(t, host, "g++ -std=c++11 -x c++ -", cpp)))
}

// The page's program runs. Its fragment for a GPU is only compiled.
func TestCAPIManual(t *testing.T) {
	host := lab.Host(t)
	whole, fragment := manualCode(t, "c.md", "c")
	program := capiBuild(t, host, "gcc -std=c99 -x c -", whole+`
		void on_gpu(verbena_ring_options options, verbena_ring_listener listener, verbena_ring node, verbena_frame frame,
			void *stream, void inspect(uint64_t, size_t, void *)) {`+fragment+"}")
	wantText(t, host.MustRun(t, testlab.Cmd(program).AsNobody()), "frame 0: hello")
}

// manualCode returns a page's two blocks of code in a language.
func manualCode(t *testing.T, page, language string) (program, fragment string) {
	t.Helper()
	text := expect.Value(os.ReadFile(filepath.Join("../docs", page)))(t)
	blocks := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1)
	if len(blocks) != 2 {
		t.Fatalf("%s has %d blocks of %s, and its test knows of 2", page, len(blocks), language)
	}
	return blocks[0][1], blocks[1][1]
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
		"gpu": {driver}, "no_gpu": {driver, "CUDA_STANDIN=none"},
	} {
		t.Run(check, func(t *testing.T) { host.MustRun(t, testlab.Cmd(checks, check).WithEnv(env...).AsNobody()) })
	}
}
