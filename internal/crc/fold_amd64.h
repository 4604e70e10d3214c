// These are offsets in the type factors.
#define BY128 0
#define BY64 16
#define BY32 32
#define BY16 48

// ADVANCE multiplies each half of sum by its factor, and leaves the total with more in result.
#define ADVANCE(factors, spare, sum, more, result) \
	VPCLMULQDQ $0x11, factors, sum, spare \
	VPCLMULQDQ $0x00, factors, sum, sum   \
	VPXOR      more, spare, spare         \
	VPXOR      spare, sum, result
