//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// checksPerTimeout makes an idle connection's failure at most a fifth late.
const checksPerTimeout = 16

// A keepalive gives the device something to retry on an idle connection, and
// notices failures when nobody polls. The queue pair's lock guards it.
type keepalive struct {
	timer    *time.Timer
	interval time.Duration
	busy     bool // the program's work has completed since the last check
	probing  bool
	behind   tag // the request that was posted next after the probe
	// aloneFor counts the checks that a probe with nothing ahead of it has been out.
	aloneFor int
}

func (k *keepalive) stop() {
	if k.timer != nil {
		k.timer.Stop()
	}
}

// keepAlive starts the checks, once the peer is known to be connected.
func (qp *queuePair) keepAlive(patience time.Duration) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if k := &qp.keepalive; qp.err == nil && patience > 0 {
		k.interval = patience / checksPerTimeout
		k.timer = time.AfterFunc(k.interval, qp.check)
	}
}

func (qp *queuePair) check() {
	qp.mu.Lock()
	k := &qp.keepalive
	busy := k.busy
	k.busy = false
	if qp.err == nil {
		k.timer.Reset(k.interval)
	}
	qp.mu.Unlock()
	if !busy {
		qp.drain()
		qp.probe()
	}
	if qp.probeOverdue() {
		qp.abort(provider.Explain(work.RetryExceeded, qp.describe()))
	}
}

// probeOverdue is our own deadline, as a card may stretch each try to four times
// what it was told. A probe behind other work may just be waiting for a receive.
func (qp *queuePair) probeOverdue() bool {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	k := &qp.keepalive
	if !k.probing || int32(k.behind-qp.sends.oldest) > 0 {
		k.aloneFor = 0
		return false
	}
	k.aloneFor++
	return k.aloneFor > checksPerTimeout*3/2 // the device's own verdict says more
}

// probe posts a WRITE of nothing, which needs no key and which the peer's program
// never sees, unless the last one is still on its way.
func (qp *queuePair) probe() {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.err != nil || qp.keepalive.probing {
		return
	}
	q := &qp.sends
	q.putSegments(0, nil)
	q.chain[0] = abi.SendWR{
		ID: uint64(tag(qp.serial)<<32 | probeTag), SGEs: address(&q.sges[0]), Opcode: abi.IBV_WR_RDMA_WRITE, Flags: abi.IBV_SEND_SIGNALED,
	}
	if qp.port.iwarp {
		qp.port.adaptToIWARP(&q.chain[0])
	}
	if taken, _ := q.submit(1); taken == 1 {
		qp.keepalive.probing, qp.keepalive.aloneFor, qp.keepalive.behind = true, 0, q.nextTag()
	}
}

// reachPeer returns once the peer's device has acknowledged a probe.
func (qp *queuePair) reachPeer(ctx context.Context) error {
	qp.probe()
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		qp.sendCQ.drain()
		qp.mu.Lock()
		probing, err := qp.keepalive.probing, qp.err
		qp.mu.Unlock()
		if err != nil || !probing {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
