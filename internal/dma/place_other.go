//go:build !amd64 && !arm64

package dma

func place(dst, src []byte) { placeAtomically(dst, src) }
