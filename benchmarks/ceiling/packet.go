//go:build linux

package main

import (
	"encoding/binary"
	"hash/crc32"
	"log"
)

// A packet is RoCE's base transport header, a payload and a CRC of both.
const (
	headerSize = 12
	crcSize    = 4
	overhead   = headerSize + crcSize
)

// frame makes packet carry payload.
func frame(packet, payload []byte) {
	end := headerSize + copy(packet[headerSize:], payload)
	binary.LittleEndian.PutUint32(packet[end:], crc32.ChecksumIEEE(packet[:end]))
}

// place checks packet and copies its payload to memory.
func place(memory, packet []byte) {
	end := len(packet) - crcSize
	if binary.LittleEndian.Uint32(packet[end:]) != crc32.ChecksumIEEE(packet[:end]) {
		log.Fatal("a packet has a wrong CRC")
	}
	copy(memory, packet[headerSize:end])
}
