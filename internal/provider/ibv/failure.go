//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"fmt"
	"io"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// ackGrace is for acknowledgements that a disconnection overtook, as it travels apart.
const ackGrace = 20 * time.Millisecond

// abort fails the queue pair and tells its owner, unless it has failed already.
func (qp *queuePair) abort(cause error) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.err == nil && qp.cfg.OnFailure != nil {
		go qp.cfg.OnFailure()
	}
	qp.stop(cause)
}

func (qp *queuePair) stop(cause error) {
	if qp.err == nil {
		qp.err = cause
		qp.keepalive.stop()
		qp.flush()
	}
}

func (qp *queuePair) flush() {
	if !qp.draining {
		verbs.modifyQP(qp.raw, &abi.QPAttr{State: abi.IBV_QPS_ERR}, abi.IBV_QP_STATE)
	}
}

// diagnose fails the queue pair over its first failed completion, which came from cq.
func (qp *queuePair) diagnose(cq *completionQueue, wc *abi.WC, outcome work.Status) {
	if outcome != work.Flushed {
		qp.abort(qp.explainStatus(wc, outcome))
		return
	}
	// A flush is an echo. Its cause may be waiting in the other queue, or be an event.
	for _, other := range []*completionQueue{qp.sendCQ, qp.recvCQ} {
		if other != cq && other.mu.TryLock() { // whoever holds it is polling it
			other.drainLocked()
			other.mu.Unlock()
		}
	}
	qp.port.readAsyncEvents()
	qp.abort(qp.explainSilentFailure())
}

func (qp *queuePair) explainStatus(wc *abi.WC, outcome work.Status) error {
	p, info := qp.port, qp.describe()
	switch outcome {
	case work.RetryExceeded:
		return fmt.Errorf("%w (%v reported retry exceeded; %s)", provider.Explain(outcome, info), p, p.lossAdvice())
	case work.RNRRetryExceeded, work.RemoteAccess, work.LocalAccess, work.LocalLength,
		work.RemoteInvalidRequest, work.RemoteOperation, work.BadResponse:
		return fmt.Errorf("%w%s", provider.Explain(outcome, info), p.iwarpRules())
	}
	return fmt.Errorf("%w: %v reported %q (vendor code %#x) on the connection to %s; dmesg may say more%s",
		provider.ErrProtocol, p, verbs.statusText(wc.Status), wc.VendorErr, info.Remote, p.iwarpRules())
}

// explainSilentFailure is for a queue pair that the device stopped, giving no
// cause. iWARP does so when its TCP connection closes, and rxe on refusing a request.
func (qp *queuePair) explainSilentFailure() error {
	if qp.port.iwarp {
		return io.EOF
	}
	return fmt.Errorf("%w to %s: %v stopped the connection, as it does over a wrong key, range or right, or when its interface goes down",
		provider.ErrAccess, qp.describe().Remote, qp.port)
}

func (p *port) lossAdvice() string {
	if p.hasOnlyRoCEv1() {
		return "it has only RoCE v1, which crosses no router, and needs one MTU on every hop and flow control under load"
	}
	if p.ethernet {
		return "RoCE needs UDP 4791 open both ways, one MTU on every hop, and PFC or ECN under load"
	}
	return "both ports must be active on one fabric, in one partition"
}

// iwarpRules is the end of an error message: what works elsewhere and breaks iWARP.
func (a *adapter) iwarpRules() string {
	if !a.iwarp {
		return ""
	}
	return " (on iWARP a message must find a receive already posted, and the dialer must send first)"
}

// peerDisconnected ends the queue pair with cause, unless it turns out to have
// failed first: a peer whose request we refused disconnects too.
func (qp *queuePair) peerDisconnected(cause error) {
	defer close(qp.hungUp)
	if qp.drain(); qp.awaitsAcks() {
		time.Sleep(ackGrace)
	}
	qp.noticeStop()
	qp.abort(cause)
}

// noticeStop takes in what has completed, and fails the queue pair if the device has stopped it.
func (qp *queuePair) noticeStop() {
	stopped := qp.stoppedByDevice()
	if qp.drain(); stopped {
		qp.port.readAsyncEvents()
		qp.abort(qp.explainSilentFailure())
	}
}

func (qp *queuePair) awaitsAcks() bool {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.err == nil && qp.outstandingSends() > 0
}

func (qp *queuePair) stoppedByDevice() bool {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	var attr abi.QPAttr
	if qp.err != nil || verbs.queryQP(qp.raw, &attr, abi.IBV_QP_STATE, new(abi.QPInitAttr)) != 0 {
		return false
	}
	// cxgb4 goes through SQD to INIT when TCP closes (c4iw_modify_qp).
	return attr.State == abi.IBV_QPS_ERR || qp.port.iwarp && qp.connected && attr.State != abi.IBV_QPS_RTS
}
