package soft

import (
	"context"
	"net/netip"
	"sync"
	"time"
)

// sizingLife is how long a dial may use what an earlier one learned of the path.
const sizingLife = 5 * time.Second

// sizings shares the results of sizePath. A host answers about one knock a second,
// so in a run of dials nearly each would wait out the sizingTime.
type sizings struct {
	recent sync.Map // of *sizing, by sizingKey
}

type sizingKey struct {
	peer netip.Addr
	mtu  int
}

type sizing struct {
	done chan struct{}
	mtu  int // zero if its dial ended first
}

func (s *sizings) size(ctx context.Context, peer netip.Addr, mtu int) int {
	key := sizingKey{peer, mtu}
	for ctx.Err() == nil {
		mine := &sizing{done: make(chan struct{})}
		found, shared := s.recent.LoadOrStore(key, mine)
		if !shared {
			s.run(ctx, key, mine)
		}
		result := found.(*sizing)
		select {
		case <-result.done:
			if result.mtu != 0 {
				return result.mtu
			}
		case <-ctx.Done():
		}
	}
	return mtu
}

func (s *sizings) run(ctx context.Context, key sizingKey, result *sizing) {
	defer close(result.done)
	mtu := sizePath(ctx, key.peer, key.mtu)
	if ctx.Err() != nil {
		s.recent.Delete(key)
		return
	}
	result.mtu = mtu
	time.AfterFunc(sizingLife, func() { s.recent.Delete(key) })
}
