package connect

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
)

const (
	// answerMemory is how long the repeat of an answered lookup gets the same reply, rather than
	// being a new request. Linux repeats one every 4.1 s (cma_resolve_ib_udp).
	answerMemory = 10 * time.Second
	// maxAnswers bounds the replies that are kept for that.
	maxAnswers = 1024
)

// A lookup is a SIDR REQ that a listener has taken: see [Options.Datagrams].
type lookup struct {
	*Manager
	key   lookupKey
	req   *wire.Message
	route roceudp.Route // holds a lease until there is a reply
	reply *wire.Message
}

// A lookupKey is the same for the repeats of a SIDR REQ, and for its twin on the other wire form.
type lookupKey struct {
	from        netip.Addr
	transaction uint64
}

// takeLookup gives a SIDR REQ to its listener, once.
func (m *Manager) takeLookup(via roceudp.Route, req *wire.Message) {
	key := lookupKey{via.Remote.Addr(), req.TransactionID}
	if key.from.IsLoopback() { // twins come from different addresses: see roceLocals
		key.from = netip.Addr{}
	}
	if l := m.lookups[key]; l != nil {
		if l.reply != nil { // there is no MRA for a lookup
			replyTo(via, req, *l.reply)
		}
		return
	}
	switch ln := m.listenerFor(via, req); {
	case ln == nil:
		replyTo(via, req, wire.Message{Status: wire.SIDRNoService})
	case len(ln.requests) == backlog:
		via.CountDropped(false)
	default:
		via.Tap = ln.opts.Tap
		via.Retain()
		l := &lookup{Manager: m, key: key, req: req, route: via}
		m.lookups[key] = l
		path := &roceudp.Path{Route: via, Info: ln.describe(via, req)}
		attr := QPAttr{Path: path, Peer: paramsIn(req), PeerPort: req.Src.Port()}
		ln.requests <- &ID{manager: m, opts: &ln.opts, listener: ln, lookup: l, attr: attr}
	}
}

func replyTo(via roceudp.Route, req *wire.Message, rep wire.Message) {
	rep = cm.AnswerLookup(req, rep)
	via.SendMessage(&rep)
}

// answer is a lookup's Accept and Reject.
func (l *lookup) answer(status wire.SIDRStatus, params ConnParams) error {
	if err := provider.CheckPrivateData(params.PrivateData, wire.MaxSIDRREPData); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reply != nil {
		return ErrState
	}
	l.finish(wire.Message{Status: status, QP: params.QP, QKey: params.QKey, PrivateData: slices.Clone(params.PrivateData)})
	return nil
}

// abandon rejects a lookup that has had no reply (cm_destroy_id). l may be nil.
func (l *lookup) abandon() {
	if l != nil && l.reply == nil {
		l.finish(wire.Message{Status: wire.SIDRRejected})
	}
}

func (l *lookup) finish(rep wire.Message) {
	l.reply = &rep
	replyTo(l.route, l.req, rep)
	l.route.Release()
	if l.answers == maxAnswers {
		delete(l.lookups, l.key)
		return
	}
	l.answers++
	l.after(answerMemory, func() {
		l.answers--
		delete(l.lookups, l.key)
	})
}

// lookedUp takes the reply to an attempt's SIDR REQ. Only "no service" leaves hope for the other form.
func (a *attempt) lookedUp(rep *wire.Message) {
	d := a.dial
	e := Event{Type: Established, Peer: paramsIn(rep), Status: rep.Status}
	switch rep.Status {
	case wire.SIDRSuccess:
	case wire.SIDRNoService:
		a.fail(provider.Refusal(d.route.Remote.Port()))
		return
	default:
		e.Type, e.Err = Unreachable, fmt.Errorf("%v has turned down the request, with status %d", d.route.Remote, rep.Status)
	}
	d.stop()
	d.id.notify(e)
}
