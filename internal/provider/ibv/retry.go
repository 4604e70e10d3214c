//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
)

const (
	// ackTimeUnit times a power of two is how long a device waits before it retries.
	ackTimeUnit   = 4096 * time.Nanosecond
	maxAckTimeout = 31
	maxTries      = 8

	// handAckTimeout is for a path that names none: 0.54 s, as Linux gives RoCE (CMA_IBOE_PACKET_LIFETIME).
	handAckTimeout = 17
)

// retryPolicy returns an acknowledgement timeout, and the number of retries, with which a
// device gives up on a silent peer after about patience.
//
// A packet whose loss no later one reveals waits out the timeout. So a card keeps its path's, unless
// the program asks for more patience than the default: the peer's card answers even if its process is stopped.
func (a *adapter) retryPolicy(patience time.Duration, ofPath uint8) (ackTimeout, retries uint8) {
	most, least := maxTries, patience*3/4
	if a.quirks.software {
		most, least = maxTries-1, patience
	}
	ackTimeout = 1 // 0 is for ever
	for ackTimeout < maxAckTimeout && time.Duration(most)*(ackTimeUnit<<ackTimeout) < least {
		ackTimeout++
	}
	if a.quirks.software {
		each := ackTimeUnit << ackTimeout
		return ackTimeout, uint8(min(max(int(patience.Round(each)/each), 1), most) - 1)
	}
	if ofPath != 0 && patience <= provider.DefaultPeerTimeout {
		ackTimeout = min(ackTimeout, ofPath)
	}
	return ackTimeout, maxTries - 1
}
