//go:build linux

package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// runInNamespaces mounts /proc and /sys anew, or they would show the real machine's processes
// and interfaces.
func runInNamespaces() error {
	private := mount{target: "/", flags: unix.MS_REC | unix.MS_PRIVATE}
	if err := mountAll(private, procfs, sysfs); err != nil {
		return err
	}
	return serve(os.Stdin, os.Stdout)
}
