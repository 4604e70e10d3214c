package ring

import (
	"cmp"
	"fmt"
	"time"

	"github.com/verbena-rdma/verbena"
)

const (
	defaultSlots       = 8
	defaultPeerTimeout = 10 * time.Second

	maxSlots     = 64 // a slotSet's bits
	maxFrameSize = 1 << 30
	// minDropSlots is one on the wire, one for the newest frame and one being filled.
	minDropSlots = 3
)

// A Config holds the options for dialing and listening. It needs a SendSize, a
// RecvSize or both.
type Config struct {
	// SendSize and RecvSize are the largest frames that this end sends and takes,
	// at most 1 GiB; zero means none. A ring is refused if either end's SendSize is
	// above the other's RecvSize.
	SendSize, RecvSize int
	// Slots is how many frames this end has room for in each direction: 8 by default,
	// and at most 64.
	Slots int
	// DropOldest lets this end's newest frames replace those that the peer has not
	// yet received, where otherwise Acquire would wait. It needs at least 3 Slots. When
	// the peer falls behind, its frames are freshest if it has two more than it holds.
	DropOldest bool
	// BusyPoll makes Acquire and Recv poll for as long as they wait, which takes a
	// core for each ring. Otherwise they poll briefly and then sleep.
	BusyPoll bool

	// SendMemory and RecvMemory, if set, hold the slots in place of Go's memory.
	SendMemory, RecvMemory Memory

	// RDMA chooses the provider and device, and its PeerTimeout is how long a silent
	// peer goes unnoticed. A ring needs SendDepth, RecvDepth, MaxMessage, Domain, Queue
	// and Setup for itself, so leave those unset.
	RDMA verbena.Config
}

// withDefaults returns a checked copy of cfg with every default filled in.
func (cfg Config) withDefaults() (*Config, error) {
	cfg.Slots = cmp.Or(cfg.Slots, defaultSlots)
	cfg.RDMA.PeerTimeout = cmp.Or(cfg.RDMA.PeerTimeout, defaultPeerTimeout)
	switch r := &cfg.RDMA; {
	case min(cfg.SendSize, cfg.RecvSize) < 0 || max(cfg.SendSize, cfg.RecvSize) > maxFrameSize:
		return nil, invalid("SendSize is %d and RecvSize %d; use 0 to %d", cfg.SendSize, cfg.RecvSize, maxFrameSize)
	case cfg.SendSize == 0 && cfg.RecvSize == 0:
		return nil, invalid("a ring needs a SendSize, a RecvSize or both: the bytes in its largest frame")
	case cfg.Slots < 0 || cfg.Slots > maxSlots:
		return nil, invalid("Slots is %d; use 1 to %d", cfg.Slots, maxSlots)
	case cfg.DropOldest && cfg.Slots < minDropSlots:
		return nil, invalid("Slots is %d, and DropOldest needs at least %d", cfg.Slots, minDropSlots)
	case r.SendDepth != 0 || r.RecvDepth != 0 || r.MaxMessage != 0 || r.Domain != nil || r.Queue != nil || r.Setup != nil:
		return nil, invalid("for a ring, leave SendDepth, RecvDepth, MaxMessage, Domain, Queue and Setup unset")
	}
	cfg.RDMA.SendDepth, cfg.RDMA.RecvDepth = sendDepth, inboxMessages
	return &cfg, nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", verbena.ErrInvalid, fmt.Sprintf(format, args...))
}
