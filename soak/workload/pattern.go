package main

import (
	"bytes"
	"encoding/binary"
	"log"
)

// A pattern is an endless run of bytes, in which no word is like another pattern's or offset's.
type pattern uint64

// derive returns an unrelated pattern for each n. It is SplitMix64.
func (p pattern) derive(n int) pattern {
	x := p + pattern(n+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// size picks a length from 1 to limit, short ones as often as long ones.
func (p pattern) size(limit int) int {
	return 1 + int(p>>8%pattern(limit))>>(p&1*(p>>1&15))
}

func (p pattern) fill(b []byte) []byte {
	p.fillFrom(0, b)
	return b
}

func (p pattern) fillFrom(offset int, b []byte) {
	for ; len(b) >= 8; b, offset = b[8:], offset+8 {
		binary.LittleEndian.PutUint64(b, uint64(p.derive(offset)))
	}
	for i := range b {
		b[i] = byte(p.derive(offset) >> (8 * i))
	}
}

// verify ends the process unless got is the pattern's start.
func (p pattern) verify(what string, got []byte) {
	var want [4096]byte
	for offset := 0; offset < len(got); offset += len(want) {
		n := min(len(want), len(got)-offset)
		p.fillFrom(offset, want[:n])
		if !bytes.Equal(got[offset:offset+n], want[:n]) {
			log.Fatalf("wrong byte: %s of %d bytes differs within %d bytes of offset %d", what, len(got), n, offset)
		}
	}
}
