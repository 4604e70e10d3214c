package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const (
	// packetOverhead is the bytes on the wire beyond a packet's payload: the BTH, the ICRC, UDP,
	// IPv4, and Ethernet with its preamble and gap.
	packetOverhead = 12 + 4 + 8 + 20 + 38
	// pacedTrainBytes is enough data to be worth a system call.
	pacedTrainBytes = 32 << 10
	// A paced requester sets AckReq this often, so that its retransmission timer does not expire.
	pacedAckReqInterval = 200 * time.Microsecond

	// A card expects a CNP every few microseconds, cuts little for each, and regains its rate in
	// less than a millisecond. So a congested socket sends it a burst in each interval. Sending takes
	// time from reading, so only maxCNPBursts queue pairs get one.
	cnpBurst, maxCNPBursts = 4, 4
	cnpBurstInterval       = 200 * time.Microsecond
)

// A pacer spaces a queue pair's requests and responses at the rate that DCQCN allows (Zhu et al.,
// SIGCOMM 2015). ACKs, CNPs and probes are not paced.
type pacer struct {
	limited bool      // a rate limit applied at the latest CNP or packet
	resume  mono.Time // nothing is sent before this
	waiting bool      // for resume, with the timer set
	meter   congestion.Meter

	reaction      *congestion.Reaction // nil until the first CNP
	busyUntil     mono.Time            // when a link at the allowed rate would finish all that was sent
	remainder     float64              // of a nanosecond
	lastAckReq    mono.Time
	responderLast bool // the latest paced packet was a response
}

// A notifier is DCQCN's notification point: it answers ECN-marked packets with CNPs.
type notifier struct {
	congestion.Notification
	flow       wire.Flow
	burstUntil mono.Time // the end of the interval of its latest burst
	due        int       // CNPs to send
}

// Marked records that p, which the caller is about to pass to Receive, has the ECN mark Congestion
// Experienced.
func (qp *QP) Marked(now mono.Time, p *wire.Packet) {
	if qp.failed {
		return
	}
	qp.Stats.Marked++
	if qp.cfg.DCQCN == nil || p.Op == wire.Ack || p.Op == wire.CNP { // those are not paced, so a CNP would not slow them
		return
	}
	qp.startNotifier()
	qp.notifier.Mark()
	qp.notifyIfDue(now)
	qp.sched.timers.setNoLater(qp, qp.notifier.Deadline())
}

// Congested records that p, which the caller is about to pass to Receive, comes from a socket whose
// queue is in that state. It is for peers that have no window to keep them from filling it.
//
// No switch marks those packets, so the queue itself draws CNPs. Not for rxe, which is recognised
// by its clear MigReq bit: it has no DCQCN, and its older versions do not check a packet's transport
// (check_type_state in rxe_recv.c).
func (qp *QP) Congested(now mono.Time, p *wire.Packet, state congestion.SocketState) {
	if qp.failed || p.Op.Has(wire.IsResponse) || p.Op == wire.CNP {
		return
	}
	if state == congestion.Overflowing {
		qp.resp.recordOverflow(now)
	}
	if qp.cfg.DCQCN == nil || !p.Migrated {
		return
	}
	s := qp.sched
	if now >= s.burstsUntil {
		s.bursts, s.burstsUntil = 0, now.Add(cnpBurstInterval)
	}
	if qp.startNotifier(); s.bursts < maxCNPBursts && qp.notifier.burstUntil != s.burstsUntil {
		s.bursts++
		qp.notifier.due, qp.notifier.burstUntil = cnpBurst, s.burstsUntil
		qp.enqueue(&s.cnps, inCNPs)
	}
}

// Overflowed records that p, which the caller is about to pass to Receive, was in a socket's queue when
// that overflowed. The peer's later packets may have been dropped.
func (qp *QP) Overflowed(now mono.Time, p *wire.Packet) {
	if !qp.failed && !p.Op.Has(wire.IsResponse) && p.Op != wire.CNP {
		qp.resp.doubtTail(now)
	}
}

func (qp *QP) startNotifier() {
	if qp.notifier == nil {
		qp.notifier = &notifier{flow: qp.path.noGSO}
		qp.notifier.flow.TrafficClass = wire.Capable(uint8(qp.cfg.DCQCN.CNPDSCP) << 2)
	}
}

func (qp *QP) notifyIfDue(now mono.Time) {
	if qp.notifier != nil && qp.notifier.Take(now, qp.cfg.DCQCN) {
		qp.notifier.due = max(qp.notifier.due, 1)
		qp.enqueue(&qp.sched.cnps, inCNPs)
	}
}

// FillCNPs adds only the CNPs that are due. Fill does that too. Call it directly while PFC has
// paused the data's priority, because CNPs have a priority of their own.
func (s *Scheduler) FillCNPs(out *wire.Batch) {
	for s.cnps.Len() > 0 {
		for qp := *s.cnps.At(0); !qp.failed && qp.notifier.due > 0; qp.notifier.due-- {
			if p := wire.NewCNP(); !qp.emit(out, &qp.notifier.flow, &p, true) {
				return
			}
			qp.Stats.CNPsSent++
		}
		dequeue(&s.cnps, inCNPs)
	}
}

func (qp *QP) receiveCNP(now mono.Time) {
	pc := &qp.pacer
	if qp.cfg.DCQCN == nil {
		qp.Stats.CNPsIgnored++
		return
	}
	qp.Stats.CNPsHandled++
	if pc.reaction == nil {
		pc.reaction = congestion.NewReaction(qp.cfg.DCQCN, qp.cfg.LineRate)
	}
	pc.reaction.Notify(now, pc.meter.Rate(now, qp.lineBytes()))
	pc.limited, pc.busyUntil = true, max(pc.busyUntil, now) // credit from idle time would undo the cut
}

// Limit returns the rate that DCQCN allows in bits per second, counting every header,
// or zero if it sets no limit; and how often it has cut the rate.
func (qp *QP) Limit(now mono.Time) (rate float64, cuts uint64) {
	if r := qp.pacer.reaction; r != nil {
		rate = r.Rate(now)
		cuts = r.Cuts
	}
	return rate, cuts
}

func (qp *QP) lineBytes() uint64 { return qp.Stats.BytesSent + packetOverhead*qp.Stats.PacketsSent }

// meterRate samples the sending rate, which stands in for an unknown line rate at a CNP. It is
// called before requests or responses are sent.
func (qp *QP) meterRate(now mono.Time) {
	qp.pacer.meter.Note(now, qp.lineBytes(), qp.path.rtt.smoothed)
}

// mustWait reports whether it is too early for a packet, and if so sets the timer.
func (qp *QP) mustWait(now mono.Time) bool {
	pc := &qp.pacer
	if now >= pc.resume {
		return false
	}
	pc.waiting = true
	qp.sched.timers.setNoLater(qp, pc.resume)
	return true
}

func (qp *QP) congestionDeadline() mono.Time {
	deadline := mono.Never
	if qp.pacer.waiting {
		deadline = qp.pacer.resume
	}
	if qp.notifier != nil {
		deadline = min(deadline, qp.notifier.Deadline())
	}
	return deadline
}

func (qp *QP) expireCongestion(now mono.Time) {
	if qp.notifyIfDue(now); !qp.pacer.waiting || now < qp.pacer.resume {
		return
	}
	qp.pacer.waiting = false
	if qp.req.next.seq < qp.req.posted.seq {
		qp.sched.wakeRequester(qp)
	}
	if qp.resp.nextResource < qp.resp.resources.Len() {
		qp.sched.wakeResponder(qp)
	}
}

// A pacing is the state of a pacer after one more packet. The zero value means no limit.
type pacing struct {
	busyUntil, resume mono.Time
	remainder         float64
}

// pacingAfter returns the state that sending payload bytes now would lead to. A sender that a late
// timer delayed may catch up by at most TimerSlack. A sender that is ahead of its rate waits a
// little longer than it must, so that it can then send a whole train.
func (qp *QP) pacingAfter(now mono.Time, payload int) pacing {
	pc, slack := &qp.pacer, qp.cfg.TimerSlack
	rate := pc.reaction.Rate(now)
	if rate == 0 {
		return pacing{}
	}
	perByte := 8 * float64(time.Second) / rate
	sendTime := float64(payload+packetOverhead)*perByte + pc.remainder
	after := pacing{busyUntil: max(pc.busyUntil, now.Add(-slack)) + mono.Time(sendTime), remainder: sendTime - float64(mono.Time(sendTime))}
	if after.busyUntil > now {
		after.resume = after.busyUntil.Add(min(slack/8, time.Duration(pacedTrainBytes*perByte)))
	}
	return after
}

// pacingNeedsAckReq reports whether a request must set AckReq, because pacing delays the next
// packet beyond pacedAckReqInterval.
func (qp *QP) pacingNeedsAckReq(now mono.Time, payload int) bool {
	return qp.pacingAfter(now, payload).resume.Sub(qp.pacer.lastAckReq) > pacedAckReqInterval
}

// recordPaced updates the pacer for p, which was sent under a rate limit.
func (qp *QP) recordPaced(now mono.Time, p *wire.Packet) {
	pc, after := &qp.pacer, qp.pacingAfter(now, len(p.Payload))
	pc.limited, pc.busyUntil, pc.resume, pc.remainder = after.busyUntil != 0, after.busyUntil, after.resume, after.remainder
	pc.responderLast = p.Op.Has(wire.IsResponse)
	if p.AckReq {
		pc.lastAckReq = now
	}
	pc.reaction.Sent(now, len(p.Payload)+packetOverhead, after.resume != 0)
}

// yieldsToRequester reports whether the responder should let the requester send first. The
// scheduler serves responders first, so they would otherwise take all of a limited rate.
func (qp *QP) yieldsToRequester() bool {
	yields := qp.pacer.responderLast && qp.queued&(inRequesters|inPriority) != 0
	qp.pacer.responderLast = false
	return yields
}
