package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

const (
	// The retransmit timer's floor is low only on a path that has just lost
	// something. Elsewhere a late ACK is more likely a busy peer.
	lossyFloor, cleanFloor = time.Millisecond, 5 * time.Millisecond
	lossMemory             = time.Second

	// minTries keeps us from blaming the peer when this process was the one stopped.
	minTries   = 3
	maxBackoff = 12 // doublings
	// maxHold is how long unanswered packets may keep other queue pairs off a link.
	maxHold = 200 * time.Millisecond
	// longOverdue is later than a peer that is merely busy usually answers.
	longOverdue = 50 * time.Millisecond
	// maxRNRWait bounds how far a long stall stretches the wait that the peer asked for.
	maxRNRWait = 50 * time.Millisecond
)

// recovery is a requester's state for loss and for receivers that are not ready.
type recovery struct {
	waitingSince mono.Time // for progress
	lossyUntil   mono.Time

	wentBack     bool // to oldest, so more signs of the same loss are ignored
	repeatedUpTo seq
	stalls       stalls

	timeouts int // since the last progress
	// backoff outlasts progress, until a round trip is timed: the path may have slowed.
	backoff    int
	probeDue   bool
	probedUpTo seq // what had been sent at the last timeout

	paused, single bool // wait after RNR; try with one packet
	rnrs           int
	rnrSince       mono.Time
	rnrLatest      mono.Time
}

// NotReadyFor returns for how long the peer has refused the oldest packet for want of a receive.
func (qp *QP) NotReadyFor() time.Duration {
	if rec := &qp.req.recovery; rec.rnrs > 0 {
		return rec.rnrLatest.Sub(rec.rnrSince)
	}
	return 0
}

// progressed notes that oldest has moved.
func (r *requester) progressed(now mono.Time) {
	rec := &r.recovery
	rec.waitingSince, rec.timeouts, rec.rnrs = now, 0, 0
	rec.wentBack, rec.probeDue, rec.paused, rec.single = false, false, false, false
	r.deadline = mono.Never
	if r.oldest.seq < r.next.seq {
		r.setDeadline(now, r.timeout(now))
	}
}

func (r *requester) timeout(now mono.Time) time.Duration {
	floor := cleanFloor
	if now < r.recovery.lossyUntil {
		floor = lossyFloor
	}
	timeout := r.qp.link.rtt.timeout(floor)
	return min(timeout<<r.recovery.backoff, max(timeout, r.qp.cfg.Timeout/16))
}

// lost handles a loss that the peer has shown. Such a path is lossy rather than slow.
func (r *requester) lost(now mono.Time) {
	r.recovery.backoff = 0
	r.goBack(now)
}

// goBack repeats everything from oldest on, with a smaller window.
func (r *requester) goBack(now mono.Time) {
	rec := &r.recovery
	if rec.wentBack || rec.paused {
		return
	}
	rec.wentBack, rec.repeatedUpTo, rec.probedUpTo, rec.lossyUntil = true, r.sent, 0, now.Add(lossMemory)
	rec.stalls.note(now, r.psn(r.oldest.seq), int(r.probeEnd()-r.oldest.seq), r.qp.link)
	r.window.shrink()
	r.restart()
}

// restart transmits from oldest again. The timer starts with the first packet,
// which may have to wait for the link.
func (r *requester) restart() {
	r.rewind()
	r.deadline, r.recovery.probeDue = mono.Never, false
	r.qp.sched.wakeSender(r.qp)
}

// pause waits after an RNR NAK. The wait grows with the stall, so that a
// receiver which stays away costs little and one that returns is found soon.
func (r *requester) pause(now mono.Time, asked time.Duration) {
	rec := &r.recovery
	if rec.paused {
		return
	}
	r.qp.Stats.RNRs++
	if limit := r.qp.cfg.RNRRetries; limit != RetryForever && rec.rnrs >= limit {
		r.fail(r.oldest.seq, work.RNRRetryExceeded)
		return
	}
	if rec.rnrs++; rec.rnrs == 1 {
		rec.rnrSince = now
	}
	rec.paused, rec.single, rec.rnrLatest = true, true, now
	rec.wentBack, rec.probeDue, rec.timeouts, rec.probedUpTo = false, false, 0, 0
	r.rewind()
	r.setDeadline(now, max(asked, min(now.Sub(rec.rnrSince)/4, maxRNRWait)))
}

// expire ends a pause, or handles an overdue acknowledgement.
//
// Most timeouts are a peer that was not scheduled, so the first repeats only the
// oldest packet. The answer shows whether the rest arrived (RFC 5682's idea).
func (r *requester) expire(now mono.Time) {
	rec := &r.recovery
	if rec.paused {
		rec.paused, rec.waitingSince = false, now
		r.restart()
		return
	}
	r.qp.Stats.Timeouts++
	if now.Sub(rec.waitingSince) >= longOverdue {
		r.qp.alive.reportSilence(now)
	}
	switch {
	case now.Sub(rec.waitingSince) >= r.qp.cfg.Timeout && rec.timeouts >= minTries:
		r.fail(r.oldest.seq, work.RetryExceeded)
	case rec.timeouts == 0 && r.oldest.seq < rec.probedUpTo && !rec.wentBack && r.queue.At(0).Op.Fetches():
		// A fetch's response says nothing of those after it, so probes would find them one by one.
		r.goBack(now)
	case rec.timeouts >= minTries && now.Sub(rec.waitingSince) >= maxHold && !rec.single && r.qp.link.senders.Len() > 0:
		rec.single = true // its peer may be gone, and others need the link's window
		r.restart()
	default:
		rec.timeouts++
		rec.probeDue, rec.probedUpTo = true, r.next.seq
		rec.backoff = min(rec.backoff+1, maxBackoff)
		r.setDeadline(now, r.timeout(now))
		r.qp.sched.wakeControl(r.qp)
	}
}
