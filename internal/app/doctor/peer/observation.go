package peer

import (
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena"
)

// An observation is all that was seen, with no conclusion drawn.
type observation struct {
	name   string // of the server, as the user wrote it
	local  netip.Addr
	remote netip.AddrPort
	wire   verbena.Wire
	named  bool   // the user named a device
	key    []byte // of the session; may be nil

	lookUpErr, routeErr error
	contact             contact
	here                end

	// The rest needs a session, but for the first round trip.
	welcome    *welcome
	ways       [forms][directions]*way // nil if not probed
	directFrom uint16                  // our own port on the direct form
	rocePortBy string                  // who keeps this end from hearing on UDP 4791
	trips      [trips]*trip
	wireTrips  map[verbena.Wire]*trip // nil unless this end is soft, and the wire is auto
	review     *review
	errorsHere errorCounts
	sessionErr error // why it ended early
}

// A contact is how the attempts to open a session went.
type contact struct {
	tcpErr   error // from connecting
	helloErr error // from what answered on TCP
	keyErr   error // from the TLS handshake
	knockErr error // the network's objection to a datagram for the server's port
	alive    bool  // the host refused a datagram for a closed port
	refusal  string
}

type direction uint8

const (
	outward direction = iota
	back
	directions
)

// A way is one direction on one UDP port.
type way struct {
	receipt
	heard      tally
	sizes      []probe // those that were tried, smallest first
	sent, lost int
}

func (w *way) silent() bool { return w.heard.Counts == [kinds]int{} }

type tripID uint8

const (
	// asConfigured connects as any other command with these flags would.
	asConfigured tripID = iota
	// toDevice is from the soft provider to the server's RoCE device.
	toDevice
	trips
)

// A trip is a real RDMA connection, with small and then large pings.
type trip struct {
	info         verbena.Info
	small, large time.Duration // the quickest of each; zero if none came back
	stage        stage         // where it ended
	err          error
}

type stage uint8

const (
	connecting stage = iota
	pingingSmall
	pingingLarge
	finished
)

func (o *observation) there() end {
	if o.welcome == nil {
		return end{}
	}
	return o.welcome.End
}

// translated reports whether NAT has shown itself so far.
func (o *observation) translated() bool {
	return o.welcome != nil && (o.welcome.Forwarded || o.seenAs().IsValid())
}

// seenAs returns this end's address as the server saw it, if NAT changed it.
func (o *observation) seenAs() netip.AddrPort {
	own := withoutZone(netip.AddrPortFrom(o.local, o.directFrom))
	seen := netip.AddrPortFrom(o.welcome.Seen, o.directFrom)
	if w := o.ways[direct][outward]; w != nil && !w.silent() && withoutZone(w.heard.From) != own {
		seen = withoutZone(w.heard.From)
	}
	if seen == own {
		return netip.AddrPort{}
	}
	return seen
}

// oneMachine reports whether both ends are this machine, which has one UDP 4791.
func (o *observation) oneMachine() bool {
	return o.remote.Addr().IsLoopback() || o.remote.Addr() == o.local
}

// wants reports whether a form's port is probed. The iwarp wire needs no UDP, but only
// probes can show a path that drops full packets.
func (o *observation) wants(f form) bool {
	if f == direct {
		return o.wire != verbena.WireRoCE
	}
	return o.wire != verbena.WireDirect && o.wire != verbena.WireIWARP &&
		!o.oneMachine() && !o.translated() && o.here.speaksRoCEv2() && o.there().speaksRoCEv2()
}
