package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const (
	// Some drivers and tunnels silently drop or corrupt GSO batches ([wire.Train]), yet pass
	// single packets. The symptom is loss after loss, with only the loss probes arriving. After
	// more than maxGSOLosses of those in a row, the path stops using GSO for noGSODuration.
	maxGSOLosses  = 5
	noGSODuration = 30 * time.Second
)

// A Path is the route to one peer socket. Its queue pairs share one window, because they share
// that socket's receive buffer.
type Path struct {
	Flow wire.Flow
	// noGSO is the same flow, for packets that must not join a train.
	noGSO      wire.Flow
	noGSOUntil mono.Time

	window, inFlight int             // in bytes of cost; see minPacketCost
	requesters       fifo.Queue[*QP] // have packets to send, in round-robin order
	scheduled        bool            // it is in Scheduler.paths
	rtt              rttEstimator
	liveness         liveness
	lossesSinceSwap  int // gaps in a row that no late packet has closed
	windowEvidence   int // see recordWindowUse
}

// NewPath returns a path that keeps at most window bytes in flight.
func NewPath(flow wire.Flow, window int) *Path {
	path := &Path{Flow: flow, noGSO: flow, window: window}
	path.noGSO.MaxSegments = 1
	return path
}

// flow returns the flow for ordinary packets.
func (path *Path) flow(now mono.Time) *wire.Flow {
	if now < path.noGSOUntil {
		return &path.noGSO
	}
	return &path.Flow
}

// The window limits a path's rate if a packet that fills it can take no longer than with empty
// queues. Behind a slow link or a busy peer none can. Bursts and late timers delay most packets on
// any path, so a quick one weighs as much as quickSampleWeight others. Round trips below
// minLimitedRTT vary too much to tell.
const (
	minLimitedRTT                  = 2 * time.Millisecond
	quickSampleWeight, windowProof = 8, 128
)

// recordWindowUse weighs the RTT sample of a packet that filled the window.
func (path *Path) recordWindowUse(rtt time.Duration) {
	if least := path.rtt.least; least >= minLimitedRTT && rtt <= least+least/8 {
		path.windowEvidence = min(path.windowEvidence+quickSampleWeight, windowProof)
	} else {
		path.windowEvidence = max(path.windowEvidence-1, 0)
	}
}

// WindowLimit returns the window and the round trip while those limit the rate, and else zeros.
func (path *Path) WindowLimit() (window int, rtt time.Duration) {
	if path.windowEvidence < windowProof {
		return 0, 0
	}
	return path.window, path.rtt.least
}

// A gsoLossDetector counts consecutive losses, in one direction, between which only packets sent
// without GSO can have arrived.
type gsoLossDetector struct {
	at             wire.PSN
	maxGain, count int
}

// recordProbe records a loss probe, which is sent without GSO. Behind a queue it follows another
// single packet, that of stop-and-wait, and so takes the PSN further.
func (d *gsoLossDetector) recordProbe(first, end wire.PSN) {
	if first.Sub(d.at) == d.maxGain {
		d.maxGain = end.Sub(d.at)
	}
}

// recordLoss records a retransmission that starts at PSN at. The packets sent without GSO can
// advance the PSN by maxGain. If the next loss is further on than that, a train has arrived.
func (d *gsoLossDetector) recordLoss(now mono.Time, at wire.PSN, maxGain int, path *Path) {
	if gained := at.Sub(d.at); gained < 0 || gained > d.maxGain {
		d.count = 0
	}
	d.at, d.maxGain = at, maxGain
	if d.count++; d.count > maxGSOLosses {
		d.count, path.noGSOUntil = 0, now.Add(noGSODuration)
	}
}
