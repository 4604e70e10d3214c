package rping

import (
	"bytes"
	"math"
	"testing"
)

func TestPayloadIsANewCStringEachTime(t *testing.T) {
	for _, size := range []int{MinSize, DefaultSize, MaxSize} {
		var previous []byte
		for _, seq := range []int{1, 2, math.MaxInt} {
			payload := make([]byte, size)
			fillPayload(payload, seq)
			if end := bytes.IndexFunc(payload, func(r rune) bool { return r < ' ' || r > '~' }); end != size-1 || payload[end] != 0 {
				t.Errorf("size %d, ping %d: the text ends at %d", size, seq, end)
			}
			if bytes.Equal(payload, previous) {
				t.Errorf("size %d: ping %d repeats the last", size, seq)
			}
			previous = payload
		}
	}
}
