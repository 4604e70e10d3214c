// Package explain says what limited a measurement, and which setting would help.
// It measures nothing itself.
package explain

import "time"

// WantedBuffer is the socket buffer that the soft provider asks for.
const WantedBuffer = 4 << 20

// An End is what one machine knows of itself. Zero is unknown.
type End struct {
	Interface    string
	InterfaceMTU int
	LinkGbps     float64

	// These are for the UDP wires.
	Buffer        int  // what the system grants of WantedBuffer
	OffloadOff    bool // on the network card
	OffloadUnused bool // because of VERBENA_UDP
	CountsDrops   bool

	// SlowsAtLoss is for iwarp: TCP takes every loss for congestion, as CUBIC and Reno do.
	SlowsAtLoss bool
}

// A Load is what a measurement cost one end's process.
type Load struct {
	CPU         time.Duration
	Retransmits uint64
	RateCuts    uint64 // by DCQCN
	SocketDrops uint64
}

// A Side is an end and its load.
type Side struct {
	End
	Load
}

// A Path is how the two ends are connected.
type Path struct {
	Soft       bool // the client's provider
	SoftServer bool // known to be the server's too
	Loopback   bool
	InfiniBand bool
	IPv6       bool
	MTU        int
	MTUCapped  bool          // by the user
	RoundTrip  time.Duration // of a small message; 0 if it was not measured

	IWARP        bool          // the soft provider's wire, on which MTU means nothing
	TCPRoundTrip time.Duration // the kernel's estimate before the load; 0 if it gives none
}

// Evidence is all that is known of one measurement.
type Evidence struct {
	Path
	Client, Server Side

	Op, Mode      string
	Size          int
	Conns, Depth  int
	Bidirectional bool
	Verify        bool
	AllSizes      bool // were measured, and this one was the best

	Gbps     float64 // 0 for latency
	Messages uint64
	Elapsed  time.Duration
}

// shortest is the least time over which CPU use means something. Windows counts
// it in steps of 16 ms.
const shortest = 100 * time.Millisecond

func (e *Evidence) tooShort() bool { return e.Elapsed < shortest }

// cores is how many cores a side kept busy.
func (e *Evidence) cores(s Side) float64 { return s.CPU.Seconds() / e.Elapsed.Seconds() }

func (e *Evidence) directions() float64 {
	if e.Bidirectional {
		return 2
	}
	return 1
}

// resent is the retransmitted packets for each packet of payload.
func (e *Evidence) resent() float64 {
	packets := float64(e.packets())
	if e.IWARP {
		packets = e.segments()
	}
	return (float64(e.Client.Retransmits) + float64(e.Server.Retransmits)) / max(1, float64(e.Messages)*packets)
}

// where names the ends at which a condition holds, or is "" for neither. It also
// returns one of them.
func (e *Evidence) where(holds func(Side) bool) (string, Side) {
	switch client, server := holds(e.Client), holds(e.Server); {
	case client && server:
		return "at both ends", e.Client
	case client:
		return "at the client", e.Client
	case server:
		return "at the server", e.Server
	}
	return "", Side{}
}
