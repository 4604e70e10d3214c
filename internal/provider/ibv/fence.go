//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// fenceCheck is how soon held requests go on if the program is not polling.
const fenceCheck = time.Millisecond

// A fence holds requests in software until earlier READs are done, which iWARP's drivers cannot be
// left to do. cxgb4 heeds the flag on sends only (c4iw_post_send). siw answers no READ while a fenced
// request waits (siw_activate_tx_from_sq), so two of them deadlock. The queue pair's lock guards it.
type fence struct {
	reads     int // with the device, and all signaled
	readLimit int // as agreed with the peer
	requests  []provider.SendRequest
	checking  bool
}

// mustWait is for a request that has so many READs ahead of it, and at least one.
func (qp *queuePair) mustWait(r *provider.SendRequest, reads int) bool {
	q := &qp.port.quirks
	if r.Op == work.Read {
		return q.stallsOnReadLimit && reads >= qp.fenced.readLimit
	}
	return r.Flags&work.Fence != 0 || q.completesAheadOfReads
}

func (qp *queuePair) holdBack(requests []provider.SendRequest) {
	f := &qp.fenced
	for _, r := range requests {
		r.Segments, r.Flags = slices.Clone(r.Segments), r.Flags&^work.Inline
		f.requests = append(f.requests, r)
	}
	if len(f.requests) > 0 && !f.checking && !qp.closed {
		f.checking = true
		time.AfterFunc(fenceCheck, qp.checkFence)
	}
}

func (qp *queuePair) checkFence() {
	qp.sendCQ.drain()
	qp.mu.Lock()
	defer qp.mu.Unlock()
	qp.fenced.checking = false
	qp.holdBack(nil)
}

// finishRead lets go of what waited for a READ, and returns the driver's refusal of that.
func (qp *queuePair) finishRead() (errno int32) {
	f := &qp.fenced
	if f.reads--; qp.closed {
		return 0
	}
	taken, errno := qp.submitSends(f.requests)
	if f.requests = f.requests[taken:]; errno != 0 {
		f.requests = nil
	}
	return errno
}
