package tree

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/zeebo/blake3"
)

const partialPrefix, partialSuffix = ".verbena-1-", ".part"

var errBusy = errors.New("another copy is writing this file")

// partialName is a hash, as the final name may be as long as names can be.
func partialName(name string) string {
	sum := blake3.Sum256([]byte(name))
	return partialPrefix + hex.EncodeToString(sum[:16]) + partialSuffix
}

// isPartialName ignores case, as some file systems do.
func isPartialName(name string) bool {
	return len(name) > len(partialPrefix) && strings.EqualFold(name[:len(partialPrefix)], partialPrefix) &&
		strings.Contains(strings.ToLower(name), partialSuffix)
}

// A partial is a file that does not have its final name yet. It is open and locked.
type partial struct {
	*os.File
	entry
	in        *folder
	temporary string // empty if it has no name at all
	length    int64
	replaced  fs.FileInfo // once it is complete: what has its final name, or nil
}

// claim opens the partial copy of e, and makes one if there is none.
func (d *folder) claim(e entry) (*partial, error) {
	p := &partial{entry: e, in: d, temporary: partialName(e.name)}
	err := p.create()
	if errors.Is(err, fs.ErrExist) {
		err = p.adopt()
	}
	return p, err
}

func (p *partial) create() error { return p.open(os.O_RDWR | os.O_CREATE | os.O_EXCL) }

func (p *partial) open(flag int) (err error) {
	if p.File, err = p.in.open(p.temporary, flag); err != nil {
		return err
	}
	if !tryLock(p.File) {
		p.Close()
		return errBusy
	}
	return nil
}

// adopt takes over what an earlier run left.
func (p *partial) adopt() error {
	left, err := p.in.Lstat(p.temporary)
	if err != nil {
		return errBusy // it was there a moment ago
	}
	// In a shared folder, another user could plant one and then read or change the copy.
	if !left.Mode().IsRegular() || !p.in.isOurs(left) || hasOtherNames(left) {
		return errors.New("its partial copy is not this user's own file; remove " + p.temporary)
	}
	flag := os.O_RDWR
	if left.Mode()&0o200 == 0 { // it was whole, and had its final mode
		flag = os.O_RDONLY
	}
	if err := p.open(flag); errors.Is(err, fs.ErrNotExist) {
		return errBusy
	} else if err != nil {
		return err
	}
	// Its last writer may have renamed it before letting go of the lock.
	opened, err := p.Stat()
	if named, _ := p.in.Lstat(p.temporary); err != nil || !os.SameFile(opened, named) {
		p.Close()
		return errBusy
	}
	p.length = opened.Size()
	if flag == os.O_RDWR {
		_ = p.makePrivate() // FAT cannot
		return nil
	}
	err = p.makePrivate()
	if p.Close(); err != nil {
		return err
	}
	return p.open(os.O_RDWR)
}

func (p *partial) setLength(length int64) error {
	if p.length == length {
		return nil
	}
	p.length = length
	return p.Truncate(length)
}

// complete makes the file what the entry says, but for its name and owner.
func (p *partial) complete() error {
	if err := p.setLength(p.size); err != nil { // it may end in a hole
		return err
	}
	if err := p.setOwnTime(); err != nil {
		return err
	}
	return p.setAccess()
}

// abandon leaves the file for the next run, if it is worth resuming.
func (p *partial) abandon() {
	if p.size <= smallFile || p.length == 0 {
		p.remove()
	}
	p.Close()
}

func (p *partial) remove() {
	if p.temporary != "" {
		_ = p.in.Remove(p.temporary)
	}
}

// publish gives the file its final name.
func (p *partial) publish() error {
	if p.temporary != "" {
		return p.in.unlessLocked(p.name, p.replaced, p.rename)
	}
	if err := p.in.name(p.File, p.name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return p.in.replace(p.name, func(temporary string) error { return p.in.name(p.File, temporary) })
}

// rename hands the file to the old one's owner at the last moment, as a partial
// copy that is someone else's cannot be resumed.
func (p *partial) rename() error {
	if p.replaced == nil || !p.replaced.Mode().IsRegular() || !p.in.vouchesFor(p.replaced) {
		return p.in.rename(p.temporary, p.name)
	}
	ours, err := p.Stat()
	if err != nil {
		return err
	}
	copyOwner(p.File, p.replaced)
	if err = p.in.rename(p.temporary, p.name); err != nil {
		copyOwner(p.File, ours)
	}
	return err
}
