//go:build !unix

package rsh

import "errors"

func startProcess(string) (*process, error) {
	return nil, errors.New("verbena rsh cannot run a command on Windows; use ssh, or verbena cp")
}

// HoldInput is never needed where no command runs.
func HoldInput() error { return errors.ErrUnsupported }
