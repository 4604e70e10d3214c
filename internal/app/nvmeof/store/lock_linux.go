package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// lock admits one writer or any number of readers. Linux has two kinds of lock, which
// ignore each other: flock(1) takes the first, and QEMU the second. A device gets only
// the second, as udev takes the first whenever it looks at one.
func (f *file) lock(readOnly bool) (err error) {
	how, whole := unix.LOCK_EX, unix.Flock_t{Type: unix.F_WRLCK}
	if readOnly {
		how, whole.Type = unix.LOCK_SH, unix.F_RDLCK
	}
	if !f.isDevice {
		err = unix.Flock(f.fd(), how|unix.LOCK_NB)
	}
	if err == nil {
		err = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &whole)
	}
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return fmt.Errorf("%s is locked by another program, such as verbena disk or QEMU; stop that, "+
			"as only --read-only servers can share a file", f.Name())
	}
	return f.wrap("lock", err)
}

// checkLoops keeps the same rule with loop devices, which take no lock.
func (f *file) checkLoops(readOnly bool) error {
	this, err := f.Stat()
	if err != nil {
		return err
	}
	const attribute = "/loop/backing_file"
	attached, _ := filepath.Glob("/sys/block/loop*" + attribute)
	for _, path := range attached {
		device := strings.TrimSuffix(path, attribute)
		backing, _ := os.Stat(readLine(path))
		if os.SameFile(this, backing) && (!readOnly || readLine(device+"/ro") != "1") {
			return fmt.Errorf("%s is in use as /dev/%s; unmount that, and detach it with losetup -d", f.Name(), filepath.Base(device))
		}
	}
	return nil
}
