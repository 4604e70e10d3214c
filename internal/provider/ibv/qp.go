//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// inlineSizes are tried in turn, as no query tells a device's limit. More than 64
// bytes would double the locked memory of a ConnectX's send queue.
var inlineSizes = [...]uint32{64, 32, 0}

var serials atomic.Uint32

type queuePair struct {
	port           *port
	pd             *domain
	raw            *abi.QP
	number         uint32
	serial         uint32 // unlike the number, not reused while old completions linger
	cfg            provider.QPConfig
	sendCQ, recvCQ *completionQueue
	maxInline      uint64
	closeOnce      sync.Once
	hungUp         chan struct{} // closed when the peer has disconnected
	destroyed      chan struct{}

	mu        sync.Mutex
	sends     workQueue[abi.SendWR]
	recvs     workQueue[abi.RecvWR]
	info      provider.ConnInfo
	connected bool
	keepalive keepalive
	fenced    fence
	err       error
	draining  bool // Shutdown is waiting for the peer
	closed    bool
}

func (pd *domain) NewQP(cfg provider.QPConfig) (provider.QP, error) {
	p := pd.port
	sendCQ, sendOK := cfg.SendCQ.(*completionQueue)
	recvCQ, recvOK := cfg.RecvCQ.(*completionQueue)
	switch {
	case !sendOK || !recvOK || sendCQ.port != p || recvCQ.port != p:
		return nil, fmt.Errorf("a queue pair on %v needs completion queues on %[1]v", p)
	case max(cfg.SendDepth, cfg.RecvDepth) > p.limits.MaxDepth || cfg.MaxSegments > p.limits.MaxSegments:
		return nil, fmt.Errorf("%w: %v allows a depth of %d and %d segments",
			provider.ErrUnsupported, p, p.limits.MaxDepth, p.limits.MaxSegments)
	}
	qp := &queuePair{
		port: p, pd: pd, serial: serials.Add(1) & maxSerial, cfg: cfg, info: p.describe(),
		hungUp: make(chan struct{}), destroyed: make(chan struct{}),
	}
	if err := qp.joinCQs(sendCQ, recvCQ); err != nil {
		return nil, err
	}
	if err := qp.create(pd); err != nil {
		qp.leaveCQs()
		if errors.Is(err, unix.EINVAL) { // mlx5's max_qp_wr counts blocks, of which a request takes several (mlx5_calc_sq_size)
			err = fmt.Errorf("%w (%w); the likely cause is the depth, so lower it", provider.ErrUnsupported, err)
		}
		return nil, fmt.Errorf("make a queue pair of depths %d and %d on %v: %w",
			cfg.SendDepth, cfg.RecvDepth, p, explainShortage(err))
	}
	qp.makeQueues()
	p.locked(func() { p.qps[qp] = struct{}{} })
	if err := qp.initialize(); err != nil {
		_ = qp.Close()
		return nil, err
	}
	return qp, nil
}

// completions returns how many of each kind may be waiting. One is the probe's.
func (qp *queuePair) completions() (sends, recvs int) { return qp.cfg.SendDepth + 1, qp.cfg.RecvDepth }

func (qp *queuePair) joinCQs(sendCQ, recvCQ *completionQueue) (err error) {
	sends, recvs := qp.completions()
	if sendCQ == recvCQ {
		qp.sendCQ, err = sendCQ.add(qp, sends+recvs)
		qp.recvCQ = qp.sendCQ
		return err
	}
	if qp.sendCQ, err = sendCQ.add(qp, sends); err != nil {
		return err
	}
	if qp.recvCQ, err = recvCQ.add(qp, recvs); err != nil {
		qp.sendCQ.remove(qp, sends)
	}
	return err
}

func (qp *queuePair) leaveCQs() {
	sends, recvs := qp.completions()
	qp.sendCQ.remove(qp, sends)
	qp.recvCQ.remove(qp, recvs)
}

func (qp *queuePair) create(pd *domain) (err error) {
	segments := uint32(max(qp.cfg.MaxSegments, 1))
	for _, inline := range inlineSizes {
		attr := abi.QPInitAttr{
			Type: abi.IBV_QPT_RC, SendCQ: qp.sendCQ.raw, RecvCQ: qp.recvCQ.raw,
			MaxSendWR: uint32(qp.cfg.SendDepth + 1), MaxRecvWR: uint32(max(qp.cfg.RecvDepth, 1)),
			MaxSendSGE: segments, MaxRecvSGE: segments, MaxInline: inline,
		}
		if qp.raw, err = create(func() *abi.QP { return verbs.createQP(pd.raw, &attr) }); err == nil {
			qp.number, qp.maxInline = qp.raw.Number, uint64(attr.MaxInline)
		}
		if !errors.Is(err, unix.EINVAL) {
			break
		}
	}
	return err
}

func (qp *queuePair) Number() uint32 { return qp.number }

// SetDCQCN has nothing to set: devices are configured by port.
func (*queuePair) SetDCQCN(*provider.DCQCN) {}

// NotReadyFor is not known, as a device retries by itself.
func (*queuePair) NotReadyFor() (time.Duration, bool) { return 0, false }

// Stats has nothing to tell: devices count by port, not by queue pair.
func (*queuePair) Stats() provider.Stats { return provider.Stats{} }

func (qp *queuePair) Err() error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.err
}

func (qp *queuePair) describe() provider.ConnInfo {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.info
}

// drain takes in whatever the device has completed, without waiting for a Poll.
func (qp *queuePair) drain() {
	qp.sendCQ.drain()
	if qp.recvCQ != qp.sendCQ {
		qp.recvCQ.drain()
	}
}
