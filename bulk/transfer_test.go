package bulk

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestScatteredPiecesOnEveryWire(t *testing.T) {
	for name, rdma := range map[string]verbena.Config{
		"auto": {}, "direct": {Wire: verbena.WireDirect}, "key": {Key: bytes.Repeat([]byte{7}, verbena.KeySize)},
	} {
		t.Run(name, func(t *testing.T) {
			const pages, page = 3000, 4 * kib
			r := onLoopback(t, Config{ConnsPerLink: 3, RDMA: rdma})
			src, dst, echo := r.near.alloc(t, pages*page), r.far.alloc(t, pages*page), r.near.alloc(t, pages*page)
			randomize(src.Bytes(), 1)
			var out, back []Piece
			for from, to := range rand.New(rand.NewPCG(1, 2)).Perm(pages) {
				remote := dst.Remote().Slice(to*page, page)
				out, back = append(out, Piece{src.Slice(from*page, page), remote}), append(back, Piece{echo.Slice(from*page, page), remote})
			}
			write := expect.Value(r.near.StartWrite(t.Context(), out, []byte("written")))(t)
			wantNotice(t, r.far, "written")
			for i, p := range out {
				if !bytes.Equal(dst.Bytes()[p.Remote.offset:][:page], src.Bytes()[i*page:][:page]) {
					t.Fatalf("piece %d had not landed when the notice came", i)
				}
			}
			expect.OK(t, write.Wait())
			expect.OK(t, r.near.Read(t.Context(), back, nil))
			wantSame(t, "read back", echo, src)
			link := r.near.Links()[0]
			if link.BytesWritten != pages*page || link.BytesRead != pages*page || link.Drops > 0 || link.Info.Encrypted != (rdma.Key != nil) {
				t.Errorf("the link is %+v", link)
			}
		})
	}
}

func TestManyRegionsInOneTransfer(t *testing.T) {
	r := onLoopback(t, Config{})
	const regions, size = 3 * lookAhead, 8
	src := r.near.alloc(t, regions*size)
	randomize(src.Bytes(), 1)
	var pieces []Piece
	var targets []*Region
	for i := range regions {
		targets = append(targets, r.far.alloc(t, size))
		pieces = append(pieces, Piece{src.Slice(i*size, size), targets[i].Remote()})
	}
	expect.OK(t, r.near.Write(t.Context(), pieces, []byte("done")))
	wantNotice(t, r.far, "done")
	for i, target := range targets {
		if expect.OK(t, target.Close()); !bytes.Equal(target.Bytes(), src.Bytes()[i*size:][:size]) {
			t.Fatalf("region %d is wrong", i)
		}
	}
	expect.Eventually(t, "the keys are forgotten", func() bool {
		r.near.mu.Lock()
		defer r.near.mu.Unlock()
		return len(r.near.lanes[0].keys.known) == 0
	})
}

func TestMistakesStartNothing(t *testing.T) {
	r := onLoopback(t, Config{})
	local, remote, closed := r.near.alloc(t, 100), r.far.alloc(t, 50).Remote(), r.near.alloc(t, 1)
	readOnly := expect.Value(r.near.engine.Register(make([]byte, 8), verbena.ReadOnly))(t)
	expect.OK(t, closed.Close())
	for text, p := range map[string]Piece{
		"not a region of this engine": {r.far.alloc(t, 8).Slice(0, 8), remote},
		"outside a region":            {local.Slice(90, 11), remote},
		"outside the remote":          {local.Slice(0, 1), remote.Slice(50, 1).Slice(0, 0)},
		"remote memory has 50":        {local.Slice(0, 51), remote},
		"is closed":                   {closed.Slice(0, 1), remote},
		"ReadOnly":                    {readOnly.Slice(0, 8), remote},
	} {
		err := r.near.Read(t.Context(), []Piece{{local.Slice(0, 1), remote}, p}, []byte("no"))
		expect.Err(t, err, verbena.ErrInvalid, "piece 1", text)
	}
	expect.Err(t, r.near.Notify(t.Context(), make([]byte, MaxNotice+1)), verbena.ErrTooLarge)
	expect.Err(t, r.near.Notify(t.Context(), nil), verbena.ErrInvalid)
	expect.OK(t, local.Close())
	expect.OK(t, r.near.Notify(t.Context(), []byte("yes")))
	wantNotice(t, r.far, "yes")
}

func TestARefusedTransferFailsAlone(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 2})
	src, open, closed := r.near.alloc(t, mib), r.far.alloc(t, mib), r.far.alloc(t, mib)
	expect.OK(t, r.near.Write(t.Context(), whole(src, closed), nil)) // so that its key is known
	expect.OK(t, closed.Close())
	forged := r.far.alloc(t, 1).Remote()
	forged.length = mib
	for text, remote := range map[string]Remote{
		"":                    closed.Remote(),
		"without RemoteWrite": expect.Value(r.far.engine.Alloc(mib, verbena.RemoteRead))(t).Remote(),
		"past its region":     forged,
	} {
		bad := expect.Value(r.near.StartWrite(t.Context(), []Piece{{src.Slice(0, mib), remote}}, []byte("bad")))(t)
		expect.OK(t, r.near.Write(t.Context(), whole(src, open), []byte("good")))
		expect.Err(t, bad.Wait(), verbena.ErrAccess, text)
		wantNotice(t, r.far, "good")
	}
	expect.Err(t, r.near.Read(t.Context(), whole(src, closed), nil), verbena.ErrAccess, "has closed that region")
}

func TestARemoteOfAnEarlierRunSaysSo(t *testing.T) {
	earlier, r := onLoopback(t, Config{}), onLoopback(t, Config{})
	var old Remote
	expect.OK(t, old.UnmarshalBinary(expect.Value(earlier.far.alloc(t, 8).Remote().MarshalBinary())(t)))
	expect.Err(t, r.near.Write(t.Context(), []Piece{{r.near.alloc(t, 8).Slice(0, 8), old}}, nil), ErrRestarted, "get a new one")
}

func TestNoticesWaitForASlowReaderAndKeepTheirOrder(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 2})
	const count = 3 * maxUnread
	text := func(i int) []byte { return fmt.Appendf(nil, "%*d", 1+i*37%MaxNotice, i) }
	pieces := whole(r.far.alloc(t, 64*kib), r.near.alloc(t, 64*kib))
	var transfers []*Transfer
	for i := range count {
		transfers = append(transfers, expect.Value(r.far.StartRead(t.Context(), pieces[:i%2], text(i)))(t))
	}
	expect.OK(t, transfers[maxUnread-1].Wait())
	select {
	case <-transfers[maxUnread].Done():
		t.Fatal("the receiver holds more than its limit")
	case <-time.After(20 * time.Millisecond):
	}
	for i := range count {
		wantNotice(t, r.near, string(text(i)))
	}
	expect.OK(t, transfers[count-1].Wait())
}

func TestClosingRightAfterANoticeFailsNothing(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 2})
	for range 20 {
		notify := expect.Value(r.near.StartWrite(t.Context(), nil, []byte("last")))(t)
		wantNotice(t, r.far, "last")
		expect.OK(t, r.far.Notify(t.Context(), []byte("bye")))
		expect.OK(t, r.far.Close())
		expect.OK(t, notify.Wait())
		wantNotice(t, r.near, "bye")
		if _, err := r.near.NextNotice(t.Context()); err != io.EOF { //nolint:errorlint // it is promised bare
			t.Fatalf("the end is %v", err)
		}
		expect.Err(t, r.far.Notify(t.Context(), []byte("more")), verbena.ErrClosed)
		r.connect(r.near.engine, r.listener.Addr().String())
	}
}

func TestAClosedListenerServesItsPeersLinksAndThenFreesItsPort(t *testing.T) {
	r := onLoopback(t, Config{ConnsPerLink: 1})
	address := r.listener.Addr().String()
	expect.OK(t, r.listener.Close())
	expect.ErrText(t, expect.ErrOf(r.near.engine.Dial(t.Context(), address)), "the listener is closed")
	r.near.mu.Lock()
	r.near.lanes[0].drop(context.Canceled)
	r.near.mu.Unlock()
	expect.OK(t, r.near.Notify(t.Context(), []byte("on a new connection")))
	expect.OK(t, r.near.Close())
	expect.Eventually(t, "the port is free", func() bool { return expect.ErrOf(r.far.engine.Listen(address)) == nil })
}

func TestOtherProgramsAreRefusedClearly(t *testing.T) {
	r := onLoopback(t, Config{})
	expect.ErrText(t, expect.ErrOf(plain.Dial(t.Context(), r.listener.Addr().String())), "not a bulk engine")
	ln := expect.Value(plain.Listen("127.0.0.1:0"))(t)
	defer ln.Close()
	expect.Err(t, expect.ErrOf(r.near.engine.Dial(t.Context(), ln.Addr().String())), verbena.ErrProtocol, "not a bulk engine")

	expect.Err(t, expect.ErrOf(r.engine(Config{Ticket: [16]byte{1}, RDMA: plain}, system{}).Dial(t.Context(), r.listener.Addr().String())), verbena.ErrAuth, "tickets")

	keyed := func(b byte) *Engine {
		return r.engine(Config{RDMA: verbena.Config{Key: bytes.Repeat([]byte{b}, verbena.KeySize)}}, system{})
	}
	address := expect.Value(keyed(1).Listen("127.0.0.1:0"))(t).Addr().String()
	expect.Err(t, expect.ErrOf(keyed(2).Dial(t.Context(), address)), verbena.ErrAuth)
}

func TestBadOptions(t *testing.T) {
	expect.Err(t, expect.ErrOf(New(Config{ConnsPerLink: 9})), verbena.ErrInvalid, "ConnsPerLink")
	expect.Err(t, expect.ErrOf(New(Config{RDMA: verbena.Config{SendDepth: 1}})), verbena.ErrInvalid, "SendDepth")
	e := expect.Value(New(Config{}))(t)
	expect.Err(t, expect.ErrOf(e.DialRoutes(t.Context())), verbena.ErrInvalid)
	expect.Err(t, expect.ErrOf(e.DialRoutes(t.Context(), Route{Address: "a:b", LocalAddr: netip.IPv6Loopback()})), verbena.ErrInvalid, "port")
	expect.Err(t, expect.ErrOf(e.Adopt(expect.Value(new(verbena.Domain).Alloc(1, 0))(t))), verbena.ErrInvalid, "Engine.Domain")
	expect.OK(t, e.Close())
	expect.Err(t, expect.ErrOf(e.Alloc(1, 0)), verbena.ErrClosed)
}
