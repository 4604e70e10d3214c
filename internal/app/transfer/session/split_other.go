//go:build !windows

package session

import "mvdan.cc/sh/v3/shell"

// SplitCommand splits a command line into words, as a shell does.
func SplitCommand(line string) ([]string, error) { return shell.Fields(line, nil) }
