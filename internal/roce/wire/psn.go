package wire

import "strconv"

const mask24 = 1<<24 - 1

// A PSN is a 24-bit packet sequence number. It wraps, so it has no order: use Sub.
type PSN struct{ n uint32 }

// NewPSN returns the PSN in the low 24 bits of n.
func NewPSN(n uint32) PSN { return PSN{n & mask24} }

// Uint32 returns p as a number.
func (p PSN) Uint32() uint32 { return p.n }

// Add returns the PSN d packets after p.
func (p PSN) Add(d int) PSN { return NewPSN(p.n + uint32(d)) }

// Sub returns how far p is ahead of q; it is negative if p is behind.
func (p PSN) Sub(q PSN) int { return int(int32((p.n-q.n)<<8) >> 8) }

func (p PSN) String() string { return strconv.FormatUint(uint64(p.n), 10) }
