// Package report is what the workload tells the tests, as one line of JSON at a time.
package report

import (
	"net/netip"
	"time"
)

// A Status is the state of one end. Its counters run from the start of the process.
type Status struct {
	Listening bool
	Open      []Conn
	Endings   []Ending
	// FailedDials includes those that were tried again with success.
	FailedDials int

	Retransmits uint64
	// These are the largest counts that any socket has shown.
	Malformed, BadChecksum, Stray uint64
	// Requests is how often a listener's Setup hook ran.
	Requests int

	PeakResident int // bytes
	// Figures are a test of scale's measurements. Each name ends in its unit.
	Figures map[string]float64
	// Before and After are set last, when everything has been closed.
	Before, After *Resources
}

// A Conn is a connection that has not ended.
type Conn struct {
	ID     uint64 // the same at both ends
	Idle   bool   // it does no work, and only waits for its end
	Rounds int    // of verified work
	MTU    int
	Wire   string
	Peer   netip.AddrPort
}

// An Ending is a connection that this end did not choose to close.
type Ending struct {
	Conn
	Cause Cause
	Error string
	At    time.Time
}

// A Cause is what errors.Is says of an ending.
type Cause string

// The causes that faults may have.
const (
	Timeout  Cause = "ErrTimeout"
	TooLarge Cause = "ErrTooLarge"
	CutShort Cause = "ErrUnexpectedEOF"
	EOF      Cause = "EOF"
)

// Resources are what a process could leak.
type Resources struct {
	Goroutines, Descriptors int
	Heap                    int // live bytes
}

// Fatal starts the line on standard error with which the workload gives up.
const Fatal = "FATAL: "
