package bulk

import (
	"encoding/hex"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// These bytes are version 1, which other builds speak. Do not edit them to fit a change.
func TestVersion1(t *testing.T) {
	greeting := hello{Magic: magic, Version: version, Joins: true, Link: 2, Engine: 3, Session: 4, Token: 5, Ticket: [16]byte{0: 9, 15: 10}}
	const ticket = "0900000000000000" + "000000000000000a"
	notice := frame{kind: frameNotice, number: 6, body: []byte("hi")}
	remote := Remote{engine: 7, region: 8, length: 0x30}.Slice(0x10, 0x20)
	for want, got := range map[string][]byte{
		"5642554c4b010102" + "0000000000000003" + "0000000000000004" + "0000000000000005" + ticket: greeting.bytes(),
		"09" + "0000000000000006" + "0002" + "6869":                                                notice.appendTo(nil),
		"0000000000000007" + "0000000000000008" + "0000000000000010" + "0000000000000020":          expect.Value(remote.MarshalBinary())(t),
		"000102030405060708090a0b0c0d0e": {
			byte(framePadding), byte(framePing), byte(framePong), byte(frameLookup), byte(frameKey), byte(frameNoKey),
			byte(frameRevoked), byte(frameFence), byte(frameFenced), byte(frameNotice), byte(frameAck), byte(frameTaken),
			byte(frameNetworks), byte(frameOffer), byte(frameGoodbye),
		},
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
	if messageSize != 8192 || messageSlots != 8 || maxUnread != 256 {
		t.Error("the peer counts on these limits")
	}
}
