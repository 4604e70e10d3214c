//go:build !linux

package testlab

import "syscall"

// isolated is never reached: the lab refuses to start on other systems.
func isolated() *syscall.SysProcAttr { return nil }
