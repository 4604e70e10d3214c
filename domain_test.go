package verbena

import (
	"errors"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A card is a device that notices a registration under its connection's Queue lock.
type card struct {
	provider.Device
	provider.PD
	t          *testing.T
	conn       *Conn
	refusal    error
	registered int
}

type cardRegion struct {
	provider.MR
	card *card
}

func (c *card) NewPD() (provider.PD, error) { return c, nil }
func (*card) Limits() provider.Limits       { return provider.Limits{} }
func (*card) Close() error                  { return nil }

func (c *card) Register([]byte, work.Access) (provider.MR, error) {
	if c.conn.queue.mu.TryLock() {
		c.conn.queue.mu.Unlock()
	} else {
		c.t.Error("memory was registered under the Queue's lock")
	}
	if c.refusal != nil {
		return nil, c.refusal
	}
	c.registered++
	return cardRegion{card: c}, nil
}

func (cardRegion) Addr() uint64   { return 0 }
func (cardRegion) LKey() uint32   { return 0 }
func (cardRegion) RKey() uint32   { return 0 }
func (r cardRegion) Close() error { r.card.registered--; return nil }

func joinCard(t *testing.T, domain *Domain, refusal error) *card {
	c := &card{t: t, refusal: refusal}
	c.conn = &Conn{
		cfg: &Config{MaxMessage: 64}, domain: domain, queue: new(Queue), device: c,
		limits: provider.Limits{MaxSegments: 1, MaxTransfer: 64},
	}
	expect.OK(t, expect.ErrOf(domain.join(c)))
	return c
}

// post does what Post does with a region, with the domain's lock taken as by a slow Register.
func (c *card) post(r *Region) error {
	c.conn.queue.mu.Lock()
	defer c.conn.queue.mu.Unlock()
	if r.registrations.Load().find(c) != nil { // or the test would hang rather than fail
		r.domain.mu.Lock()
		defer r.domain.mu.Unlock()
	}
	err := c.conn.stageRecv(&Op{Local: r.Slice(0, 1)}, ownedByPost)
	if err == nil {
		c.conn.recvs.pop()
	}
	return err
}

func TestPostRegistersNothing(t *testing.T) {
	var domain Domain
	early := expect.Value(domain.Alloc(1, LocalOnly))(t)
	first, second := joinCard(t, &domain, nil), joinCard(t, &domain, nil)
	late := expect.Value(domain.Register(make([]byte, 1), LocalOnly))(t)
	others := expect.Value(second.conn.Alloc(1, LocalOnly))(t)
	for _, r := range []*Region{early, late, others} {
		expect.OK(t, errors.Join(first.post(r), second.post(r), r.Close()))
	}
	if first.registered != 0 || second.registered != 0 {
		t.Errorf("%d and %d registrations are left", first.registered, second.registered)
	}
}

func TestFirstSendRegistersOutsideTheLock(t *testing.T) {
	var domain Domain
	own, other := joinCard(t, &domain, nil), joinCard(t, &domain, nil)
	own.conn.queue.mu.Lock()
	expect.OK(t, expect.ErrOf(own.conn.outboxBuffer(0, 1)))
	own.conn.queue.mu.Unlock()
	if own.registered != 1 || other.registered != 0 {
		t.Errorf("the outbox has %d registrations on its own device, and %d on another", own.registered, other.registered)
	}
}

func TestRefusedRegionFailsOnlyOnThatDevice(t *testing.T) {
	var domain Domain
	refusal := errors.New("no locked memory left")
	r := expect.Value(domain.Alloc(1, RemoteRead))(t)
	good, full := joinCard(t, &domain, nil), joinCard(t, &domain, refusal)
	expect.OK(t, good.post(r))
	expect.Err(t, full.post(r), refusal)
	expect.Err(t, expect.ErrOf(full.conn.Alloc(1, LocalOnly)), refusal)

	full.refusal = nil
	expect.OK(t, expect.ErrOf(full.conn.Remote(r)))
	expect.OK(t, errors.Join(full.post(r), r.Close()))
	if good.registered != 0 || full.registered != 0 {
		t.Errorf("%d and %d registrations are left", good.registered, full.registered)
	}
}
