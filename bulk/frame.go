package bulk

import (
	"encoding/binary"
	"fmt"

	"github.com/verbena-rdma/verbena"
)

// A frame is one piece of news in a message. Its kind says what the number and the body are.
type frame struct {
	kind   frameKind
	number uint64
	body   []byte
}

type frameKind uint8

const (
	framePadding frameKind = iota // the rest of the message means nothing

	framePing // the chunks posted on this lane so far
	framePong // the ping's number

	frameLookup  // a region whose key is wanted
	frameKey     // the region; its verbena.Remote and its access
	frameNoKey   // the region; why this lane's device cannot reach it, or nothing if it is not open
	frameRevoked // a region that has been closed

	frameFence  // the token of a lane to close
	frameFenced // the same, once it is closed

	frameNotice // its sequence number, from 0; the notice
	frameAck    // how many notices have arrived
	frameTaken  // how many the program has taken

	frameNetworks // the dialer's networks
	frameOffer    // the listener's addresses on those

	frameGoodbye
)

const frameHeaderSize = 1 + 8 + 2

func (f *frame) size() int { return frameHeaderSize + len(f.body) }

func (f *frame) appendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(append(b, byte(f.kind)), f.number)
	return append(binary.BigEndian.AppendUint16(b, uint16(len(f.body))), f.body...)
}

// cutFrame returns the frame at the start of b, which is not empty. The body is part of b.
func cutFrame(b []byte) (f frame, rest []byte, err error) {
	if f.kind = frameKind(b[0]); f.kind == framePadding {
		return f, nil, nil
	}
	if len(b) >= frameHeaderSize {
		if end := frameHeaderSize + int(binary.BigEndian.Uint16(b[9:])); end <= len(b) {
			f.number, f.body = binary.BigEndian.Uint64(b[1:]), b[frameHeaderSize:end]
			return f, b[end:], nil
		}
	}
	return f, nil, violation("a frame that is cut short")
}

// errViolation ends the peer, since another connection would meet the same.
var errViolation = fmt.Errorf("%w: the peer sent", verbena.ErrProtocol)

func violation(what string) error { return fmt.Errorf("%w %s", errViolation, what) }
