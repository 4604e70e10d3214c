package store

import (
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
)

// A file is a medium. Package os repeats a short read or write until it is whole or fails.
type file struct {
	*os.File
	isDevice bool
	name     name // of a file
	created  bool
	wasEmpty bool
	inMemory bool // on tmpfs, which is all cache and yet refuses RWF_NOWAIT

	readsAlwaysWait, writesAlwaysWait atomic.Bool // the file system has refused that flag
}

func (f *file) fd() int { return int(f.Fd()) }

func (f *file) Close() error {
	_ = f.name.folder.Close() // a device has none
	return f.File.Close()
}

func (f *file) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
}

// call repeats a system call that a signal interrupts, as the runtime's own do on FUSE and NFS.
func (f *file) call(op string, do func() error) error {
	for {
		if err := do(); !errors.Is(err, unix.EINTR) {
			return f.wrap(op, err)
		}
	}
}

func (f *file) tryCache(data []byte, offset int64, write bool) bool {
	move, futile, flags := unix.Preadv2, &f.readsAlwaysWait, unix.RWF_NOWAIT
	if write {
		move, futile = unix.Pwritev2, &f.writesAlwaysWait
	}
	if f.inMemory {
		flags = 0
	}
	if futile.Load() {
		return false
	}
	n, err := move(f.fd(), [][]byte{data}, offset, flags)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL) {
		futile.Store(true)
	}
	return err == nil && n == len(data)
}

func (f *file) sync() error { return f.call("sync", func() error { return unix.Fdatasync(f.fd()) }) }

func (f *file) fallocate(op string, mode uint32, at wire.Extent) error {
	return f.call(op, func() error { return unix.Fallocate(f.fd(), mode|unix.FALLOC_FL_KEEP_SIZE, at.Offset, at.Length) })
}

func (f *file) zero(at wire.Extent, mayDeallocate bool) error {
	if mayDeallocate {
		if err := f.fallocate("zero", unix.FALLOC_FL_PUNCH_HOLE, at); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	return f.fallocate("zero", unix.FALLOC_FL_ZERO_RANGE, at)
}

func (f *file) discard(at wire.Extent) error {
	if !f.isDevice {
		return f.fallocate("discard", unix.FALLOC_FL_PUNCH_HOLE, at)
	}
	span := [2]uint64{uint64(at.Offset), uint64(at.Length)}
	return f.call("discard", func() error {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), unix.BLKDISCARD, uintptr(unsafe.Pointer(&span))); errno != 0 {
			return errno
		}
		return nil
	})
}
