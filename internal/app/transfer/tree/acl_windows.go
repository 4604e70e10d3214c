package tree

import (
	"io/fs"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

var allUsers = []windows.WELL_KNOWN_SID_TYPE{windows.WinWorldSid, windows.WinAuthenticatedUserSid, windows.WinBuiltinUsersSid}

// plainMode makes mode private, unless all users may read f.
func plainMode(f *os.File, mode fs.FileMode) fs.FileMode {
	descriptor, err := windows.GetSecurityInfo(windows.Handle(f.Fd()), windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil || descriptor == nil || !allMayRead(descriptor) {
		return mode &^ sharedBits
	}
	return mode
}

func allMayRead(descriptor *windows.SECURITY_DESCRIPTOR) (allowed bool) {
	acl, _, _ := descriptor.DACL()
	if acl == nil { // which allows everything
		return true
	}
	for i := range uint32(acl.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE // one that denies has the same form
		switch {
		case windows.GetAce(acl, i, &entry) != nil:
			return false
		case entry.Header.AceFlags&windows.INHERIT_ONLY_ACE != 0, entry.Mask&windows.FILE_READ_DATA == 0:
		case entry.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE:
			return false
		case slices.ContainsFunc(allUsers, (*windows.SID)(unsafe.Pointer(&entry.SidStart)).IsWellKnown):
			allowed = true
		}
	}
	return allowed
}
