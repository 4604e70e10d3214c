// Package rping speaks the protocol of rdma-core's rping, as client and as server.
//
// One ping is four messages and two one-sided operations:
//
//	client: here is my source   server: READs it, and says go on
//	client: here is my sink     server: WRITEs the text back, and says go on
//
// rping keeps one receive posted, and replaces it only while handling the
// message that used it. So neither end sends until it has heard from the other.
package rping

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// The sizes of a ping, in bytes, are rping's.
const (
	MinSize     = 23
	MaxSize     = 65535
	DefaultSize = 64
)

// messageSize is the length of every message. The server's have no content.
const messageSize = 8 + 4 + 4

// refusalPrefix starts the one message that is ours, and carries a reason. It is
// longer than messageSize, so rping fails on it. After a plain disconnect rping
// would exit with status 0.
const refusalPrefix = "verbena serve refuses: "

// Claims reports whether a dialer with this private data may be rping, which sets none.
func Claims(privateData []byte) bool {
	return len(bytes.TrimLeft(privateData, "\x00")) == 0
}

// CheckSize returns an error unless a ping can have that many bytes.
func CheckSize(size int64) error {
	if size < MinSize || size > MaxSize {
		return fmt.Errorf("a ping has %d to %d bytes, not %d", MinSize, MaxSize, size)
	}
	return nil
}

// marshalOffer returns the message that offers a buffer: address, key and length, big-endian.
func marshalOffer(buffer verbena.Remote) []byte {
	msg := binary.BigEndian.AppendUint64(make([]byte, 0, messageSize), buffer.Addr)
	msg = binary.BigEndian.AppendUint32(msg, buffer.Key)
	return binary.BigEndian.AppendUint32(msg, uint32(buffer.Len))
}

func parseOffer(msg []byte) (verbena.Remote, error) {
	if len(msg) != messageSize {
		return verbena.Remote{}, errNotRping(msg)
	}
	buffer := verbena.Remote{
		Addr: binary.BigEndian.Uint64(msg),
		Key:  binary.BigEndian.Uint32(msg[8:]),
		Len:  uint64(binary.BigEndian.Uint32(msg[12:])),
	}
	return buffer, CheckSize(int64(buffer.Len))
}

// checkReply returns nil if the server says to go on.
func checkReply(msg []byte) error {
	if reason, refused := bytes.CutPrefix(msg, []byte(refusalPrefix)); refused {
		return fmt.Errorf("the server refused: %s", termtext.Escape(string(reason)))
	}
	if len(msg) != messageSize {
		return errNotRping(msg)
	}
	return nil
}

func errNotRping(msg []byte) error {
	return fmt.Errorf("got a message of %d bytes where rping's protocol has %d", len(msg), messageSize)
}
