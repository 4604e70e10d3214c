package tree

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestALockedFileIsNotReplaced(t *testing.T) {
	for name, lock := range map[string]func(fd uintptr) error{
		"flock": func(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_SH) },
		"QEMU": func(fd uintptr) error {
			return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: 100, Len: 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			src, dst, old := oldAndNew(t, 8<<20)
			image, err := os.Open(dst + "/f")
			expect.OK(t, err)
			defer image.Close()
			late := run{from: src + "/f", to: dst, after: 6 << 20, midway: func(*channel.Channel) { err = lock(image.Fd()) }}
			expect.ErrText(t, late.copy(t), "f: is locked by another program")
			expect.OK(t, err)

			early := run{from: src + "/f", to: dst}
			expect.ErrText(t, early.copy(t), "f: is locked by another program")
			links := t.TempDir()
			expect.OK(t, os.Symlink("elsewhere", links+"/f"))
			expect.ErrText(t, (&run{from: links + "/.", to: dst}).copy(t), "f: is locked by another program")
			if got := describe(t, dst)["f"]; got != old["f"] || early.receiver.Reused != 0 {
				t.Errorf("the file is now %s, and %d bytes were compared in vain", got, early.receiver.Reused)
			}

			image.Close()
			if moved := mustCopy(t, src+"/f", dst).Moved; moved != 0 {
				t.Errorf("%d bytes were sent again", moved)
			}
			wantSame(t, describe(t, dst), describe(t, src))
		})
	}
}

func TestAWriteThroughAMappingIsAChange(t *testing.T) {
	const size = 8 << 20
	src, dst, _ := oldAndNew(t, size)
	var system unix.Statfs_t
	if expect.OK(t, unix.Statfs(src, &system)); system.Type == unix.TMPFS_MAGIC {
		t.Skip("tmpfs never writes pages back")
	}
	file, err := os.OpenFile(src+"/f", os.O_RDWR, 0)
	expect.OK(t, err)
	mapped, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	expect.OK(t, errors.Join(err, file.Close()))
	defer func() { expect.OK(t, unix.Munmap(mapped)) }()
	mapped[0]++
	expect.OK(t, os.Chtimes(src+"/f", time.Time{}, time.Unix(1e9, 0)))
	r := run{from: src + "/f", to: dst, after: 6 << 20, midway: func(*channel.Channel) { mapped[0]++ }}
	expect.ErrText(t, r.copy(t), "changed while")
}
