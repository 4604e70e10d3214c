package rping

import (
	"fmt"
	"math/rand/v2"
)

// fillPayload makes text that is new each time, so that stale or misplaced data
// cannot pass. rping echoes up to the first NUL and may print it, so the text is
// printable and has one NUL, at its end.
func fillPayload(payload []byte, seq int) {
	text := payload[:len(payload)-1]
	for i := copy(text, fmt.Sprintf("verbena %d: ", seq)); i < len(text); i++ {
		text[i] = '!' + rand.N[byte]('~'-'!'+1)
	}
	payload[len(text)] = 0
}

// poison fills a sink with a byte that no payload has, so that a short echo cannot pass.
func poison(sink []byte) {
	for i := range sink {
		sink[i] = 0xff
	}
}

func checkEcho(sent, echo []byte) error {
	for i := range sent {
		if echo[i] != sent[i] {
			return fmt.Errorf("wrong data: byte %d of %d came back as 0x%02x, and was sent as 0x%02x",
				i, len(sent), echo[i], sent[i])
		}
	}
	return nil
}
