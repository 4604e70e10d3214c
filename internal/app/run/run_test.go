//go:build unix

package run

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

func install(t *testing.T, folder string, files ...string) string {
	t.Helper()
	expect.OK(t, os.MkdirAll(folder, 0o755))
	for _, file := range files {
		expect.OK(t, os.WriteFile(filepath.Join(folder, file), nil, 0o644))
	}
	return folder
}

func TestEnviron(t *testing.T) {
	prefix := t.TempDir()
	install(t, prefix+"/bin/lib/verbena", engine) // a build that stopped half-way
	lib := install(t, prefix+"/lib/verbena", engine, "libibverbs.so", "libibverbs.so.1", "librdmacm.so.1")
	libraries := expect.Value(Find(Folders(prefix + "/bin/verbena")))(t)
	ours := lib + "/libibverbs.so.1:" + lib + "/librdmacm.so.1"
	for _, c := range []struct{ given, want []string }{
		{[]string{"A=1", "LD_LIBRARY_PATH="}, []string{"A=1", "LD_LIBRARY_PATH=" + lib, "LD_PRELOAD=" + ours}},
		{
			[]string{"LD_PRELOAD=libasan.so", "LD_LIBRARY_PATH=/opt"},
			[]string{"LD_LIBRARY_PATH=" + lib + ":/opt", "LD_PRELOAD=libasan.so:" + ours},
		},
	} {
		if got := libraries.Environ(c.given); !slices.Equal(got, c.want) {
			t.Errorf("Environ(%q) = %q, want %q", c.given, got, c.want)
		}
	}
}

func TestFindSaysWhatToDo(t *testing.T) {
	spaced := install(t, t.TempDir()+"/my programs", engine, "libibverbs.so.1")
	for folder, cause := range map[string]string{t.TempDir(): "cannot find", spaced: "has a space"} {
		expect.ErrText(t, expect.ErrOf(Find([]string{folder})), cause, "make install")
	}
}
