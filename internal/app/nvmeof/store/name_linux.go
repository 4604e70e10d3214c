package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A name is an image's entry in its folder. An open file outlives its name, and
// would go on taking writes that nobody can read again.
type name struct {
	folder *os.File // which may itself be moved
	base   string
	opened unix.Statx_t
}

func (f *file) findName() error {
	path, err := filepath.EvalSymlinks(f.Name())
	if err != nil {
		return err
	}
	f.name.base = filepath.Base(path)
	if f.name.folder, err = os.OpenFile(filepath.Dir(path), unix.O_PATH, 0); err != nil {
		return err
	}
	return f.wrap("examine", unix.Statx(f.fd(), "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_SIZE, &f.name.opened))
}

// check runs for each write. So it does not ask a file server, and asks for no times:
// since Linux 6.13, looking at those makes the next write store a finer one.
func (f *file) check() error {
	if f.isDevice {
		return nil
	}
	var now unix.Statx_t
	was := &f.name.opened
	err := unix.Statx(int(f.name.folder.Fd()), f.name.base, unix.AT_STATX_DONT_SYNC, unix.STATX_INO|unix.STATX_NLINK|unix.STATX_SIZE, &now)
	switch {
	case err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESTALE):
		return nil // that says nothing about the file
	case err != nil, now.Ino != was.Ino, now.Dev_major != was.Dev_major, now.Dev_minor != was.Dev_minor,
		now.Nlink == 0: // a bind mount keeps the name of a deleted file
		return fmt.Errorf("%s has been deleted, moved or replaced", f.Name())
	case now.Size < was.Size:
		return fmt.Errorf("%s has been truncated", f.Name())
	}
	return nil
}
