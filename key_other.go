//go:build !unix

package verbena

import "os"

func ownedByRoot(os.FileInfo) bool { return false }
