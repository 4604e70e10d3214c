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
	// blockMemory is how long dials go straight to UDP, after an offered port could not be reached.
	blockMemory = 10 * time.Second
	maxOffers   = 4096
)

// offers is what recent dials have learnt of listeners. It saves the next a round trip, or a wait.
type offers struct {
	mu    sync.Mutex
	known map[netip.AddrPort]knownOffer
}

type knownOffer struct {
	offer *iwarptcp.Offer // nil if it was blocked
	until time.Time
}

func (o *offers) recall(listener netip.AddrPort) (offer *iwarptcp.Offer, blocked bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	k := o.known[listener]
	if time.Now().After(k.until) {
		return nil, false
	}
	return k.offer, k.offer == nil
}

func (o *offers) remember(listener netip.AddrPort, offer iwarptcp.Offer) {
	o.set(listener, &offer, offerMemory)
}
func (o *offers) block(listener netip.AddrPort)  { o.set(listener, nil, blockMemory) }
func (o *offers) forget(listener netip.AddrPort) { o.set(listener, nil, -time.Second) }

func (o *offers) set(listener netip.AddrPort, offer *iwarptcp.Offer, memory time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.known == nil || len(o.known) == maxOffers {
		o.known = make(map[netip.AddrPort]knownOffer)
	}
	o.known[listener] = knownOffer{offer, time.Now().Add(memory)}
}
