package store

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func mustOpen(t *testing.T, path string, opts Options) *Disk {
	t.Helper()
	disks, err := Open([]string{path}, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = disks.Close() })
	return disks[0]
}

func wantRefusal(t *testing.T, words string, opts Options, paths ...string) {
	t.Helper()
	if disks, err := Open(paths, opts); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%v with %+v: %v, want %q", paths, opts, err, words)
		expect.OK(t, disks.Close())
	}
}

func wantContent(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); !bytes.Equal(got, want) {
		t.Errorf("%s holds the wrong %d bytes (%v)", path, len(got), err)
	}
}

func TestSizeOnlyCreates(t *testing.T) {
	t.Chdir(t.TempDir())
	wantRefusal(t, "--size", Options{}, "new")
	d := mustOpen(t, "new", Options{Size: 4096})
	expect.OK(t, d.Write([]byte("kept"), 512))
	expect.OK(t, d.Close())
	if stat, _ := os.Stat("new"); stat.Mode() != 0o600 {
		t.Errorf("the mode is %v", stat.Mode())
	}
	wantRefusal(t, "holds 4 KiB, not 2 KiB", Options{Size: 2048}, "new")
	wantRefusal(t, "holds 4 KiB, not 8 KiB", Options{Size: 8192}, "new")
	mustOpen(t, "new", Options{Size: 4096})
	wantContent(t, "new", slices.Concat(make([]byte, 512), []byte("kept"), make([]byte, 3580)))

	expect.OK(t, os.WriteFile("empty", nil, 0o600))
	wantRefusal(t, "less than one block", Options{}, "empty")
	mustOpen(t, "empty", Options{Size: 512})
}

func TestOneWriterOrManyReaders(t *testing.T) {
	t.Chdir(t.TempDir())
	reading := Options{ReadOnly: true}
	writer := mustOpen(t, "disk", Options{Size: 512})
	expect.OK(t, os.Link("disk", "hard"))
	expect.OK(t, os.Symlink("disk", "soft"))
	wantRefusal(t, "locked", Options{}, "hard")
	wantRefusal(t, "locked", reading, "soft")
	expect.OK(t, writer.Close())

	wantRefusal(t, "same file", Options{}, "disk", "hard")
	wantRefusal(t, "same file", reading, "disk", "soft")
	wantRefusal(t, "does not exist", Options{}, "disk", "none") // and it unlocks the first
	mustOpen(t, "disk", reading)
	if err := mustOpen(t, "hard", reading).Write([]byte("x"), 0); err == nil {
		t.Error("a read-only disk took a write")
	}
	wantRefusal(t, "locked", Options{}, "disk")
}

func TestOnlyFilesAndBlockDevices(t *testing.T) {
	t.Chdir(t.TempDir())
	expect.OK(t, unix.Mkfifo("pipe", 0o600))
	for _, path := range []string{".", "pipe", os.DevNull} {
		wantRefusal(t, "neither", Options{ReadOnly: true}, path)
	}
}

func TestAPartialBlockIsLeftAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	content := bytes.Repeat([]byte{1}, 3*512+100)
	expect.OK(t, os.WriteFile("odd", content, 0o600))
	var warning string
	d := mustOpen(t, "odd", Options{Warn: func(message string) { warning = message }})
	if d.Info().Blocks != 3 || !strings.Contains(warning, "last 100 B") {
		t.Errorf("%d blocks, and the warning %q", d.Info().Blocks, warning)
	}
	expect.OK(t, d.Zero(wire.Extent{Length: 512}, false))
	expect.OK(t, d.Zero(wire.Extent{Offset: 1024, Length: 512}, true))
	clear(content[:512])
	clear(content[1024:1536])
	wantContent(t, "odd", content)

	expect.OK(t, os.Truncate("odd", 1500))
	if d.TryRead(make([]byte, 512), 1024) {
		t.Error("part of a block passed for all of it")
	}
	if err := d.Read(make([]byte, 512), 1024); err == nil || !strings.Contains(err.Error(), "shorter") {
		t.Errorf("a read of a block that is cut off: %v", err)
	}
}

func TestIdentity(t *testing.T) {
	t.Chdir(t.TempDir())
	identify := func(path string) [16]byte {
		d := mustOpen(t, path, Options{Size: 512})
		expect.OK(t, d.Write([]byte("change"), 0))
		expect.OK(t, d.Close())
		return d.Info().UUID
	}
	first := identify("disk")
	expect.OK(t, os.Symlink("disk", "link"))
	if identify("./disk") != first || identify("link") != first || identify("other") == first {
		t.Error("the identity does not follow the file")
	}
	expect.OK(t, os.Rename("disk", "old")) // which keeps its inode in use
	time.Sleep(20 * time.Millisecond)      // a tick of the clock for files
	if identify("disk") == first {
		t.Error("a new file has the identity of the one that it replaced")
	}
}

func TestAFailureToOpenLeavesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	expect.OK(t, os.WriteFile("empty", nil, 0o600))
	expect.OK(t, os.WriteFile("full", bytes.Repeat([]byte{1}, 512), 0o600))
	wantRefusal(t, "neither", Options{Size: 512}, "new", "empty", "full", ".")
	if _, err := os.Stat("new"); err == nil {
		t.Error("the new file is still there")
	}
	wantContent(t, "empty", nil)
	wantContent(t, "full", bytes.Repeat([]byte{1}, 512))
}
