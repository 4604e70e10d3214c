package channel

import (
	"bytes"
	"crypto/ecdh"
	"encoding/hex"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// The sample was computed with Python's cryptography package, once encrypted and once not. Its lines
// are the listener's hello, and then the dialer's: its hello, a record, and each kind of message but a credit.
func TestVersion1(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.txt")
	expect.OK(t, err)
	var lines [][]byte
	for line := range strings.FieldsSeq(string(text)) {
		lines = append(lines, infallible(hex.DecodeString(line)))
	}
	for noEncrypt, sample := range map[bool][][]byte{false: lines[:8], true: lines[8:]} {
		opts := Options{Key: Key{1}, Purpose: "pipe", NoEncrypt: noEncrypt}
		g := newGreeter(opts)
		g.private = infallible(ecdh.X25519().NewPrivateKey(bytes.Repeat([]byte{3}, 32)))
		if g.hello = slices.Concat(g.hello[:publicKeyAt], g.private.PublicKey().Bytes()); !bytes.Equal(g.hello, sample[0]) {
			t.Errorf("the listener's hello is %x, want %x", g.hello, sample[0])
		}
		hello, err := opts.checkSignedHello(sample[1])
		expect.OK(t, err)
		k := new(connCarrier)
		c := newChannel(k)
		c.out.sealer, c.in.sealer, err = g.agree(hello, false)
		expect.OK(t, err)
		content, err := c.in.open(sample[2])
		expect.OK(t, errors.Join(err, c.handle(sample[3]), c.handle(sample[4]), c.handle(sample[5]), c.handle(sample[6])))
		if string(content) != "the record" || <-c.in.arrived != len(content) || k.theirs.Key != 7 || !c.in.ended || len(c.out.confirmed) != 1 {
			t.Errorf("got the record %q, the ring %v, the end %v and %d confirmations", content, k.theirs, c.in.ended, len(c.out.confirmed))
		}
		if aborted, ok := errors.AsType[*AbortError](c.handle(sample[7])); !ok || aborted.Reason != "why" {
			t.Errorf("got the abort %v", aborted)
		}
	}
}
