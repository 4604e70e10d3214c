package tree

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A volume is a mounted file system.
type volume struct {
	device uint64
	// syncsWhole says that syncfs is as good there as an fsync of each file. On FUSE
	// and network file systems it need not reach the server.
	syncsWhole bool
}

func volumeOf(folder *os.File) volume {
	var system unix.Statfs_t
	var stat unix.Stat_t
	if fd := int(folder.Fd()); unix.Fstatfs(fd, &system) != nil || unix.Fstat(fd, &stat) != nil {
		return volume{}
	}
	switch uint32(system.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return volume{stat.Dev, true}
	}
	return volume{}
}

func syncVolume(f *os.File) error { return unix.Syncfs(int(f.Fd())) }

func startWriteBack(f *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE) // the sync reports errors
}

// sameChangeTime also finds a writer that puts the modification time back.
func sameChangeTime(a, b fs.FileInfo) bool { return statOf(a).Ctim == statOf(b).Ctim }

// exposeMappedWrites makes a write through a mapping move the file's times. It does so
// only when it dirties a clean page, so the pages are cleaned. That is not needed if
// nobody has the file open for writing, which a read lease proves (fcntl(2)).
func exposeMappedWrites(f *os.File) {
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	} else {
		_ = unix.Fdatasync(int(f.Fd()))
	}
}

// hasAttributes counts an ACL, but not the label that SELinux gives every file.
func hasAttributes(f *os.File) bool {
	const label = "security.selinux\x00"
	var names [len(label)]byte
	n, err := unix.Flistxattr(int(f.Fd()), names[:])
	return errors.Is(err, unix.ERANGE) || err == nil && n > 0 && string(names[:n]) != label
}
