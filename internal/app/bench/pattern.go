package bench

import "encoding/binary"

// A pattern gives the contents of one direction's messages. Every word depends on
// the connection, the direction, the message's number and its place in the message.
type pattern uint64

const (
	golden = 0x9e3779b97f4a7c15 // 2^64 / φ: adding it changes every byte
	// No window is a multiple of stampPeriod.
	stampPeriod = 251
)

// at returns a message's first word, by SplitMix64. It is also an atomic counter's
// value after that many additions.
func (p pattern) at(message uint64) uint64 {
	z := uint64(p) + (message+1)*golden
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// stamp is a message's last byte. With it even a message of one byte differs from
// fresh memory, from its neighbours and from the last one in its buffer.
func stamp(message uint64) byte { return byte(1 + message%stampPeriod) }

func (p pattern) fill(b []byte, message uint64) {
	word := p.at(message)
	for ; len(b) > 8; b, word = b[8:], word+golden {
		binary.LittleEndian.PutUint64(b, word)
	}
	for i := range b {
		b[i] = byte(word >> (8 * i))
	}
	b[len(b)-1] = stamp(message)
}

// firstWrong finds the first byte of b that fill would have set otherwise.
func (p pattern) firstWrong(b []byte, message uint64) (offset int, want byte, found bool) {
	word := p.at(message)
	for ; len(b)-offset > 8 && binary.LittleEndian.Uint64(b[offset:]) == word; offset += 8 {
		word += golden
	}
	for ; offset < len(b); offset, word = offset+1, word>>8 {
		if want = byte(word); offset == len(b)-1 {
			want = stamp(message)
		}
		if b[offset] != want {
			return offset, want, true
		}
	}
	return 0, 0, false
}
