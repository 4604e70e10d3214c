package bulk

import (
	"errors"
	"fmt"

	"github.com/verbena-rdma/verbena"
)

// A region has a key for each device, and a link may come up after its Remote was given out. So a
// Remote has no key: each lane asks for it once, and is told when the region closes.

// lookAhead is how many pieces ahead a lane asks for keys, and about how many answers it may await.
const lookAhead = 1024

type key struct {
	verbena.Remote
	access verbena.Access
}

// A keyCache holds the keys of the peer's regions, for one lane.
type keyCache struct {
	known map[uint64]key
	asked map[uint64]struct{}
	// Of the refusals, only that for the region which holds up the lane is kept.
	awaited uint64
	refusal error
}

// errUnreachable marks a refusal that holds only for this lane's device.
var errUnreachable = errors.New("the peer's device cannot reach that memory")

func (c *keyCache) learn(region uint64, body []byte) error {
	var k key
	if _, asked := c.asked[region]; !asked || len(body) == 0 || k.UnmarshalBinary(body[1:]) != nil {
		return violation("a key that is malformed, or was not asked for")
	}
	if k.access = verbena.Access(body[0]); c.known == nil {
		c.known = make(map[uint64]key)
	}
	delete(c.asked, region)
	c.known[region] = k
	return nil
}

func (c *keyCache) refused(region uint64, why []byte) {
	switch delete(c.asked, region); {
	case region != c.awaited:
	case len(why) > 0:
		c.refusal = fmt.Errorf("%w: %w: %q", verbena.ErrAccess, errUnreachable, why)
	default:
		c.refusal = fmt.Errorf("%w: the peer has closed that region", verbena.ErrAccess)
	}
}

func (c *keyCache) forget(region uint64) { delete(c.known, region) }

// askKeys asks for the keys of the first pieces.
func (l *lane) askKeys(pieces []piece) {
	for i := range pieces[:min(len(pieces), lookAhead)] {
		if len(l.keys.asked) < lookAhead && (i == 0 || pieces[i].remote != pieces[i-1].remote) {
			l.askKey(pieces[i].remote)
		}
	}
}

func (l *lane) askKey(region uint64) {
	c := &l.keys
	_, known := c.known[region]
	if _, asked := c.asked[region]; known || asked {
		return
	}
	if c.asked == nil {
		c.asked = make(map[uint64]struct{})
	}
	c.asked[region] = struct{}{}
	l.send(frame{kind: frameLookup, number: region})
}

// keyFor returns the key of the first of pieces, or the peer's refusal. With neither, it has asked.
func (l *lane) keyFor(pieces []piece) (k key, known bool, err error) {
	c, region := &l.keys, pieces[0].remote
	if k, known = c.known[region]; known {
		return k, true, nil
	}
	if c.awaited == region {
		err = c.refusal
	}
	c.awaited, c.refusal = region, nil
	if _, asked := c.asked[region]; !asked && err == nil {
		l.askKey(region)
		l.askKeys(pieces)
		b := &l.peer.backlog
		for i, n := max(l.link.next-b.dropped, 0), 0; i < b.queue.Len() && n < lookAhead; i++ {
			later := (*b.queue.At(i)).pieces
			l.askKeys(later)
			n += max(len(later), 1)
		}
	}
	return k, false, err
}

// grant answers the peer's question for a key.
func (l *lane) grant(region uint64) {
	e := l.peer.engine
	e.mu.Lock()
	r := e.regions[region]
	e.mu.Unlock()
	if r == nil {
		l.send(frame{kind: frameNoKey, number: region})
		return
	}
	var remote verbena.Remote
	access := r.inner.Access() & (verbena.RemoteRead | verbena.RemoteWrite)
	if access != 0 {
		var err error
		if remote, err = l.conn.Remote(r.inner); err != nil {
			const maxReason = 500
			l.send(frame{kind: frameNoKey, number: region, body: fmt.Appendf(nil, "%.*s", maxReason, err)})
			return
		}
	}
	body, _ := remote.AppendBinary([]byte{byte(access)})
	l.granted[region] = struct{}{}
	l.send(frame{kind: frameKey, number: region, body: body})
}

// revoke tells the peer to forget a key, before a card can give it to another region. It takes the peer's lock.
func (l *lane) revoke(r *Region) {
	l.peer.mu.Lock()
	defer l.peer.mu.Unlock()
	if _, granted := l.granted[r.id]; granted {
		delete(l.granted, r.id)
		l.send(frame{kind: frameRevoked, number: r.id})
	}
	if c, shared := l.conn.(*sharedConn); shared {
		c.revoke(r.inner)
	}
}
