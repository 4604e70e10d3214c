package iwarptcp

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/provider"
)

func wantClosedWithoutReply(t testing.TB, conn net.Conn) {
	t.Helper()
	if reply, err := io.ReadAll(conn); len(reply) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("received %q, then %v", reply, err)
	}
}

func TestOtherProtocolsEndAlone(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		f.withBystander(func() {
			for _, greeting := range []string{
				"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
				"MPA ID Rep Frame\x40\x02\x00\x00", "MPA ID Req Frame\x40\x02\xff\xff",
			} {
				conn := f.dial()
				expect.Value(io.WriteString(conn, greeting))(f)
				wantClosedWithoutReply(f, conn)
			}
		})
	})
}

func TestPortScannerHoldsUpNobody(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		f.withBystander(func() {
			for i := range backlog + 50 {
				conn := f.dial()
				expect.OK(f, errors.Join(conn.SetLinger(i%2-1), conn.Close()))
			}
			silent, stalled := f.dial(), f.dial()
			expect.Value(io.WriteString(stalled, iwarp.Magic))(f)
			f.pair(timeout)
			expect.OK(f, f.ln.Close())
			wantClosedWithoutReply(f, silent)
			wantClosedWithoutReply(f, stalled)
		})
	})
}

func TestRequestForMarkersIsRejected(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		conn, request := f.dial(), iwarp.Startup{Revision: 1, Markers: true}
		expect.Value(conn.Write(request.Append(nil)))(f)
		if reply := expect.Value(iwarp.ReadStartup(conn, true))(f); !reply.Rejected || reply.Revision != 1 {
			f.Errorf("the reply is %+v", reply)
		}
	})
}

func TestARejectedStrangerGetsTimeToCloseFirst(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		conn, request := f.dial(), iwarp.Startup{Revision: 1, Markers: true}
		asked := time.Now()
		expect.Value(conn.Write(request.Append(nil)))(f)
		expect.Value(iwarp.ReadStartup(conn, true))(f)
		if wantClosedWithoutReply(f, conn); time.Since(asked) < lingerTime {
			f.Error("the FIN followed the reply at once")
		}
	})
}

func TestOfferedPortTakesOnlyItsToken(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		expect.OK(f, f.ln.Close())
		f.ln = expect.Value(f.table.ListenForOffers(loopback, provider.Options{}))(f)
		request := func(offer *Offer) error {
			return expect.ErrOf(f.table.Request(f.Context(), f.dial(), Request{Offer: offer, QP: 7}, provider.Options{}))
		}
		expect.Err(f, request(nil), provider.ErrRefused)
		expect.Err(f, request(&Offer{}), provider.ErrRefused)
		go func() {
			if h, err := f.ln.Next(); err == nil {
				if !f.ln.Pending(1, 7) {
					f.Error("the request is not pending")
				}
				h.Reject([]byte("no"))
			}
		}()
		rejected, ok := errors.AsType[*provider.RejectedError](request(new(ParseOffer(f.ln.Offer().Marshal()))))
		if !ok || string(rejected.PrivateData[:2]) != "no" {
			f.Errorf("the answer is %v", rejected)
		}
		expect.Eventually(f, "the request is over", func() bool { return !f.ln.Pending(1, 7) })
	})
}

func TestTokenExpires(t *testing.T) {
	onBothPollers(t, "", func(f *fixture) {
		request := &iwarp.Startup{Extension: &iwarp.Extension{Token: f.ln.Offer().Token}}
		for age, want := range []bool{true, true, false} {
			if f.ln.admits(request) != want {
				f.Errorf("after %d lives, admitted is %v", age, !want)
			}
			f.clock.skipped.Add(int64(tokenLife))
		}
		request.Extension.Token = f.ln.Offer().Token
		if f.clock.skipped.Add(int64(2 * tokenLife)); f.ln.admits(request) {
			f.Error("a token outlives a pause in which nobody dials")
		}
	})
}
