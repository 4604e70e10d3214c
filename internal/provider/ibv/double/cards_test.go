//go:build linux && (amd64 || arm64) && !noverbs

package double_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
	"github.com/verbena-rdma/verbena/internal/provider/providertest"
)

// The contract's faults complete as on InfiniBand, which they do not on iWARP.
func TestContract(t *testing.T) {
	for name, profile := range double.Drivers {
		if profile.IWARP() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			bothWaysToConnect(t, func(t *testing.T) {
				double.Loopback(t, profile)
				providertest.Run(t, ibv.Provider{}, netip.MustParseAddrPort("127.0.0.1:0"))
			})
		})
	}
}

func TestSmallGatheredMessageArrivesWhole(t *testing.T) {
	_, a, b := onCard(t, double.E810Old, verbena.Config{})
	text := filled(t, a, "header and body", verbena.LocalOnly)
	run(t, a, verbena.Op{Kind: verbena.OpSend, Local: text.Slice(0, 6), More: []verbena.Slice{text.Slice(6, 9)}})
	got := make([]byte, 100)
	if got = got[:expect.Value(b.Recv(t.Context(), got))(t)]; !bytes.Equal(got, text.Bytes()) {
		t.Errorf("received %q", got)
	}
}

func TestSendWithImmediateIsRefusedWhereTheLibraryLosesIt(t *testing.T) {
	_, a, b := onCard(t, double.E810Old, verbena.Config{})
	text := filled(t, a, "text", verbena.LocalOnly)
	_, err := a.Post([]verbena.Op{{Kind: verbena.OpSend, HasImm: true, Local: whole(text)}})
	expect.Err(t, err, errors.ErrUnsupported, "rdma-core 39.0", "39.3")

	target := filled(t, b, "....", verbena.RemoteWrite)
	run(t, a, verbena.Op{Kind: verbena.OpWrite, HasImm: true, Local: whole(text), Remote: expect.Value(b.Remote(target))(t)})
}

func TestEmptyRequestAfterAnother(t *testing.T) {
	for name, profile := range map[string]double.Profile{"bnxt_re": double.NetXtremeNewer, "cxgb4": double.Chelsio} {
		t.Run(name, func(t *testing.T) {
			_, a, b := onCard(t, profile, verbena.Config{})
			target := filled(t, b, "....", verbena.RemoteWrite)
			empty := verbena.Op{Kind: verbena.OpWrite, Remote: expect.Value(b.Remote(target))(t)}
			full := empty
			full.Local = whole(filled(t, a, "text", verbena.LocalOnly))
			run(t, a, full, empty, empty, full, empty)
		})
	}
}

func TestReadOnAnIWARPCardNeedsAReadTarget(t *testing.T) {
	_, a, b := onCard(t, double.Chelsio, verbena.Config{})
	remote := expect.Value(b.Remote(filled(t, b, "text", verbena.RemoteRead)))(t)
	expect.Err(t, a.Read(t.Context(), whole(filled(t, a, "....", verbena.LocalOnly)), remote), verbena.ErrInvalid, "ReadTarget")
	into := filled(t, a, "....", verbena.ReadTarget)
	if err := a.Read(t.Context(), whole(into), remote); err != nil || string(into.Bytes()) != "text" {
		t.Errorf("read %q, %v", into.Bytes(), err)
	}
}

func TestReadTargetGivesAPeerNothingOnOtherCards(t *testing.T) {
	_, a, b := onCard(t, double.ConnectX5, verbena.Config{})
	remote := expect.Value(b.Remote(filled(t, b, "text", verbena.RemoteRead|verbena.ReadTarget)))(t)
	expect.Err(t, a.Write(t.Context(), whole(filled(t, a, "....", verbena.LocalOnly)), remote), verbena.ErrAccess)
}

// The write must also leave while the program is not polling.
func TestWriteWaitsForAnEarlierRead(t *testing.T) {
	_, a, b := onCard(t, double.Chelsio, verbena.Config{PeerTimeout: time.Hour})
	remote := expect.Value(b.Remote(filled(t, b, "old", verbena.RemoteRead|verbena.RemoteWrite)))(t)
	into := filled(t, a, "...", verbena.ReadTarget)
	ops := []verbena.Op{
		{Kind: verbena.OpRead, Local: whole(into), Remote: remote},
		{Kind: verbena.OpWrite, Local: whole(filled(t, a, "new", verbena.LocalOnly)), Remote: remote},
		{Kind: verbena.OpSend},
	}
	expect.Value(a.Post(ops))(t)
	expect.Value(b.Recv(expect.Within(t, patience), nil))(t)
	if collect(t, a, make([]verbena.Completion, len(ops))); string(into.Bytes()) != "old" {
		t.Errorf("the read gave %q", into.Bytes())
	}
}

func TestPeersCloseIsEOFWherePostsAreThenRefused(t *testing.T) {
	w, a, b := onCard(t, double.Chelsio, verbena.Config{})
	expect.OK(t, a.Send(t.Context(), nil))
	expect.Value(b.Recv(t.Context(), nil))(t)
	w.HoldCMEvents(true) // so that the post is the first to meet the end
	b.Abort()
	err := a.Send(t.Context(), nil)
	w.HoldCMEvents(false)
	expect.Err(t, err, io.EOF)
}

// iWARP completes a send once TCP has it, and an abrupt end drops what TCP has not delivered.
func TestCloseDeliversWhatTCPStillHolds(t *testing.T) {
	w, a, b := onCard(t, double.Chelsio, verbena.Config{})
	w.StallUntilRead()
	expect.OK(t, a.Send(t.Context(), []byte("last words")))
	expect.OK(t, a.Close())
	if n, err := b.Recv(t.Context(), make([]byte, 100)); n != len("last words") {
		t.Errorf("received %d bytes, %v", n, err)
	}
	expect.Err(t, expect.ErrOf(b.Recv(t.Context(), nil)), io.EOF)
}

func TestCloseTellsOfWhatTCPNeverDelivered(t *testing.T) {
	w, a, _ := onCard(t, double.Chelsio, verbena.Config{PeerTimeout: time.Second})
	w.Stall(true)
	expect.OK(t, a.Send(t.Context(), []byte("last words")))
	expect.Err(t, a.Close(), verbena.ErrTimeout)
}

func TestCloseTellsOfAWriteThatThePeerRefused(t *testing.T) {
	w, a, b := onCard(t, double.Chelsio, verbena.Config{})
	remote := expect.Value(b.Remote(filled(t, b, "text", verbena.RemoteRead)))(t)
	w.StallUntilRead()
	expect.OK(t, a.Write(t.Context(), whole(filled(t, a, "....", verbena.LocalOnly)), remote))
	expect.Err(t, a.Close(), verbena.ErrAccess)
}

func TestIWARPEndsGracefully(t *testing.T) {
	w, a, b := onCard(t, double.X722, verbena.Config{})
	expect.OK(t, a.Close())
	expect.Err(t, expect.ErrOf(b.Recv(t.Context(), nil)), io.EOF)
	if n := w.Resets(); n > 0 {
		t.Errorf("%d TCP connections were reset", n)
	}
}

func TestSharedQueueOutgrowsACompletionQueue(t *testing.T) {
	for name, profile := range double.Drivers {
		t.Run(name, func(t *testing.T) {
			w := double.Loopback(t, profile)
			var resizes atomic.Int32
			w.OnCommand(func(verb string) {
				if verb == "ibv_resize_cq" {
					resizes.Add(1)
				}
			})
			const conns = 40
			ln, shared := listenAt(t, verbena.Config{}, "127.0.0.1:0"), new(verbena.Queue)
			for range conns {
				a, _ := connect(t, verbena.Config{Queue: shared}, ln)
				expect.Value(a.Post([]verbena.Op{{Kind: verbena.OpSend}}))(t)
			}
			for left, done := conns, make([]verbena.Completion, 1); left > 0; left-- {
				if _, err := shared.Wait(expect.Within(t, patience), done); err != nil || done[0].Err != nil {
					t.Fatal(err, done[0].Err)
				}
			}
			if n := resizes.Load(); n > conns/4 {
				t.Errorf("%d connections took %d resizes, each of which stalls the queue", conns, n)
			}
		})
	}
}

// While firmware works for one connection, the others of its queue go on.
func TestSlowFirmwareStallsNoOtherConnection(t *testing.T) {
	w := double.Loopback(t, double.ConnectX5)
	cfg, ln := verbena.Config{Queue: new(verbena.Queue)}, listenAt(t, verbena.Config{}, "127.0.0.1:0")
	first, _ := connect(t, cfg, ln)
	w.OnCommand(func(verb string) {
		if verb == "ibv_resize_cq" { // which holds the driver's own lock on the queue
			return
		}
		locked := make(chan struct{})
		go func() {
			_ = first.Err() // takes the queue's lock
			close(locked)
		}()
		select {
		case <-locked:
		case <-time.After(5 * time.Second):
			t.Errorf("the queue was locked during %s", verb)
		}
	})
	closes, _ := connect(t, cfg, ln)
	expect.OK(t, closes.Close())
	w.OnCommand(func(string) {})
}

func TestDepthThatTheSendQueueCannotHold(t *testing.T) {
	double.Loopback(t, double.ConnectX5)
	ln := listenAt(t, verbena.Config{}, "127.0.0.1:0")
	_, err := verbena.Config{Provider: verbena.ProviderVerbs, SendDepth: 15000}.Dial(t.Context(), ln.Addr().String())
	expect.Err(t, err, errors.ErrUnsupported, "depth", "lower")
}

func TestStaleConnectionIsDialedAgain(t *testing.T) {
	w := double.Loopback(t, double.ConnectX5)
	ln := listenAt(t, verbena.Config{}, "127.0.0.1:0")
	w.RejectAsStale(2)
	connect(t, verbena.Config{}, ln)
	w.RejectAsStale(100)
	_, err := verbena.Config{Provider: verbena.ProviderVerbs}.Dial(t.Context(), ln.Addr().String())
	expect.Err(t, err, verbena.ErrProtocol, "old connection")
}

func TestCardRepeatsAPacketSoon(t *testing.T) {
	for _, c := range []struct {
		peerTimeout time.Duration
		ackTimeout  uint8 // 4.096 µs times two to this
	}{{0, 17}, {time.Second, 15}, {time.Minute, 21}} {
		bothWaysToConnect(t, func(t *testing.T) {
			w, _, _ := onCard(t, double.ConnectX5, verbena.Config{PeerTimeout: c.peerTimeout})
			for _, attr := range w.Connections() {
				if attr.AckTimeout != c.ackTimeout || attr.Retries != 7 {
					t.Errorf("PeerTimeout %v gave timeout %d and %d retries, want %d and 7", c.peerTimeout, attr.AckTimeout, attr.Retries, c.ackTimeout)
				}
			}
		})
	}
}

func TestUnansweredIWARPDialEndsInTime(t *testing.T) {
	w := double.Loopback(t, double.X722)
	cfg := verbena.Config{Provider: verbena.ProviderVerbs, Queue: new(verbena.Queue)}
	other, _ := connect(t, cfg, listenAt(t, verbena.Config{}, "127.0.0.1:0"))
	defer time.AfterFunc(patience, func() {
		t.Error("a dial waited for TCP to give up")
		w.GiveUpDials()
	}).Stop()
	expect.Err(t, expect.ErrOf(cfg.Dial(expect.Within(t, 50*time.Millisecond), "127.0.0.9")), context.DeadlineExceeded)
	expect.OK(t, other.Send(t.Context(), nil))
	cfg.Queue, cfg.PeerTimeout = nil, 100*time.Millisecond
	if !t.Failed() {
		expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), "127.0.0.9")), verbena.ErrTimeout, "TCP port 7174")
	}
}
