//go:build unix

package verbena

import (
	"os"
	"syscall"
)

func ownedByRoot(info os.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Uid == 0 }
