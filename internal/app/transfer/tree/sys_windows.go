package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/windows"
)

const (
	noBlocking = 0
	// A link takes a privilege, and must say beforehand whether it leads to a folder.
	systemRules = windowsNames | noLinks
)

var diskFull = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}

func isUsers(fs.FileInfo) bool                   { return true }
func sameOwner(_, _ fs.FileInfo) bool            { return true }
func hasOtherGroup(fs.FileInfo) bool             { return false }
func mayChangeAnyFile() bool                     { return false }
func copyOwner(*os.File, fs.FileInfo)            {}
func copyGroup(*os.File, fs.FileInfo) bool       { return true }
func hasOtherNames(fs.FileInfo) bool             { return false }
func mayHaveHoles(fs.FileInfo) bool              { return false }
func nextData(_ *os.File, offset, _ int64) int64 { return offset }
func nextHole(_ *os.File, _, limit int64) int64  { return limit }

// modeOf keeps a copy on Unix from being writable by all, which is what package os
// reports. On a folder, the read-only attribute only marks one that Explorer customises.
func modeOf(info fs.FileInfo) fs.FileMode {
	if info.IsDir() {
		return 0o755
	}
	return info.Mode() &^ 0o022
}

func openListing(root *os.Root) (*os.File, error) { return root.Open(".") }

func (d *folder) open(name string, flag int) (*os.File, error) { return d.OpenFile(name, flag, 0o600) }

func (d *folder) setTime(name string, modTime time.Time) error {
	return d.Chtimes(name, time.Time{}, modTime)
}

// rename also replaces a read-only file, as Unix does.
func (d *folder) rename(from, to string) error {
	err := d.Rename(from, to)
	if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return err
	}
	if old, _ := d.Lstat(to); old != nil && old.Mode()&0o200 == 0 && d.Chmod(to, 0o600) == nil {
		if d.Rename(from, to) == nil {
			return nil
		}
		_ = d.Chmod(to, old.Mode())
	}
	return fmt.Errorf("cannot be replaced; close any program that has it open, and run the command again (%w)", cause(err))
}

// setOwnTime uses the handle that wrote. Closing that would undo a time set through another.
func (p *partial) setOwnTime() error {
	modified := windows.NsecToFiletime(p.modTime.UnixNano())
	return windows.SetFileTime(windows.Handle(p.Fd()), nil, nil, &modified)
}

// makePrivate goes by name, as a handle for reading cannot change attributes.
func (p *partial) makePrivate() error { return p.in.Chmod(p.temporary, 0o600) }

// tryLock locks a byte far past the end, as Windows keeps readers out of what is locked.
func tryLock(f *os.File) bool {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, &windows.Overlapped{OffsetHigh: math.MaxInt32})
	return !errors.Is(err, windows.ERROR_LOCK_VIOLATION)
}

// lockOld has nothing to do, as renaming fails while a program has the old file open.
func (*folder) lockOld(string) (release func(), ok bool) { return func() {}, true }

// syncFolder is a best effort: it takes a handle for writing, and Microsoft does not
// say which file systems do it.
func syncFolder(handle *os.File) error {
	if f, err := os.OpenFile(handle.Name(), os.O_WRONLY|windows.O_FILE_FLAG_BACKUP_SEMANTICS, 0); err == nil {
		_ = f.Sync()
		f.Close()
	}
	return nil
}

// mayBeAlias reports whether name has the form of those, such as PROGRA~1, that
// Windows gives to files with long names.
func mayBeAlias(name string) bool {
	return strings.Contains(name, "~") && len([]rune(name)) <= len("12345678.123")
}

// checkAlias refuses a name that leads to a file with another.
func (d *folder) checkAlias(name string) error {
	path, err := windows.UTF16PtrFromString(filepath.Join(d.Name(), name))
	if err != nil {
		return err
	}
	var found windows.Win32finddata
	search, err := windows.FindFirstFile(path, &found)
	if err != nil {
		return nil // it is free, or else opening it will say why not
	}
	_ = windows.FindClose(search)
	if long := windows.UTF16ToString(found.FileName[:]); !strings.EqualFold(long, name) {
		return fmt.Errorf("is Windows' short name for %q, which it would replace; rename it at the source", long)
	}
	return nil
}
