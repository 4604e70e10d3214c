package rc

import (
	"cmp"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// unknownRTT is assumed until something has been timed.
const unknownRTT = 10 * time.Millisecond

// An rttEstimator estimates a path's round-trip time as RFC 6298 does. The path's queue pairs
// share it, since each waits behind the others' packets.
type rttEstimator struct {
	smoothed, variation time.Duration
	least               time.Duration // the path's own, with empty queues; zero if it is unknown
	measured            bool

	// A route can get longer. So when a period ends, least becomes the least of that period.
	leastOfPeriod time.Duration
	periodEnd     mono.Time
}

// leastRTTPeriod is long enough for a busy path to have had an empty queue.
const leastRTTPeriod = time.Minute

// seed sets an estimate that the first measurement replaces.
func (r *rttEstimator) seed(rtt time.Duration) {
	if rtt == 0 {
		rtt = unknownRTT
	} else {
		r.lower(rtt)
	}
	if !r.measured {
		r.smoothed, r.variation = rtt, rtt/2
	}
}

func (r *rttEstimator) lower(rtt time.Duration) {
	if r.least == 0 || rtt < r.least {
		r.least = rtt
	}
}

func (r *rttEstimator) measure(now mono.Time, rtt time.Duration) {
	if now >= r.periodEnd {
		r.least, r.leastOfPeriod, r.periodEnd = cmp.Or(r.leastOfPeriod, r.least), rtt, now.Add(leastRTTPeriod)
	}
	r.leastOfPeriod = min(r.leastOfPeriod, rtt)
	if r.lower(rtt); !r.measured {
		r.measured, r.smoothed, r.variation = true, rtt, rtt/2
	}
	diff := rtt - r.smoothed
	r.variation += (diff.Abs() - r.variation) / 4
	r.smoothed += diff / 8
}

func (r *rttEstimator) rto(margin time.Duration) time.Duration {
	return r.smoothed + max(4*r.variation, margin)
}

// queueing reports whether packets spend most of their round trip in a queue. The margin is for a
// peer whose process runs late.
func (r *rttEstimator) queueing() bool {
	const margin = 2 * time.Millisecond
	return r.measured && r.smoothed > 2*r.least+margin
}

// An rttSampler measures the round trip of one packet at a time.
type rttSampler struct {
	running          bool
	probed, skipNext bool // see recordProbe
	timed            seq
	sentAt           mono.Time
}

func (t *rttSampler) start(now mono.Time, s seq) {
	if !t.running {
		*t = rttSampler{running: true, timed: s, sentAt: now}
	}
}

// cancel discards the sample at go-back-N. The ACK could be for either transmission (Karn's
// algorithm).
func (t *rttSampler) cancel() { t.running = false }

// recordProbe notes that an ACK may be for a probe, and would add the timeout to the estimate. That
// goes for the next one, and for the timed packet's, which may be late because earlier ones were
// lost. Only those between them are sure to be for originals. A READ or an atomic has none of those.
func (t *rttSampler) recordProbe(op work.Opcode) {
	t.running, t.probed, t.skipNext = t.running && !op.HasResponse(), true, true
}

// sampleRTT measures the round trip, now that the packets before s are acknowledged.
//
// An ACK that stops short of the timed packet is for one that was sent no later, so it shows how
// long a round trip takes at least. On a slow link that is the only news: the timed packet is at
// the end of a burst, which overflows the queue. Responses to READs are left out: they come in
// bursts of their own, whose first packets would end the backoff too soon.
func (r *requester) sampleRTT(now mono.Time, s seq) {
	if w := &r.windowSampler; w.running && s > w.timed {
		w.running = false
		r.qp.path.recordWindowUse(now.Sub(w.sentAt))
	}
	t, rtt := &r.rttSampler, &r.qp.path.rtt
	if !t.running {
		return
	}
	t.running = s <= t.timed
	switch elapsed := now.Sub(t.sentAt); {
	case t.skipNext, t.probed && !t.running:
		t.skipNext = false
	case !t.running, elapsed > rtt.smoothed && r.rdAtomics.Len() == 0:
		rtt.measure(now, elapsed)
		r.recovery.backoff = 0
	}
}
