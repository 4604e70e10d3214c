package rc

import "github.com/verbena-rdma/verbena/internal/roce/work"

// A local operation, such as binding a window, sends nothing. It runs when all before it have
// completed, as rxe's invalidations do (rxe_wqe_is_fenced in rxe_req.c), and nothing after it
// starts until it has finished. A WQE with a fault waits in just that way, so these two stand in
// sendWQE.fault, and other requests pay nothing for them.
const (
	localWaiting work.Status = 0xff - iota
	localRunning
)

// runLocal runs the local operation at the head of the queue. A failure becomes its fault.
func (r *requester) runLocal(wqe *sendWQE) {
	switch status, finished := r.qp.host.(work.LocalHost).RunLocal(&wqe.Request); {
	case status != work.Success:
		wqe.fault = status
	case finished:
		r.retireLocal()
	default:
		wqe.fault = localRunning
	}
}

// retireLocal completes the local operation at the head of the queue. It has a seq like any WQE,
// but takes no PSN. Nothing is in flight, so the count of PSNs can be moved under it.
func (r *requester) retireLocal() {
	r.qp.cfg.LocalPSN = r.qp.cfg.LocalPSN.Add(-1)
	r.retireUnacknowledged()
}

// retireUnacknowledged passes the oldest seq, for which no response will come.
func (r *requester) retireUnacknowledged() {
	wqe := r.queue.At(0)
	r.oldest = wqe.positionAt(r.oldest.seq + 1)
	if r.next, r.unsent = r.oldest, r.oldest.seq; r.oldest.seq < wqe.end {
		return
	}
	if wqe.Flags&work.Signaled != 0 {
		r.qp.host.CompleteSend(wqe.ID, work.Success, wqe.Op, uint32(wqe.Len()))
	}
	wqe.Release(&r.qp.sglPool)
	r.queue.Drop()
}

// FinishLocal completes the operation that [work.LocalHost.RunLocal] left unfinished.
func (qp *QP) FinishLocal() {
	if r := &qp.req; !qp.failed {
		if r.retireLocal(); !r.failIfFaulty() {
			qp.sched.wakeRequester(qp)
		}
	}
}
