//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxTrainBytes   = 65507 // a UDP datagram on IPv4
	maxTrainPackets = 64    // what every kernel with UDP GSO takes
	trainsPerBurst  = 4     // each burst is acknowledged
	burstsInFlight  = 4     // about 1 MiB at most
	memorySize      = 1 << 20
	// Below this, copying a payload costs less than the kernel's work on one more iovec.
	gatherFrom = 2048
)

// packetRate returns the packets placed and acknowledged per second.
func packetRate(near, far *socket, mtu int, duration time.Duration) float64 {
	stride := mtu + overhead
	packets := min(maxTrainPackets, maxTrainBytes/stride)
	near.set("turn GSO on", unix.IPPROTO_UDP, unix.UDP_SEGMENT, stride)
	far.set("turn GRO on", unix.IPPROTO_UDP, unix.UDP_GRO, 1)
	onOwnThread(func() { absorb(far, mtu, packets*trainsPerBurst) })

	s := sender{socket: near, memory: newMemory(mtu), train: make([]byte, packets*stride), stride: stride}
	s.stream(warmUpTime)
	start := time.Now()
	bursts := s.stream(duration)
	return float64(bursts*trainsPerBurst*packets) / time.Since(start).Seconds()
}

// A memory hands out its payloads in turn, round and round.
type memory struct {
	data    []byte
	mtu, at int
}

func newMemory(mtu int) memory {
	// Untouched pages would all be the one zero page, which never leaves the cache.
	return memory{data: bytes.Repeat([]byte{0xa5}, memorySize), mtu: mtu}
}

func (m *memory) next() []byte {
	if m.at+m.mtu > len(m.data) {
		m.at = 0
	}
	m.at += m.mtu
	return m.data[m.at-m.mtu : m.at]
}

type sender struct {
	socket *socket
	memory memory
	train  []byte
	stride int
	pieces []unix.Iovec
}

// stream sends for duration, and returns once every burst is acknowledged.
func (s *sender) stream(duration time.Duration) (bursts int) {
	var ack [overhead]byte
	for start := time.Now(); time.Since(start) < duration; bursts++ {
		if bursts >= burstsInFlight {
			s.socket.receive(ack[:])
		}
		for range trainsPerBurst {
			if s.memory.mtu >= gatherFrom {
				s.sendGathered()
			} else {
				s.sendCopied()
			}
		}
	}
	for range min(bursts, burstsInFlight) {
		s.socket.receive(ack[:])
	}
	return bursts
}

func (s *sender) sendCopied() {
	for at := 0; at < len(s.train); at += s.stride {
		frame(s.train[at:], s.memory.next())
	}
	s.socket.send(piece(s.train))
}

// sendGathered leaves payloads where they are. Between two of them, one piece holds a CRC and the
// next header.
func (s *sender) sendGathered() {
	s.pieces = s.pieces[:0]
	taken := 0
	for at := 0; at < len(s.train); at += s.stride {
		payload := s.memory.next()
		s.pieces = append(s.pieces, piece(s.train[taken:at+headerSize]), piece(payload))
		taken = at + headerSize + len(payload)
		headerCRC := crc32.ChecksumIEEE(s.train[at : at+headerSize])
		binary.LittleEndian.PutUint32(s.train[taken:], crc32.Update(headerCRC, crc32.IEEETable, payload))
	}
	s.pieces = append(s.pieces, piece(s.train[taken:]))
	s.socket.send(s.pieces...)
}

func absorb(s *socket, mtu, packetsPerBurst int) {
	memory, buf, stride := newMemory(mtu), make([]byte, maxTrainBytes), mtu+overhead
	ack := piece(make([]byte, overhead))
	for {
		for placed := 0; placed < packetsPerBurst; {
			for train := s.receive(buf); len(train) > 0; train = train[stride:] {
				place(memory.next(), train[:stride])
				placed++
			}
		}
		s.send(ack)
	}
}
