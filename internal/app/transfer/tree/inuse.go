package tree

import (
	"errors"
	"io/fs"
	"time"
)

var errLocked = errors.New("is locked by another program, such as verbena disk or QEMU; stop that, and run the command again")

// lockMoment outlasts the lock of another copy that has just given this file its name.
const lockMoment = 100 * time.Millisecond

// unlessLocked calls replace while it holds the lock on old, which is nil or has that
// name. A program that has the old file locked would go on writing where nobody can read.
func (d *folder) unlessLocked(name string, old fs.FileInfo, replace func() error) error {
	if old == nil || !old.Mode().IsRegular() {
		return replace()
	}
	release, ok := d.lockOld(name)
	if !ok {
		time.Sleep(lockMoment)
		if release, ok = d.lockOld(name); !ok {
			return errLocked
		}
	}
	defer release()
	return replace()
}
