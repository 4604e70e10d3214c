package main

import (
	"encoding/binary"
	"fmt"
	"hash/crc64"
)

// A key has one slot, and evicts whatever was there. A slot holds a checksum of the rest, the
// lengths of the key and the value, and those two.
//
// A read may see any mix of a slot's old and new bytes, as RDMA does not promise in which order it
// takes them. So a version number at each end would not show a change, and the checksum does.
const (
	slots, slotSize = 4096, 256
	headerSize      = 8 + 1 + 1
)

var crcTable = crc64.MakeTable(crc64.ECMA)

func offsetOf(key string) int { return int(crc64.Checksum([]byte(key), crcTable)%slots) * slotSize }

func newTable() []byte {
	table := make([]byte, slots*slotSize)
	for offset := 0; offset < len(table); offset += slotSize {
		copy(table[offset:], encode("", ""))
	}
	return table
}

func put(table []byte, key, value string) error {
	if key == "" || len(key)+len(value) > slotSize-headerSize {
		return fmt.Errorf("an entry needs a key, and has room for %d bytes with its value", slotSize-headerSize)
	}
	copy(table[offsetOf(key):], encode(key, value))
	return nil
}

func encode(key, value string) []byte {
	slot := make([]byte, slotSize)
	slot[8], slot[9] = byte(len(key)), byte(len(value))
	copy(slot[headerSize:], key+value)
	binary.BigEndian.PutUint64(slot, crc64.Checksum(slot[8:], crcTable))
	return slot
}

// decode reports whether the slot is whole. It is not if the server was changing it during the read.
func decode(slot []byte) (key, value string, whole bool) {
	keyEnd := headerSize + int(slot[8])
	end := keyEnd + int(slot[9])
	if end > slotSize || binary.BigEndian.Uint64(slot) != crc64.Checksum(slot[8:], crcTable) {
		return "", "", false
	}
	return string(slot[headerSize:keyEnd]), string(slot[keyEnd:end]), true
}
