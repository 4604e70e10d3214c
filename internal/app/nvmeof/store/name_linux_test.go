package store

import (
	"errors"
	"os"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestAnImageThatIsGoneTakesNoWrites(t *testing.T) {
	block, first := make([]byte, 512), wire.Extent{Length: 512}
	for fault, cause := range map[string]func() error{
		"deleted":  func() error { return os.Remove("disk") },
		"unlinked": func() error { return errors.Join(os.Link("disk", "other"), os.Remove("disk")) },
		"replaced": func() error {
			return errors.Join(os.WriteFile("new", make([]byte, 4096), 0o600), os.Rename("new", "disk"))
		},
		"moved":     func() error { return os.Rename("disk", "old") },
		"truncated": func() error { return os.Truncate("disk", 512) },
	} {
		t.Run(fault, func(t *testing.T) {
			for name, succeeds := range map[string]func(*Disk) bool{
				"write":       func(d *Disk) bool { return d.Write(block, 3584) == nil },
				"quick write": func(d *Disk) bool { return d.TryWrite(block, 0) },
				"zero":        func(d *Disk) bool { return d.Zero(first, true) == nil },
				"discard":     func(d *Disk) bool { return d.Discard([]wire.Extent{first}) == nil },
				"sync":        func(d *Disk) bool { return d.Sync() == nil },
			} {
				t.Chdir(t.TempDir())
				d := mustOpen(t, "disk", Options{Size: 4096})
				if expect.OK(t, cause()); succeeds(d) {
					t.Errorf("a %s succeeded", name)
				}
				expect.OK(t, d.Read(block, 0))
				expect.ErrText(t, d.Close(), "disk has been")
			}
		})
	}
}

func TestAnImagesFolderAndLinksMayChange(t *testing.T) {
	t.Chdir(t.TempDir())
	expect.OK(t, errors.Join(os.Mkdir("a", 0o700), os.WriteFile("a/disk", make([]byte, 512), 0o600), os.Symlink("a/disk", "link")))
	d := mustOpen(t, "link", Options{})
	expect.OK(t, errors.Join(os.Remove("link"), os.Rename("a", "b"), os.Truncate("b/disk", 1024)))
	expect.OK(t, errors.Join(d.Write([]byte("x"), 0), d.Close()))
}
