#include "textflag.h"

// ADVANCE multiplies each half of sum by its factor, and leaves the total with more in result.
#define ADVANCE(factors, spare, sum, more, result) \
	VPCLMULQDQ $0x11, factors, sum, spare \
	VPCLMULQDQ $0x00, factors, sum, sum   \
	VPXOR      more, spare, spare         \
	VPXOR      spare, sum, result

// func foldBlocks(state uint32, p []byte, factors *[3][2]uint64) (early, late uint64)
TEXT ·foldBlocks(SB), NOSPLIT, $0-56
	MOVL  state+0(FP), AX
	MOVQ  p_base+8(FP), SI
	MOVQ  p_len+16(FP), DI
	MOVQ  factors+32(FP), BX
	ADDQ  SI, DI
	VMOVD AX, X0

	// Four independent sums keep the multiplier busy.
	VPXOR          (SI), Y0, Y0
	VMOVDQU        32(SI), Y1
	VMOVDQU        64(SI), Y2
	VMOVDQU        96(SI), Y3
	VBROADCASTI128 (BX), Y8
	JMP            next

block:
	ADVANCE(Y8, Y4, Y0, (SI), Y0)
	ADVANCE(Y8, Y5, Y1, 32(SI), Y1)
	ADVANCE(Y8, Y6, Y2, 64(SI), Y2)
	ADVANCE(Y8, Y7, Y3, 96(SI), Y3)

next:
	ADDQ $128, SI
	CMPQ SI, DI
	JB   block

	VBROADCASTI128 16(BX), Y8
	ADVANCE(Y8, Y4, Y0, Y1, Y0)
	ADVANCE(Y8, Y4, Y0, Y2, Y0)
	ADVANCE(Y8, Y4, Y0, Y3, Y0)
	VEXTRACTI128   $1, Y0, X1
	VMOVDQU        32(BX), X8
	ADVANCE(X8, X4, X0, X1, X0)

	VMOVQ   X0, AX
	VPEXTRQ $1, X0, BX
	VZEROUPPER
	MOVQ    AX, early+40(FP)
	MOVQ    BX, late+48(FP)
	RET

// func hasWideMultiply() bool
TEXT ·hasWideMultiply(SB), NOSPLIT, $0-1
	MOVL  $7, AX
	XORL  CX, CX
	CPUID
	BTL   $10, CX // VPCLMULQDQ
	SETCS ret+0(FP)
	RET
