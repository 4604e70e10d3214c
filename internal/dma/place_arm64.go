package dma

// place needs dst and src to have the same length.
//
//go:noescape
func place(dst, src []byte)
