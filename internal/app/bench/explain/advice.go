package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/size"
)

// Advice is the one setting that the evidence points to.
type Advice struct {
	Code     Code   `json:"code"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"` // a command, or how to run again
}

// A Code names a kind of advice. Scripts match on it, so it never changes.
type Code string

const (
	// healthyShare of its limit is what a sound link reaches.
	healthyShare = 0.9
	// harmfulResends is the share of packets sent twice from which loss matters.
	harmfulResends = 0.005
	// harmfulCuts in each second keep a connection below its rate for much of the time:
	// with the defaults, a limit outlasts the last CNP by 0.2 s or more.
	harmfulCuts = 2
	// A rate within boundShare of what a window allows is held by that window.
	boundShare = 0.7
	busyCores  = 0.85
	shortPath  = 2 * time.Millisecond

	largestMTU    = 4096
	roceHeaders   = 96 // what Linux leaves of an interface's MTU
	smallMessage  = 16 << 10
	shallowDepth  = 8
	usualDepth    = 128
	deepestDepth  = 512     // that every operation takes
	largestWindow = 2 << 20 // of the soft provider, for all connections to a peer
)

// rules are in order of how much their cause costs, and how sure its evidence is.
var rules = []func(*Evidence) *Advice{
	overflowingBuffer, congestion, lossOnPath, offloadUnused, verification, smallMessages, shallowQueue,
	narrowBuffer, offloadOff, cappedMTU, smallFrames, fewConnections,
}

// iwarpRules leave out what only UDP has. TCP sizes its own buffers and segments.
var iwarpRules = []func(*Evidence) *Advice{lossUnderTCP, verification, smallMessages, shallowQueue}

func (e *Evidence) atLimit() bool {
	limit := e.limitGbps()
	return limit > 0 && e.Gbps >= healthyShare*limit
}

// advise returns nil unless there is both room to improve and evidence of how.
func advise(e *Evidence) *Advice {
	if e.Gbps == 0 || e.tooShort() || e.atLimit() {
		return nil
	}
	applicable := rules
	if e.IWARP {
		applicable = iwarpRules
	}
	for _, rule := range applicable {
		if advice := rule(e); advice != nil {
			return advice
		}
	}
	return nil
}

func offloadUnused(e *Evidence) *Advice {
	where, _ := e.where(func(s Side) bool { return s.OffloadUnused })
	if !e.Soft || where == "" {
		return nil
	}
	return &Advice{"offload", "VERBENA_UDP turns segmentation offload off " + where, "unset VERBENA_UDP"}
}

func (s Side) smallBuffer() bool { return s.Buffer > 0 && s.Buffer < WantedBuffer }

func raiseBuffer(evidence string) *Advice {
	return &Advice{"socket-buffer", evidence, fmt.Sprintf("sudo sysctl -w net.core.rmem_max=%d net.core.wmem_max=%[1]d", WantedBuffer)}
}

func overflowingBuffer(e *Evidence) *Advice {
	where, side := e.where(func(s Side) bool { return s.SocketDrops > 0 && s.smallBuffer() })
	if where == "" || e.resent() < harmfulResends {
		return nil
	}
	return raiseBuffer(fmt.Sprintf("the socket buffer %s is limited to %s, and overflowed", where, size.Bytes(side.Buffer).Rounded()))
}

func congestion(e *Evidence) *Advice {
	cuts := e.Client.RateCuts + e.Server.RateCuts
	if float64(cuts) < harmfulCuts*float64(e.Conns)*max(e.Elapsed.Seconds(), 1) {
		return nil
	}
	return &Advice{
		"congestion", fmt.Sprintf("packets were marked with ECN, and DCQCN cut the rate %d times; look for a slower or shared link on the path", cuts),
		"run again with --timeline --html FILE",
	}
}

func lossOnPath(e *Evidence) *Advice {
	suspect, _ := e.where(func(s Side) bool { return !s.CountsDrops || s.SocketDrops > 0 })
	if e.Loopback || suspect != "" || e.resent() < harmfulResends {
		return nil
	}
	return &Advice{
		"path-loss",
		fmt.Sprintf("%.1f%% of packets were sent again and no socket dropped any; look for loss on the path", 100*e.resent()),
		"ip -s link show dev " + e.Client.device(),
	}
}

// lossUnderTCP follows what was measured with 1% of packets lost at random. On a short path
// direct and BBR both reach well above CUBIC, and on a long one only BBR does.
func lossUnderTCP(e *Evidence) *Advice {
	if e.Loopback || e.resent() < harmfulResends {
		return nil
	}
	lost := fmt.Sprintf("TCP sent %.1f%% of its segments again", 100*e.resent())
	most := max(e.Client.Retransmits, e.Server.Retransmits)
	where, _ := e.where(func(s Side) bool { return s.SlowsAtLoss && s.Retransmits > most/2 })
	if where == "" {
		return &Advice{"path-loss", lost + "; look for loss on the path", "ip -s link show dev " + e.Client.device()}
	}
	lost += ", and its congestion control " + where + " slows down at every loss"
	if e.RoundTrip > 0 && e.RoundTrip < shortPath {
		return &Advice{"wire", lost + "; on a short link with random loss, the direct wire is faster, and so is BBR", "run again with --wire direct"}
	}
	return &Advice{"tcp-congestion-control", lost + "; BBR does not", "sudo sysctl -w net.ipv4.tcp_congestion_control=bbr"}
}

func verification(e *Evidence) *Advice {
	if !e.Verify || !e.busy() {
		return nil
	}
	return &Advice{"verify", "checking every byte takes time on a busy core", "run again without --verify"}
}

func smallMessages(e *Evidence) *Advice {
	if e.Op == "atomic" || e.AllSizes || e.Size >= smallMessage {
		return nil
	}
	return &Advice{"message-size", fmt.Sprintf("each message has a fixed cost, and these carry only %v", size.Bytes(e.Size)), "run again with -s 64K"}
}

func (e *Evidence) inFlight() float64 { return float64(e.Conns) * float64(e.Depth) * float64(e.Size) }

// heldBy reports whether the rate is about what so many bytes in flight allow.
// Far above that, the round trip was not measured under the same conditions.
func (e *Evidence) heldBy(bytes float64) bool {
	if e.RoundTrip == 0 {
		return false
	}
	bound := bytes * e.directions() * 8 / 1e9 / e.RoundTrip.Seconds()
	return e.Gbps >= boundShare*bound && e.Gbps <= bound/boundShare
}

func (e *Evidence) roundTrip() time.Duration { return e.RoundTrip.Round(time.Microsecond) }

func shallowQueue(e *Evidence) *Advice {
	inFlight := e.inFlight()
	switch {
	case e.Soft && !e.IWARP && inFlight >= largestWindow:
	case e.Depth < deepestDepth && e.heldBy(inFlight):
		return &Advice{
			"depth", fmt.Sprintf("a depth of %d allows little more over a round trip of %v", e.Depth, e.roundTrip()),
			fmt.Sprintf("run again with -t %d", min(max(4*e.Depth, usualDepth), deepestDepth)),
		}
	case e.Depth*e.Conns < shallowDepth && inFlight < largestWindow:
		return &Advice{
			"depth", fmt.Sprintf("at a depth of %d the sender waits for acknowledgements", e.Depth),
			fmt.Sprintf("run again with -t %d", usualDepth),
		}
	}
	return nil
}

func narrowBuffer(e *Evidence) *Advice {
	// The soft provider's window is a third of the buffer, which Linux doubles.
	where, side := e.where(func(s Side) bool { return s.smallBuffer() && e.heldBy(float64(s.Buffer)*2/3) })
	if !e.Soft || where == "" {
		return nil
	}
	return raiseBuffer(fmt.Sprintf("the socket buffer %s is limited to %s, too little for a round trip of %v",
		where, size.Bytes(side.Buffer).Rounded(), e.roundTrip()))
}

func (e *Evidence) busy() bool { return max(e.cores(e.Client), e.cores(e.Server)) >= busyCores }

func offloadOff(e *Evidence) *Advice {
	where, side := e.where(func(s Side) bool { return s.OffloadOff })
	if !e.Soft || e.Loopback || where == "" || !e.busy() {
		return nil
	}
	return &Advice{
		"offload", "a core is busy, and the card's checksum or receive offload is off " + where,
		fmt.Sprintf("sudo ethtool -K %s tx on gso on gro on", side.device()),
	}
}

// packetBound reports whether a core is busy with packets that could be larger.
func (e *Evidence) packetBound() bool { return e.MTU < largestMTU && e.Size > e.MTU && e.busy() }

func cappedMTU(e *Evidence) *Advice {
	roomy := min(e.Client.InterfaceMTU, e.Server.InterfaceMTU) >= 2*e.MTU+roceHeaders
	if !e.MTUCapped || !e.packetBound() || !roomy {
		return nil
	}
	return &Advice{"mtu", fmt.Sprintf("-m holds packets to %d bytes, and both interfaces carry more", e.MTU), "run again without -m"}
}

func smallFrames(e *Evidence) *Advice {
	where, side := e.where(func(s Side) bool { return s.InterfaceMTU > 0 && s.InterfaceMTU < largestMTU+roceHeaders })
	if !e.Soft || e.Loopback || e.MTUCapped || where == "" || !e.packetBound() {
		return nil
	}
	return &Advice{
		"mtu", fmt.Sprintf("a core is busy with packets of %d bytes; if every switch takes jumbo frames, raise the MTU %s", e.MTU, where),
		fmt.Sprintf("sudo ip link set dev %s mtu 9000", side.device()),
	}
}

// fewConnections is for devices only: the soft provider's connections to one peer
// share a window.
func fewConnections(e *Evidence) *Advice {
	if e.Soft || e.Op == "atomic" || !e.heldBy(e.inFlight()) {
		return nil
	}
	return &Advice{
		"connections", fmt.Sprintf("even a depth of %d allows little more over a round trip of %v", e.Depth, e.roundTrip()),
		fmt.Sprintf("run again with -q %d", 4*e.Conns),
	}
}

var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

// device is the interface's name for a command that people paste into a shell. The
// server's came over the network.
func (s Side) device() string { return cmp.Or(plainName.FindString(s.Interface), "INTERFACE") }
