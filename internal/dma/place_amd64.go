package dma

import "golang.org/x/sys/cpu"

// useVectors is read by place.
var useVectors = cpu.X86.HasAVX2

// place needs dst and src to have the same length.
//
//go:noescape
func place(dst, src []byte)
