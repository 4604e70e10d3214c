//go:build linux

package main

import (
	"encoding/binary"
	"hash/crc32"
	"log"
)

// A frame is a header of the size that MPA and tagged DDP have together, a payload, and a CRC-32C
// of both (RFC 5044, RFC 5041). The header holds the payload's length and its offset in the message.
const (
	frameHeaderSize = 16
	frameOverhead   = frameHeaderSize + crcSize
	// MPA's limit is a few bytes lower. Without them, a 64 KiB message needs no second frame.
	maxFramePayload = 64 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func putFrameHeader(header []byte, length, offset int) {
	binary.BigEndian.PutUint32(header, uint32(length))
	binary.BigEndian.PutUint32(header[4:], uint32(offset))
}

// destination returns the part of memory that a header names.
func destination(memory, header []byte) []byte {
	return memory[binary.BigEndian.Uint32(header[4:]):][:binary.BigEndian.Uint32(header)]
}

func frameCRC(header, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, payload)
}

// putFrame writes a whole frame at the start of buf, and returns its size.
func putFrame(buf, payload []byte, offset int) int {
	putFrameHeader(buf, len(payload), offset)
	end := frameHeaderSize + copy(buf[frameHeaderSize:], payload)
	binary.LittleEndian.PutUint32(buf[end:], crc32.Checksum(buf[:end], castagnoli))
	return end + crcSize
}

// placeFrames checks the whole frames in buf, copies their payloads to memory, and returns the rest.
func placeFrames(memory, buf []byte) (rest []byte) {
	for len(buf) >= frameOverhead {
		to := destination(memory, buf)
		end := frameHeaderSize + len(to)
		if len(buf) < end+crcSize {
			break
		}
		checkCRC(buf[end:], crc32.Checksum(buf[:end], castagnoli))
		copy(to, buf[frameHeaderSize:end])
		buf = buf[end+crcSize:]
	}
	return buf
}

func checkCRC(trailer []byte, want uint32) {
	if binary.LittleEndian.Uint32(trailer) != want {
		log.Fatal("a frame has a wrong CRC")
	}
}
