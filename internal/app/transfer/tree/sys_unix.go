//go:build unix

package tree

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// noBlocking keeps a named pipe, put in a file's place, from hanging its open. It also
// saves package os four system calls for each file.
const noBlocking = unix.O_NONBLOCK

const systemRules rules = 0

var (
	user       = os.Geteuid()
	usersGroup = os.Getegid()
	diskFull   = []error{unix.ENOSPC, unix.EDQUOT}
)

func modeOf(info fs.FileInfo) fs.FileMode { return info.Mode() }
func mayBeAlias(string) bool              { return false }
func (*folder) checkAlias(string) error   { return nil }
func (p *partial) makePrivate() error     { return p.Chmod(0o600) }

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

func isUsers(info fs.FileInfo) bool       { return int(statOf(info).Uid) == user }
func hasOtherNames(info fs.FileInfo) bool { return statOf(info).Nlink > 1 }
func mayHaveHoles(info fs.FileInfo) bool  { return statOf(info).Blocks*512 < info.Size() }

func sameOwner(a, b fs.FileInfo) bool     { return statOf(a).Uid == statOf(b).Uid }
func hasOtherGroup(info fs.FileInfo) bool { return int(statOf(info).Gid) != usersGroup }
func mayChangeAnyFile() bool              { return user == 0 }

// copyOwner and copyGroup give f those of another file, if this user may.
func copyOwner(f *os.File, from fs.FileInfo) { _ = f.Chown(int(statOf(from).Uid), -1) }

func copyGroup(f *os.File, from fs.FileInfo) bool { return f.Chown(-1, int(statOf(from).Gid)) == nil }

// nextData returns where the first data from offset on lies, or else limit.
func nextData(f *os.File, offset, limit int64) int64 {
	found, err := f.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return limit
	} else if err != nil {
		return offset
	}
	return min(max(found, offset), limit)
}

// nextHole returns where the first hole after offset lies, or else limit.
func nextHole(f *os.File, offset, limit int64) int64 {
	found, err := f.Seek(offset, unix.SEEK_HOLE)
	if err != nil || found <= offset {
		return limit
	}
	return min(found, limit)
}

// tryLock fails only if another holds the lock, as some file systems have none.
func tryLock(f *os.File) bool {
	return !errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// lockOld looks for both kinds of lock, which ignore each other on Linux: QEMU takes
// the first, and flock(1) the second. A file that cannot be opened shows neither.
func (d *folder) lockOld(name string) (release func(), ok bool) {
	file, err := d.openToRead(name)
	if err != nil {
		return func() {}, true
	}
	held := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &held); err == nil && held.Type != unix.F_UNLCK || !tryLock(file) {
		file.Close()
		return nil, false
	}
	return func() { file.Close() }, true
}

// The calls below take single names and follow no link, so they stay in the folder as
// a Root's would. Those make further system calls, which tell on small files.

// openListing opens a folder such that reading it does not stat each entry.
func openListing(root *os.Root) (*os.File, error) {
	handle, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	fd, err := unix.FcntlInt(handle.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), root.Name()), nil
}

func (d *folder) fd() int { return int(d.handle.Fd()) }

func (d *folder) open(name string, flag int) (*os.File, error) {
	var fd int
	err := uninterrupted(func() (err error) {
		fd, err = unix.Openat(d.fd(), name, flag|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (d *folder) rename(from, to string) error {
	return uninterrupted(func() error { return unix.Renameat(d.fd(), from, d.fd(), to) })
}

// uninterrupted repeats a call that a signal cut short, as happens on FUSE and CIFS.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// setTime sets a link's own time, which a Root cannot.
func (d *folder) setTime(name string, modTime time.Time) error {
	modified, err := unix.TimeToTimespec(modTime)
	if err != nil {
		return err
	}
	times := []unix.Timespec{unix.NsecToTimespec(time.Now().UnixNano()), modified}
	return uninterrupted(func() error { return unix.UtimesNanoAt(d.fd(), name, times, unix.AT_SYMLINK_NOFOLLOW) })
}

func syncFolder(handle *os.File) error {
	if err := handle.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil // this file system cannot
}
