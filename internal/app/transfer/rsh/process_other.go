//go:build !unix

package rsh

import "errors"

func startProcess(string) (*process, error) {
	return nil, errors.New("verbena rsh cannot run a command on Windows; use ssh, or verbena cp")
}
