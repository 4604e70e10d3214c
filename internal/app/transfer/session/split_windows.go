package session

import "golang.org/x/sys/windows"

// SplitCommand splits a command line into words as Windows does, which keeps the
// backslashes in paths.
func SplitCommand(line string) ([]string, error) { return windows.DecomposeCommandLine(line) }
