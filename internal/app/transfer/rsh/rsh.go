// Package rsh runs a command on another machine as ssh would, with its input and output on a channel.
//
// # Protocol, version 1
//
// The command line is in the request, which goes through ssh. The near end's stream is the command's
// input. The far end's is frames: a kind, a big-endian length in 4 bytes, and a body. The near end
// declines that stream when its own output has no reader, and confirms it after the last frame.
package rsh

import (
	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
)

// tool asks for no terminal, which would change the bytes that pass through ssh. The rest of the
// user's configuration, such as agent forwarding, applies to the command.
var tool = session.Tool{Name: "rsh", Version: 1, SSH: []string{"ssh", "-T", "-oRemoteCommand=none"}}

type request struct {
	Command []byte `json:"command"` // as JSON's strings would change what is not UTF-8
	session.Request
}

type frameKind byte

const (
	frameStdout frameKind = iota + 1 // an empty one is the end of it
	frameStderr                      // likewise
	frameExit                        // the status in a byte, and the name of a signal that killed it, if any

	frameHeaderSize = 1 + 4
	maxExitFrame    = 64
)

// StatusFailed is the exit status of ssh when it fails, or its command is killed.
const StatusFailed = 255

// An Exit is how a command ended.
type Exit struct {
	Status byte
	Signal string // if one killed it, in words
	// Complained says that it wrote to its standard error.
	Complained bool
	// OutputUnread says that the reader of its output left first, which ends most commands.
	OutputUnread bool
}
