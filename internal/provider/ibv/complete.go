//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// complete turns a completion from cq into done, and reports whether it is for
// the program to see.
func (qp *queuePair) complete(cq *completionQueue, wc *abi.WC, done *work.Completion) bool {
	isRecv := tag(wc.ID)&recvTag != 0
	outcome := statusOf(wc, isRecv)
	if outcome != work.Success && qp.Err() == nil {
		qp.diagnose(cq, wc, outcome)
	}

	qp.mu.Lock()
	var request posted
	var ok bool
	switch t := tag(wc.ID); {
	case t&probeTag != 0:
		qp.keepalive.probing = false
	case isRecv:
		request, ok = qp.recvs.retire(t)
	default:
		request, ok = qp.sends.retire(t)
	}
	qp.keepalive.busy = qp.keepalive.busy || ok
	var errno int32
	if request.op == work.Read && qp.port.iwarp {
		errno = qp.finishRead()
	}
	qp.mu.Unlock()
	if errno != 0 { // it was checked when it was posted, so the connection has ended
		qp.port.readAsyncEvents()
		qp.abort(qp.explainSilentFailure())
	}

	*done = work.Completion{ID: request.id, QP: qp.number, Op: request.op, Status: outcome}
	if isRecv && outcome == work.Success {
		putReceived(done, wc)
	}
	return ok && (!request.unsignaled || outcome != work.Success)
}

// statusOf gives a failed receive this end's view. rxe reports what it told the sender.
func statusOf(wc *abi.WC, isRecv bool) work.Status {
	switch outcome := work.Status(wc.Status); {
	case isRecv && outcome == work.RemoteInvalidRequest:
		return work.LocalLength
	case isRecv && outcome == work.RemoteAccess:
		return work.LocalAccess
	default:
		return outcome
	}
}

func putReceived(done *work.Completion, wc *abi.WC) {
	done.Len, done.Op = wc.Len, work.Opcode(wc.Opcode)
	done.With = work.With(wc.Flags) & (work.WithImm | work.WithInvalidate)
	switch done.With {
	case work.WithImm:
		done.Imm = networkOrder(wc.Imm)
	case work.WithInvalidate:
		done.Imm = wc.Imm
	}
}
