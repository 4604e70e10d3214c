package channel

import (
	"context"
	"encoding/hex"
	"io"
	"net/netip"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// linksPair has two links, both on loopback.
func linksPair(t testing.TB, opts Options) (dialer, listener *Channel) {
	address, accepted := listenBy(t, ListenLinks, opts)
	dialer, err := DialLinks(t.Context(), direct, []string{address, address}, opts)
	expect.OK(t, err)
	t.Cleanup(dialer.Close)
	return dialer, accepted()
}

func TestBothEndsKnowWhatTheLinksCarried(t *testing.T) {
	a, b := linksPair(t, Options{})
	transfer(t, a, b, make([]byte, 20*RecordSize))
	for _, c := range []*Channel{a, b} {
		var total int64
		for _, link := range c.Links() {
			total += link.Bytes
		}
		if want := int64(20 * (RecordSize + tagSize)); total != want {
			t.Errorf("the links carried %d bytes, want %d", total, want)
		}
	}
}

func TestSharesVersion1(t *testing.T) {
	const sample = "00000000000000000000ffffc0000202" + "20010db8000000000000000000000001" + "0000000000010203"
	_, c := linksPair(t, Options{})
	c.takeShares(infallible(hex.DecodeString(sample + "ff")))
	told := c.carrier.(*linksCarrier).told
	link := verbena.Info{LocalAddr: netip.MustParseAddrPort("[2001:db8::1]:9"), RemoteAddr: netip.MustParseAddrPort("192.0.2.2:9")}
	if len(told) != 1 || told[0].common(link) != 2 || told[0].Bytes != 0x10203 {
		t.Errorf("got %+v", told)
	}
}

func TestAStrangerOnSeveralLinksGetsNothing(t *testing.T) {
	opts := Options{Key: NewKey()}
	address, accepted := listenBy(t, ListenLinks, opts)
	_, err := DialLinks(t.Context(), direct, []string{address}, Options{Key: NewKey()})
	expect.Err(t, err, ErrWrongKey)
	stranger := expect.Value(bulk.New(bulk.Config{RDMA: direct}))(t)
	defer stranger.Close()
	expect.Err(t, expect.ErrOf(stranger.Dial(t.Context(), address)), verbena.ErrAuth)

	engine, err := bulk.New(bulk.Config{Ticket: opts.ticket(), RDMA: direct})
	expect.OK(t, err)
	defer engine.Close()
	silent, err := engine.Dial(t.Context(), address)
	expect.OK(t, err)

	c, err := DialLinks(t.Context(), direct, []string{address}, opts)
	expect.OK(t, err)
	defer c.Close()
	transfer(t, c, accepted(), []byte("hello"))
	ctx, cancel := context.WithTimeout(t.Context(), direct.PeerTimeout)
	defer cancel()
	_, err = silent.NextNotice(ctx)
	expect.Err(t, err, io.EOF)
}
