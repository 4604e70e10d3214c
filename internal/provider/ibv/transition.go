//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

const (
	// rnrForever makes a sender wait for a peer that is there, but not receiving.
	rnrForever = 7
	// rnrDelay is the code for 0.64 ms between such tries. The default is 655 ms.
	rnrDelay = 12
)

// A transition is a change of a queue pair's state, with the attributes in mask.
type transition struct {
	attr abi.QPAttr
	mask int32
}

// terms are what we decide about a connection, whoever found its path.
type terms struct {
	initiatorDepth, responderResources uint8
	trafficClass                       uint8 // 0 keeps the path's
	patience                           time.Duration
}

// initialize lets a new queue pair take receives.
func (qp *queuePair) initialize() error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	t := transition{
		attr: abi.QPAttr{State: abi.IBV_QPS_INIT, Port: qp.port.number},
		mask: abi.IBV_QP_STATE | abi.IBV_QP_PORT | abi.IBV_QP_PKEY_INDEX | abi.IBV_QP_ACCESS_FLAGS,
	}
	if qp.port.iwarp {
		t.mask &^= abi.IBV_QP_PKEY_INDEX
	}
	return qp.apply(t, terms{})
}

// start takes the queue pair through steps, after which it can send.
func (qp *queuePair) start(info provider.ConnInfo, on terms, steps ...transition) error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	switch {
	case qp.err != nil:
		return qp.err
	case qp.connected:
		return errors.New("the queue pair is already connected")
	}
	for _, t := range steps {
		if err := qp.apply(t, on); err != nil {
			return err
		}
	}
	qp.info, qp.connected, qp.fenced.readLimit = info, true, int(on.initiatorDepth)
	return nil
}

// apply fills in every attribute that is ours to choose. The mask picks among them.
func (qp *queuePair) apply(t transition, on terms) error {
	attr := &t.attr
	attr.Access = abi.IBV_ACCESS_REMOTE_WRITE | abi.IBV_ACCESS_REMOTE_READ // each region has its own rights
	if qp.port.limits.Atomics {
		attr.Access |= abi.IBV_ACCESS_REMOTE_ATOMIC
	}
	attr.MaxRdAtomic, attr.MaxDestRdAtomic = on.initiatorDepth, on.responderResources
	attr.TrafficClass = cmp.Or(on.trafficClass, attr.TrafficClass)
	attr.AckTimeout, attr.Retries = qp.port.retryPolicy(on.patience, attr.AckTimeout)
	attr.RNRRetries, attr.MinRNRTimer = rnrForever, rnrDelay

	err := status(func() int32 { return verbs.modifyQP(qp.raw, attr, t.mask) })
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ETIMEDOUT), errors.Is(err, unix.ENETUNREACH), errors.Is(err, unix.EHOSTUNREACH):
		return fmt.Errorf("%w: %v cannot reach the peer's GID %v (%w); use a port on the peer's network",
			provider.ErrTimeout, qp.port, gidAddr(attr.DestGID), err)
	}
	return fmt.Errorf("move a queue pair on %v to state %d: %w", qp.port, attr.State, err)
}

// ownQP checks that a queue pair which the program made is on this port.
func (p *port) ownQP(given provider.QP) (*queuePair, error) {
	qp, ok := given.(*queuePair)
	if !ok || qp.port != p {
		return nil, errors.New("the queue pair belongs to another device")
	}
	return qp, nil
}
