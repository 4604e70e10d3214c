package tree

import "io/fs"

// A mode means the same at both ends only if no ACL qualifies it, and if its group
// bits apply to the same people. Where that fails, a copy gets a narrower mode.

// sharedBits are the permissions of all but the owner.
const sharedBits fs.FileMode = 0o077

// forAnyGroup leaves the group and others only what both have, as anyone may then be in either.
func forAnyGroup(mode fs.FileMode) fs.FileMode {
	both := mode >> 3 & mode & 0o7
	return mode&^sharedBits | both<<3 | both
}

// within keeps mode from opening up what has the mode old. Whoever could read
// a file may also execute it, so that a script can be made executable.
func within(mode, old fs.FileMode) fs.FileMode {
	if old.IsDir() {
		return mode&^(sharedBits&^old) | old&fs.ModeSticky
	}
	return mode &^ (sharedBits &^ (old | old&0o044>>2))
}

// modeFor returns the mode for a new copy, which info describes. Groups do not travel,
// so the group's access passes only from one user's own group to the other's, or from
// another group to one that the destination's folder assigns.
func (e entry) modeFor(info fs.FileInfo) fs.FileMode {
	if e.otherGroup != hasOtherGroup(info) {
		return forAnyGroup(e.mode)
	}
	return e.mode
}

// setAccess gives a whole file its group and mode.
func (p *partial) setAccess() (err error) {
	if p.replaced, err = p.in.existing(p.name); err != nil {
		return err
	} else if err := p.in.dropInheritedACL(p.File); err != nil {
		return err
	}
	mode := p.mode
	if old := p.replaced; old != nil && old.Mode().IsRegular() {
		mode = within(mode, p.in.plainModeOf(p.name, old))
		if !p.in.vouchesFor(old) || !copyGroup(p.File, old) {
			mode = forAnyGroup(mode)
		}
	} else if mode != forAnyGroup(mode) {
		info, err := p.Stat()
		if err != nil {
			return err
		}
		mode = p.modeFor(info)
	}
	return p.Chmod(mode)
}

// plainModeOf is [plainMode] for a file in d.
func (d *folder) plainModeOf(name string, info fs.FileInfo) fs.FileMode {
	file, err := d.openToRead(name)
	if err != nil {
		return forAnyGroup(modeOf(info))
	}
	defer file.Close()
	return plainMode(file, modeOf(info))
}

// vouchesFor reports whether a copy may go to the owner of the file that it replaces.
// In a folder like /tmp, anyone could have made that file to be given the copy. Linux
// has this rule as fs.protected_regular.
func (d *folder) vouchesFor(file fs.FileInfo) bool {
	info, err := d.handle.Stat()
	return err == nil && (info.Mode()&fs.ModeSticky == 0 || info.Mode()&0o022 == 0 || sameOwner(file, info) || d.isOurs(file))
}

// isOurs reports whether a file in d has the owner that ours get there. That need not
// be this user: NFS gives root's files to nobody.
func (d *folder) isOurs(info fs.FileInfo) bool {
	if isUsers(info) {
		return true
	}
	ours := d.sample()
	return ours != nil && sameOwner(info, ours)
}
