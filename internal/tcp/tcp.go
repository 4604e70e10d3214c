// Package tcp gives connected TCP sockets that never block, and a poller for any number of
// them. It has each operating system's quirks.
package tcp

import (
	"fmt"
	"net"
	"os"
	"strings"
	"time"
)

// Config says which fast paths to leave alone.
type Config struct {
	Portable bool // use package net only, as on systems other than Linux
	NoTuning bool // keep the system's congestion control and timers
	NoCRC    bool // for the socket's user to heed
}

// ShortPath is the round trip below which a path is a local one, where TCP's usual timers and pacing are too slow.
const ShortPath = time.Millisecond

const envName = "VERBENA_TCP"

// ConfigFromEnv reads VERBENA_TCP, a comma-separated list of portable, notuning and nocrc.
func ConfigFromEnv() (cfg Config, _ error) {
	words := map[string]*bool{"portable": &cfg.Portable, "notuning": &cfg.NoTuning, "nocrc": &cfg.NoCRC, "": new(bool)}
	for word := range strings.SplitSeq(os.Getenv(envName), ",") {
		set := words[strings.TrimSpace(word)]
		if set == nil {
			return Config{}, fmt.Errorf("%s: unknown word %q: the valid ones are portable, notuning and nocrc", envName, word)
		}
		*set = true
	}
	return cfg, nil
}

// A Socket is a connection that a Poller has adopted. Its owner makes one call at a time.
type Socket interface {
	// Read fills first, which may be empty, and then second. With nothing to read it returns 0
	// and no error, and at the end of the stream io.EOF.
	Read(first, second []byte) (int, error)
	// Write takes as much as there is room for. If that is not all, an event will tell of more.
	Write(p []byte) (int, error)
	// SetWatched(false) says that the owner reads without waiting for events, which cost time on each
	// arrival. They come again after SetWatched(true), or a Write that found too little room.
	SetWatched(on bool) error
	// CloseWrite ends the stream, behind what Write has taken.
	CloseWrite()
	// DiscardOnClose makes Close send a reset, and drop what the peer has not acknowledged.
	DiscardOnClose()
	Close()

	Info() Info
	// SetTrafficClass sets the DSCP, where the system lets a program do that.
	SetTrafficClass(class uint8)
	// SetPeerTimeout makes TCP retransmit often enough to outlast an outage shorter than d, and
	// give up once the peer has taken nothing for patience.
	SetPeerTimeout(d, patience time.Duration)
	// SetQuickAcks shortens both the delay of ACKs and the least retransmission timeout, or undoes
	// that. It reports whether they are now short. It is for both ends of a short path or neither.
	SetQuickAcks(on bool) bool
}

// Info is what the kernel knows of a connection. What it does not tell is zero.
type Info struct {
	RoundTrip   time.Duration // smoothed
	Retransmits uint64        // segments
	SegmentSize int
}

// An Event says what has changed on a socket. No further one for input is promised until a Read
// has found less than it had room for.
type Event struct {
	ID                 int // as given to Adopt
	Readable, Writable bool
	// HungUp says that the stream has ended. A short Read then does not mean that all is read.
	HungUp bool
}

// A Poller tells which of its sockets are ready. Wait, SetDeadline and Close may be called at any
// time, and the rest one at a time, like the sockets' methods.
type Poller interface {
	// Adopt takes over conn, even if it fails.
	Adopt(conn net.Conn, id int) (Socket, error)
	// Events never blocks. Its result is good until the next call.
	Events() []Event
	// Wait blocks until there may be events, the deadline passes, or Close. It does not allocate.
	Wait()
	// SetDeadline applies to the current Wait and later ones. Zero means none.
	SetDeadline(t time.Time)
	// Close closes no socket.
	Close()
}

// NewPoller returns a Poller with no sockets.
func NewPoller(cfg Config) (Poller, error) {
	if cfg.Portable {
		return newPortablePoller(), nil
	}
	return newNativePoller(cfg)
}
