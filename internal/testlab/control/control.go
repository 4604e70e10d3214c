// Package control defines what a lab and the agent on each of its machines say to each other.
//
// Each direction is one gob stream. The agent speaks first, with an empty Event, when it is ready.
package control

import "syscall"

// ModuleDir is the folder of a guest's initramfs whose kernel modules the agent loads, in name order.
const ModuleDir = "/modules"

// Folders of a lab's directory, which has the same path on every machine.
// Their names are also the tags of their 9p mounts.
const (
	BinDir   = "bin"
	ShareDir = "share"
)

// A Request starts, signals or kills the process that the lab calls ID.
type Request struct {
	ID     int
	Start  *Start
	Signal syscall.Signal // to the process alone
	Kill   bool           // its children too
}

// A Start describes a new process.
type Start struct {
	Args  []string
	Env   []string
	Dir   string
	Stdin string
	UID   uint32 // also its group
}

// An Event carries one piece of news about process ID. Exit is the last.
type Event struct {
	ID     int
	PID    int
	Stdout []byte
	Stderr []byte
	Exit   *Exit
}

// An Exit says how a process ended.
type Exit struct {
	Code   int
	Signal syscall.Signal
	Err    string // set if it never ran
}
