package crc

// hasWideMultiply reports VPCLMULQDQ. It needs CPUID leaf 7, which AVX2 implies.
func hasWideMultiply() bool {
	_, ecx := cpuid(7)
	return ecx&(1<<10) != 0
}

// isFirstZen reports AMD's Zen and Zen+, which are family 17h below model 30h. There
// CRC32 and PCLMULQDQ do not overlap, and PCLMULQDQ alone is faster than both.
func isFirstZen() bool {
	eax, _ := cpuid(1)
	family, model := eax>>8&0xf+eax>>20&0xff, eax>>4&0xf|eax>>12&0xf0
	return family == 0x17 && model < 0x30
}

func cpuid(leaf uint32) (eax, ecx uint32)
