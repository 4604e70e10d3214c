//go:build unix && !linux

package tree

import (
	"io/fs"
	"os"
)

// plainMode does not read ACLs here. On macOS the group bits are the group's even with one.
func plainMode(_ *os.File, mode fs.FileMode) fs.FileMode { return mode }
