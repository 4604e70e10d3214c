package soft

import (
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/soft/iwarptcp"
)

const (
	// offerMemory is short, because another program may take the port of a listener that has closed.
	offerMemory = time.Second
	// A protocol that did not get through is remembered for blockMemory, and TCP twice as long each further time.
	blockMemory, maxBlockMemory = 10 * time.Second, 5 * time.Minute
	maxOffers                   = 4096
)

// offers is what recent dials have learnt of listeners. It saves the next a round trip, or a wait.
type offers struct {
	mu    sync.Mutex
	known map[offerKey]lesson
}

// An offerKey has the source, as a firewall may treat each of this machine's addresses differently.
type offerKey struct {
	from     netip.Addr
	listener netip.AddrPort
}

// A lesson has one of its first three fields set, or none.
type lesson struct {
	offer                  *iwarptcp.Offer
	tcpBlocked, udpBlocked bool

	since  time.Time
	memory time.Duration
}

func (l lesson) expired() bool { return time.Since(l.since) >= l.memory }

func (o *offers) recall(key offerKey) lesson {
	o.mu.Lock()
	defer o.mu.Unlock()
	if l := o.known[key]; !l.expired() {
		return l
	}
	return lesson{}
}

func (o *offers) learn(key offerKey, l lesson) {
	o.mu.Lock()
	defer o.mu.Unlock()
	l.since, l.memory = time.Now(), offerMemory
	switch before := o.known[key]; {
	case l.tcpBlocked && before.tcpBlocked && !before.expired(): // dials that ran at the same time
		return
	case l.tcpBlocked && before.tcpBlocked:
		l.memory = min(2*before.memory, maxBlockMemory)
	case l.tcpBlocked, l.udpBlocked:
		l.memory = blockMemory
	}
	if o.known == nil || len(o.known) == maxOffers {
		o.known = make(map[offerKey]lesson)
	}
	o.known[key] = l
}
