package connect

import (
	"bytes"
	"errors"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const testQKey = 0x1234

func inDatagramWorld(t *testing.T, name string, form provider.Wire, test func(*testing.T, *world)) {
	inWorld(t, name, form, func(t *testing.T, w *world) {
		w.client.opts.Datagrams, w.server.opts.Datagrams, w.server.params.QKey = true, true, testQKey
		test(t, w)
	})
}

func (s *stranger) lookup(transaction uint64) wire.Message {
	return wire.Message{
		Kind: wire.SIDRREQ, LocalID: 1, TransactionID: transaction, ServiceID: wire.DatagramServiceID(service.Port()),
		Src: s.flow.Src, Dst: service.Addr(),
	}
}

func TestLookup(t *testing.T) {
	for form, sent := range map[provider.Wire]string{provider.WireAuto: "0 lookup, 1 answer", provider.WireRoCE: "0 lookup/roce, 1 answer/roce"} {
		inDatagramWorld(t, string(form), form, func(t *testing.T, w *world) {
			question, answer := bytes.Repeat([]byte{1}, 180), bytes.Repeat([]byte{2}, 136)
			w.client.params.PrivateData, w.server.params.PrivateData = question, answer
			w.server.listen((*end).acceptWithoutQP)
			dialer := w.client.dial()
			w.until(1000)
			w.wantSent(sent)
			listener := w.server.end(0)
			listener.want("")
			if got := dialer.want("2 Established").Peer; got.QP != listener.qp.Number() || got.QKey != testQKey || !bytes.Equal(got.PrivateData, answer) {
				t.Errorf("the dialer got %+v", got)
			}
			if got, _ := listener.QPAttr(); got.PeerPort != 1234 || !bytes.Equal(got.Peer.PrivateData, question) {
				t.Errorf("the listener got %+v", got)
			}
			if err := listener.Accept(listener.params); !errors.Is(err, ErrState) {
				t.Errorf("a second answer: %v", err)
			}
		})
	}
}

func TestLookupFails(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(*world)
		events  string
		status  wire.SIDRStatus
	}{
		"rejected":   {func(w *world) { w.server.listen((*end).reject) }, "2 Unreachable", wire.SIDRRejected},
		"closed":     {func(w *world) { w.server.listen(func(e *end) { e.Close(false) }) }, "2 Unreachable", wire.SIDRRejected},
		"unanswered": {func(w *world) { w.server.listen((*end).ignore) }, "10000 Unreachable", 0},
		"no process": {func(*world) {}, "1012 Unreachable", wire.SIDRNoService},
		"other port space": {func(w *world) {
			w.server.opts.Datagrams = false
			w.server.listen(nil)
		}, "4 Unreachable", wire.SIDRNoService},
	} {
		inDatagramWorld(t, name, provider.WireAuto, func(t *testing.T, w *world) {
			test.prepare(w)
			dialer := w.client.dial()
			w.until(11000)
			if got := dialer.want(test.events); got.Status != test.status || got.Err == nil {
				t.Errorf("got %+v, want status %d", got, test.status)
			}
		})
	}
}

func TestALookupReachesItsListenerOnce(t *testing.T) {
	inDatagramWorld(t, "", provider.WireAuto, func(t *testing.T, w *world) {
		ln := w.server.listen((*end).ignore)
		dialer := w.client.dial()
		w.until(60)
		w.wantSent("0 lookup, 30 lookup/roce, 50 lookup")
		w.drop("answer")
		w.server.end(0).acceptWithoutQP()
		w.until(1000)
		w.wantSent("60 answer, 80 lookup/roce, 81 answer/roce")
		dialer.want("82 Established")
		if n := len(w.server.allEnds()) + len(ln.requests); n != 1 {
			t.Errorf("the listener got %d requests", n)
		}
	})
}

func TestLookupsAreBounded(t *testing.T) {
	inDatagramWorld(t, "", provider.WireDirect, func(t *testing.T, w *world) {
		ln, s, sent := w.server.listen(nil), w.newStranger(provider.WireDirect), 0
		ask := func() {
			sent++
			s.send(s.lookup(uint64(sent)))
			w.until(2 * sent)
		}
		want := func(n int) {
			t.Helper()
			w.server.locked(func() {
				if got := len(w.server.lookups); got != n {
					t.Errorf("%d lookups are kept, want %d", got, n)
				}
			})
		}
		for range backlog + 1 {
			ask()
		}
		want(backlog)
		for range maxAnswers + 1 {
			expect.Value(ln.Next())(t).Close(false)
			ask()
		}
		want(backlog + maxAnswers)
	})
}
