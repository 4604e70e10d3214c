//go:build linux || windows

package udp

import (
	"encoding/binary"
	"math/bits"
)

// Linux and Windows frame control messages alike: a length of one machine
// word, a 32-bit level and type, then the data, padded to a word.
const (
	wordSize       = bits.UintSize / 8
	cmsgHeaderSize = wordSize + 8
	// controlSize holds packet info, a segment size and a TOS together.
	controlSize = 96
)

type cmsgKind struct{ level, typ uint32 }

func padToWord(n int) int { return (n + wordSize - 1) &^ (wordSize - 1) }

// addCmsg extends b, within its capacity, by a message of size zero bytes,
// and returns those as data for the caller to fill.
func addCmsg(b []byte, kind cmsgKind, size int) (extended, data []byte) {
	length := cmsgHeaderSize + size
	extended = b[:len(b)+padToWord(length)]
	msg := extended[len(b):]
	clear(msg)
	if wordSize == 8 {
		binary.NativeEndian.PutUint64(msg, uint64(length))
	} else {
		binary.NativeEndian.PutUint32(msg, uint32(length))
	}
	binary.NativeEndian.PutUint32(msg[wordSize:], kind.level)
	binary.NativeEndian.PutUint32(msg[wordSize+4:], kind.typ)
	return extended, msg[cmsgHeaderSize:length]
}

// cutCmsg splits the first message off b, if it holds a whole one.
func cutCmsg(b []byte) (kind cmsgKind, data, rest []byte, ok bool) {
	if len(b) < cmsgHeaderSize {
		return kind, nil, nil, false
	}
	length := uint64(binary.NativeEndian.Uint32(b))
	if wordSize == 8 {
		length = binary.NativeEndian.Uint64(b)
	}
	if length < cmsgHeaderSize || length > uint64(len(b)) {
		return kind, nil, nil, false
	}
	kind = cmsgKind{binary.NativeEndian.Uint32(b[wordSize:]), binary.NativeEndian.Uint32(b[wordSize+4:])}
	return kind, b[cmsgHeaderSize:length], b[min(padToWord(int(length)), len(b)):], true
}
