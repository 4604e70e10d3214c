//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"log"
	"time"

	"golang.org/x/sys/unix"
)

const (
	batchBytes  = 256 << 10 // of payload in one system call
	batchFrames = 500       // two pieces each, under the kernel's limit of 1,024
	// Below this, copying a payload costs less than a system call for each frame.
	receiveInPlaceFrom = 32 << 10
)

// tcpMessageRate returns the messages placed per second. The clock stops when the receiver has
// answered, so bytes that are still in a socket do not count.
func tcpMessageRate(s tcpSocket, size int, duration time.Duration) float64 {
	w := frameWriter{socket: s, message: newMessage(size), buf: make([]byte, batchBytes+maxFramePayload+batchFrames*frameOverhead)}
	w.stream(warmUpTime)
	w.awaitSent()
	start := time.Now()
	sent := w.stream(duration)
	check("end the stream", unix.Shutdown(int(s), unix.SHUT_WR))
	if s.read(w.buf) == 0 {
		log.Fatal("the receiver failed")
	}
	return float64(sent) / float64(size) / time.Since(start).Seconds()
}

// newMessage returns the one buffer that all messages share, as in perftest and "verbena bench".
func newMessage(size int) []byte { return bytes.Repeat([]byte{0xa5}, size) }

type frameWriter struct {
	socket  tcpSocket
	message []byte
	offset  int // of the next frame, in message
	buf     []byte
	pieces  []unix.Iovec
}

// stream sends for duration, and returns the bytes of payload.
func (w *frameWriter) stream(duration time.Duration) (sent int) {
	for start := time.Now(); time.Since(start) < duration; {
		sent += w.sendBatch()
	}
	return sent
}

// sendBatch copies small payloads into buf, and leaves large ones where they are.
func (w *frameWriter) sendBatch() (sent int) {
	w.pieces = w.pieces[:0]
	taken, used := 0, 0 // of buf
	for frames := 0; frames < batchFrames && sent < batchBytes; frames++ {
		payload := w.message[w.offset:min(w.offset+maxFramePayload, len(w.message))]
		if len(payload) < gatherFrom {
			used += putFrame(w.buf[used:], payload, w.offset)
		} else {
			header := w.buf[used:][:frameHeaderSize]
			putFrameHeader(header, len(payload), w.offset)
			binary.LittleEndian.PutUint32(w.buf[used+frameHeaderSize:], frameCRC(header, payload))
			w.pieces = append(w.pieces, piece(w.buf[taken:used+frameHeaderSize]), piece(payload))
			taken, used = used+frameHeaderSize, used+frameOverhead
		}
		sent, w.offset = sent+len(payload), (w.offset+len(payload))%len(w.message)
	}
	w.pieces = append(w.pieces, piece(w.buf[taken:used]))
	w.socket.write(w.pieces...)
	return sent
}

// awaitSent spins until the peer's kernel has acknowledged every byte.
func (w *frameWriter) awaitSent() {
	for {
		queued, err := unix.IoctlGetInt(int(w.socket), unix.SIOCOUTQ)
		check("read the send queue's length", err)
		if queued == 0 {
			return
		}
	}
}

// absorbFrames places frames until the stream ends, and then answers with one byte.
func absorbFrames(s tcpSocket, size int) {
	if memory := newMessage(size); size < receiveInPlaceFrom {
		receiveInBulk(s, memory)
	} else {
		receiveInPlace(s, memory)
	}
	s.write(piece([]byte{0}))
}

func receiveInBulk(s tcpSocket, memory []byte) {
	buf := make([]byte, batchBytes)
	for kept := 0; ; {
		n := s.read(buf[kept:])
		if n == 0 {
			return
		}
		kept = copy(buf, placeFrames(memory, buf[:kept+n]))
	}
}

// receiveInPlace takes a payload, its CRC and the next header with each read.
func receiveInPlace(s tcpSocket, memory []byte) {
	header, between := make([]byte, frameHeaderSize), make([]byte, frameOverhead)
	for more := s.readFull(piece(header)); more; copy(header, between[crcSize:]) {
		payload := destination(memory, header)
		more = s.readFull(piece(payload), piece(between))
		checkCRC(between, frameCRC(header, payload))
	}
}
