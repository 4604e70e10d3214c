package tree

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// An ACL is a version in 4 bytes, and then entries: a tag, permissions and an ID, in 2, 2
// and 4 bytes, little-endian (linux/posix_acl_xattr.h and linux/posix_acl.h).
const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"

	aclHeaderSize, aclEntrySize = 4, 8

	aclUser        = 0x02
	aclOwningGroup = 0x04
	aclGroup       = 0x08
)

func hasNoACL(err error) bool { return errors.Is(err, unix.ENODATA) || errors.Is(err, unix.EOPNOTSUPP) }

// plainMode returns the widest mode that gives nobody more than f's mode and ACL do.
// With an ACL the group bits are its mask, and an entry can also shut someone out (acl(5)).
func plainMode(f *os.File, mode fs.FileMode) fs.FileMode {
	if mode&sharedBits == 0 {
		return mode
	}
	size, err := unix.Fgetxattr(int(f.Fd()), accessACL, nil)
	if hasNoACL(err) || err == nil && size == 0 {
		return mode
	}
	acl := make([]byte, max(size, aclHeaderSize))
	if size, err = unix.Fgetxattr(int(f.Fd()), accessACL, acl); err != nil || size%aclEntrySize != aclHeaderSize {
		return mode &^ sharedBits
	}
	mask := mode >> 3 & 0o7
	for entry := range slices.Chunk(acl[aclHeaderSize:size], aclEntrySize) {
		denied := 0o7 &^ (fs.FileMode(entry[2]) & mask)
		switch binary.LittleEndian.Uint16(entry) {
		case aclUser:
			mode &^= denied<<3 | denied
		case aclOwningGroup:
			mode &^= denied << 3
		case aclGroup:
			mode &^= denied
		}
	}
	return mode
}

func passesOnACL(folder *os.File) bool {
	size, err := unix.Fgetxattr(int(folder.Fd()), defaultACL, nil)
	return err == nil && size > 0
}

// dropInheritedACL removes from f what d's default ACL gave it. Those entries have no
// effect while the mode is private, and the final mode would switch them on.
func (d *folder) dropInheritedACL(f *os.File) error {
	if !d.passesOnACL {
		return nil
	}
	if err := unix.Fremovexattr(int(f.Fd()), accessACL); !hasNoACL(err) {
		return err
	}
	return nil
}
