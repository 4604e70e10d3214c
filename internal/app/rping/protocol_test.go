package rping

import (
	"bytes"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
)

var sampleOffer = []byte{0, 0, 0x55, 0x66, 0x77, 0x88, 0x99, 0xaa, 0, 0, 0x12, 0x34, 0, 0, 0, 64}

func TestOfferLayout(t *testing.T) {
	want := verbena.Remote{Addr: 0x5566778899aa, Key: 0x1234, Len: 64}
	if got, err := parseOffer(sampleOffer); got != want || err != nil {
		t.Errorf("parseOffer = %+v, %v; want %+v", got, err, want)
	}
}

func TestClaims(t *testing.T) {
	if !Claims(nil) || !Claims(make([]byte, 56)) || Claims(append(make([]byte, 55), 1)) {
		t.Error("Claims must be true exactly when every byte is zero")
	}
}

func FuzzParseOffer(f *testing.F) {
	f.Add(sampleOffer)
	f.Add(sampleOffer[:15])
	f.Add(bytes.Repeat([]byte{0xff}, messageSize))
	f.Fuzz(func(t *testing.T, msg []byte) {
		offer, err := parseOffer(msg)
		if err == nil && (offer.Len < MinSize || offer.Len > MaxSize || !bytes.Equal(marshalOffer(offer), msg)) {
			t.Errorf("parseOffer(%x) = %+v", msg, offer)
		}
	})
}

func FuzzCheckReply(f *testing.F) {
	f.Add(make([]byte, messageSize))
	f.Add([]byte(refusalPrefix))
	f.Add([]byte(refusalPrefix + "\x1b[2J\n"))
	f.Fuzz(func(t *testing.T, msg []byte) {
		err := checkReply(msg)
		if (err == nil) != (len(msg) == messageSize) || err != nil && strings.ContainsAny(err.Error(), "\x1b\r\n") {
			t.Errorf("checkReply(%q) = %q", msg, err)
		}
	})
}
