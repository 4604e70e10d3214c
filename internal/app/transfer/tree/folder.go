package tree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// A folder is one that is being filled. Each is a root of its own, and is given
// only single names, so no link leads out of it.
type folder struct {
	*os.Root
	handle      *os.File // for what a Root cannot do
	volume      volume
	isNew       bool
	passesOnACL bool               // it has a default ACL
	sample      func() fs.FileInfo // see makeSample
	// final is what it gets once it is full, or nil to leave it as it is.
	final *entry
}

// newFolder takes over root.
func newFolder(root *os.Root) (*folder, error) {
	handle, err := root.Open(".")
	if err != nil {
		root.Close()
		return nil, err
	}
	d := &folder{Root: root, handle: handle, volume: volumeOf(handle), passesOnACL: passesOnACL(handle)}
	d.sample = sync.OnceValue(d.makeSample)
	return d, nil
}

func (d *folder) close() {
	d.handle.Close()
	d.Close()
}

func (d *folder) at(name string, err error) error {
	if err == nil {
		return nil
	}
	return at(filepath.Join(d.Name(), name), err)
}

func (d *folder) openToRead(name string) (*os.File, error) {
	return d.open(name, os.O_RDONLY|noBlocking)
}

// fillingMode is that of a new folder until it is full. The sticky bit, which does nothing
// in a private folder, tells it from one that its owner has made private.
const fillingMode = fs.ModeSticky | 0o700

// enter opens a folder in d, making it if need be. It is the owner's alone until it is full.
func (d *folder) enter(e entry) (*folder, error) {
	isNew := false
	if e.name != contents {
		err := d.Mkdir(e.name, 0o700)
		if isNew = err == nil; errors.Is(err, fs.ErrExist) {
			err = d.reopen(e.name, e)
		}
		if err != nil {
			return nil, err
		}
	}
	root, err := d.OpenRoot(e.name)
	if err != nil {
		return nil, err
	}
	sub, err := newFolder(root)
	if err == nil && e.name != contents {
		sub.isNew, sub.final = isNew, &e
	}
	if err == nil && isNew {
		if info, err := sub.handle.Stat(); err == nil {
			_ = sub.handle.Chmod(info.Mode()&fs.ModeSetgid | fillingMode) // FAT has no such bit
		}
	}
	return sub, err
}

// reopen lets us write to a folder that is there, as an earlier run may have made it read-only.
// It also shuts out at once whoever the source does.
func (d *folder) reopen(name string, e entry) error {
	info, err := d.Lstat(name)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return errors.New("is a file or a link here, and a folder at the source; move it away")
	}
	if mode := modeOf(info)&^(sharedBits&^e.mode) | 0o700; mode != modeOf(info) && d.isOurs(info) {
		return d.Chmod(name, mode)
	}
	return nil
}

// finish gives a full folder its mode and time. Someone else's stays as it is.
func (d *folder) finish() error {
	if d.final == nil {
		return nil
	}
	info, err := d.handle.Stat()
	if err != nil || !d.isNew && !d.isOurs(info) {
		return d.at(".", err)
	}
	mode := within(d.final.mode, info.Mode())
	if d.isNew || info.Mode()&(fs.ModeSticky|fs.ModePerm) == fillingMode {
		mode, err = d.final.modeFor(info), d.dropInheritedACL(d.handle)
	}
	if err == nil {
		err = d.setTime(".", d.final.modTime)
	}
	if err == nil {
		err = d.Chmod(".", mode)
	}
	return d.at(".", err)
}

// existing describes the file or link that name would replace, if there is one.
func (d *folder) existing(name string) (fs.FileInfo, error) {
	if d.isNew {
		return nil, nil
	}
	info, err := d.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("is a folder here, and not at the source; move it away")
	case info.Mode().Type()&^fs.ModeSymlink != 0:
		return nil, errSpecial
	}
	return info, nil
}

// timeSlack is the coarsest file time in use, FAT's.
const timeSlack = 2 * time.Second

// openAlike opens the file under e's name if its size and time make it worth comparing.
func (d *folder) openAlike(e entry) *os.File {
	info, _ := d.existing(e.name)
	if info == nil || !info.Mode().IsRegular() || info.Size() != e.size || info.ModTime().Sub(e.modTime).Abs() > timeSlack {
		return nil
	} else if !d.isOurs(info) && (!mayChangeAnyFile() || !d.vouchesFor(info)) {
		return nil
	}
	file, _ := d.openToRead(e.name) // one that cannot be read is replaced
	return file
}

// keep gives a file whose content is right its mode and time.
func (d *folder) keep(e entry) error {
	info, err := d.Lstat(e.name)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() || info.Size() != e.size {
		return errChanged
	}
	if !info.ModTime().Equal(e.modTime) {
		err = d.setTime(e.name, e.modTime)
	}
	if mode := within(e.mode, modeOf(info)); err == nil && mode != modeOf(info) {
		err = d.Chmod(e.name, mode)
	}
	return err
}

func (d *folder) link(e entry, target string) error {
	old, err := d.existing(e.name)
	if err != nil {
		return err
	}
	create := func(temporary string) error {
		if err := d.Symlink(target, temporary); err != nil {
			return err
		}
		return d.setTime(temporary, e.modTime)
	}
	return d.unlessLocked(e.name, old, func() error { return d.replace(e.name, create) })
}

// replace puts what create makes in the place of name, in one step.
func (d *folder) replace(name string, create func(temporary string) error) error {
	temporary := partialName(name) + "-link"
	_ = d.Remove(temporary) // an interrupted run's
	err := create(temporary)
	if err == nil {
		err = d.rename(temporary, name)
	}
	if err != nil {
		_ = d.Remove(temporary)
	}
	return err
}
