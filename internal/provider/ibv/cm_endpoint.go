//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// disconnectWait bounds the wait for a peer to confirm a disconnection.
const disconnectWait = 500 * time.Millisecond

// disconnects keeps DREQs from being dropped. The kernel would repeat one only after seconds,
// and only while its identifier exists.
var disconnects = provider.NewDisconnectWindow()

// A cmEndpoint is what dialers and requests have in common, when the connection
// manager connects them.
type cmEndpoint struct {
	endpoint
	id *cmID
}

// offer sends a request or a reply with send, which is rdma_connect or rdma_accept.
func (ep *cmEndpoint) offer(send func(*abi.CMID, *abi.ConnParam) int32, qp *queuePair, on terms, privateData []byte) error {
	const peerRetries = 7 // the usual; a peer that is Verbena chooses its own
	param := &abi.ConnParam{
		QP: qp.number, InitiatorDepth: on.initiatorDepth, ResponderResources: on.responderResources, FlowControl: 1,
		Retries: peerRetries, RNRRetries: rnrForever,
		PrivateData: unsafe.SliceData(privateData), PrivateLen: uint8(len(privateData)),
	}
	var pin runtime.Pinner
	pin.Pin(param.PrivateData)
	defer pin.Unpin()
	return ep.id.do(func(raw *abi.CMID) int32 { return send(raw, param) })
}

// start connects qp. On iWARP that is the driver's job, once TCP is up.
func (ep *cmEndpoint) start(qp *queuePair, on terms) error {
	if ep.port.iwarp {
		return qp.start(ep.Info(), on)
	}
	steps, err := ep.id.transitions()
	if err != nil {
		return fmt.Errorf("%w (%w)", provider.ErrWithdrawn, err)
	}
	return qp.start(ep.Info(), on, steps...)
}

// awaitEnd returns when the connection is over, having failed qp if it was not our doing.
func (ep *cmEndpoint) awaitEnd(qp *queuePair) {
	for {
		event, err := ep.id.next(context.Background())
		switch {
		case err != nil:
			return
		case event.kind == abi.RDMA_CM_EVENT_DEVICE_REMOVAL:
			ep.port.removed.Store(true)
			qp.abort(ep.port.explainRemoval())
			return
		case event.kind == abi.RDMA_CM_EVENT_DISCONNECTED, event.kind == abi.RDMA_CM_EVENT_REJECTED:
			ep.confirmEnd(qp)
			return
		}
	}
}

func (ep *cmEndpoint) confirmEnd(qp *queuePair) {
	qp.peerDisconnected(io.EOF)
	_ = ep.id.disconnect()
}

// Disconnect leaves everything to Close, since the kernel disconnects for a process that exits.
func (*cmEndpoint) Disconnect(bool) {}

func (ep *cmEndpoint) Close() error {
	qp, over := ep.markClosed()
	if qp != nil { // iWARP's manager must not be told to disconnect while it connects
		qp.Fail()
		ep.disconnect(qp, over)
	}
	if qp == nil && ep.port.iwarp { // this waits for an unanswered dial (destroy_cm_id in iwcm.c)
		go ep.id.destroy()
		return nil
	}
	ep.id.destroy()
	if <-over; qp != nil {
		qp.awaitDestroyed()
	}
	return nil
}

// disconnect waits for the peer to confirm, unless it has left or is known to be silent.
func (ep *cmEndpoint) disconnect(qp *queuePair, over <-chan struct{}) {
	request := sync.OnceValue(ep.id.disconnect)
	if err := qp.Err(); !errors.Is(err, provider.ErrTimeout) && !errors.Is(err, io.EOF) {
		disconnects.Do(disconnectWait, func() bool {
			if request() != nil {
				return false
			}
			select {
			case <-over:
				return true
			case <-time.After(disconnectWait):
				return false
			}
		})
	}
	_ = request()
}
