//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"fmt"
	"net"
	"runtime"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// flushGrace is how long a device may take to flush a queue.
const flushGrace = 20 * time.Millisecond

// Fail waits for the flush of unsignaled requests, which a device carries out in the background.
// Only the first flushed completion shows which of them had succeeded, and Close would lose it.
func (qp *queuePair) Fail() {
	qp.mu.Lock()
	qp.stop(provider.ErrFailedHere)
	qp.mu.Unlock()
	qp.awaitFlush(flushGrace, qp.hasUnsignaled)
}

// Shutdown closes iWARP's TCP connection as rdma_disconnect does, by the state SQD (ucma_shutdown).
// The error state would reset it.
func (qp *queuePair) Shutdown() {
	qp.mu.Lock()
	if qp.port.iwarp && qp.connected && qp.err == nil {
		qp.err, qp.draining = net.ErrClosed, true
		qp.keepalive.stop()
		verbs.modifyQP(qp.raw, &abi.QPAttr{State: abi.IBV_QPS_SQD}, abi.IBV_QP_STATE)
		qp.mu.Unlock()
		qp.awaitHangUp()
		qp.mu.Lock()
		if qp.draining = false; !qp.closed {
			qp.flush()
		}
	}
	qp.stop(net.ErrClosed)
	qp.mu.Unlock()
	qp.awaitFlush(flushGrace, qp.hasWork)
}

func (qp *queuePair) awaitHangUp() {
	select {
	case <-qp.hungUp:
	case <-time.After(disconnectWait):
	}
}

func (qp *queuePair) awaitFlush(patience time.Duration, waiting func() bool) {
	for start := time.Now(); waiting() && time.Since(start) < patience; runtime.Gosched() {
		qp.drain()
	}
}

func (qp *queuePair) hasUnsignaled() bool {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	for i := range qp.sends.posted.Len() {
		if qp.sends.posted.At(i).unsignaled {
			return !qp.closed
		}
	}
	return false
}

func (qp *queuePair) hasWork() bool {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return !qp.closed && qp.sends.posted.Len()+qp.recvs.posted.Len() > 0
}

// Close leaves the device's part to the background if that can no longer touch memory: when all work
// is flushed, or the queue pair was never connected. Destroying is a command to a card's firmware. On
// iWARP it also waits until an unanswered dial has timed out in TCP (iw_cm_connect, irdma_destroy_qp).
func (qp *queuePair) Close() (err error) {
	qp.closeOnce.Do(func() {
		qp.mu.Lock()
		qp.stop(net.ErrClosed)
		qp.mu.Unlock()
		qp.drain()
		busy := qp.hasWork()
		qp.mu.Lock()
		qp.closed = true
		connected, draining := qp.connected, qp.draining
		qp.mu.Unlock()

		qp.leaveCQs()
		qp.port.locked(func() { delete(qp.port.qps, qp) })
		if busy && connected {
			err = qp.destroy()
			return
		}
		held := []*lifetime{&qp.pd.life, &qp.sendCQ.life, &qp.recvCQ.life}
		for _, l := range held {
			l.hold()
		}
		go func() {
			if draining {
				qp.awaitHangUp()
			}
			_ = qp.destroy(held...)
		}()
	})
	return err
}

func (qp *queuePair) destroy(held ...*lifetime) error {
	defer close(qp.destroyed)
	err := status(func() int32 { return verbs.destroyQP(qp.raw) })
	qp.drain() // the rest of the flush would take others' room
	qp.sends.free()
	qp.recvs.free()
	for _, l := range held {
		l.release()
	}
	if err != nil {
		return fmt.Errorf("close a queue pair on %v: %w", qp.port, err)
	}
	return nil
}

// awaitDestroyed returns at once unless Close has been called.
func (qp *queuePair) awaitDestroyed() {
	qp.mu.Lock()
	closed := qp.closed
	qp.mu.Unlock()
	if closed {
		<-qp.destroyed
	}
}
