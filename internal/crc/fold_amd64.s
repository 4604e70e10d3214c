#include "textflag.h"
#include "fold_amd64.h"

// Sixteen bytes from offset n shuffle a register's first n bytes to its end, behind zeros.
DATA toEnd<>+0(SB)/8, $0x8080808080808080
DATA toEnd<>+8(SB)/8, $0x8080808080808080
DATA toEnd<>+16(SB)/8, $0x0706050403020100
DATA toEnd<>+24(SB)/8, $0x0f0e0d0c0b0a0908
GLOBL toEnd<>(SB), RODATA|NOPTR, $32

// func foldBlocks(state uint32, p []byte, by *factors) (early, late uint64)
TEXT ·foldBlocks(SB), NOSPLIT, $0-56
	MOVL    state+0(FP), AX
	MOVQ    p_base+8(FP), SI
	MOVQ    p_len+16(FP), DI
	MOVQ    by+32(FP), BX
	VMOVDQU BY16(BX), X9

	// Leading zeros change nothing, so the odd 4 to 16 bytes at the start become a block.
	LEAQ    -1(DI), CX
	ANDQ    $15, CX
	INCQ    CX
	ADDQ    SI, DI
	VMOVD   AX, X0
	VPXOR   (SI), X0, X0
	LEAQ    toEnd<>(SB), AX
	VPSHUFB (AX)(CX*1), X0, X0
	ADDQ    CX, SI

	LEAQ 128(SI), AX
	CMPQ AX, DI
	JA   narrow

	// Four independent sums keep the multiplier busy.
	VPXOR          X1, X1, X1
	ADVANCE(X9, X4, X0, X1, X0)
	VPXOR          (SI), Y0, Y0
	VMOVDQU        32(SI), Y1
	VMOVDQU        64(SI), Y2
	VMOVDQU        96(SI), Y3
	VBROADCASTI128 BY128(BX), Y8
	JMP            next

wide:
	ADVANCE(Y8, Y4, Y0, (SI), Y0)
	ADVANCE(Y8, Y5, Y1, 32(SI), Y1)
	ADVANCE(Y8, Y6, Y2, 64(SI), Y2)
	ADVANCE(Y8, Y7, Y3, 96(SI), Y3)

next:
	MOVQ AX, SI
	ADDQ $128, AX
	CMPQ AX, DI
	JBE  wide

	VBROADCASTI128 BY32(BX), Y8
	ADVANCE(Y8, Y4, Y0, Y1, Y0)
	ADVANCE(Y8, Y4, Y0, Y2, Y0)
	ADVANCE(Y8, Y4, Y0, Y3, Y0)
	VEXTRACTI128   $1, Y0, X1
	VZEROUPPER
	ADVANCE(X9, X4, X0, X1, X0)

narrow:
	CMPQ SI, DI
	JAE  done
	ADVANCE(X9, X4, X0, (SI), X0)
	ADDQ $16, SI
	JMP  narrow

done:
	VMOVQ   X0, AX
	VPEXTRQ $1, X0, BX
	MOVQ    AX, early+40(FP)
	MOVQ    BX, late+48(FP)
	RET
