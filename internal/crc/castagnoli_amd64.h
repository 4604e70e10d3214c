// This continues the sum in AX over CX bytes at SI. See castagnoli_amd64.s for the macros.
//
// CRC32 and the carry-less multiplier are separate units, so each gets half of every
// 128 bytes. CRC32 sums the first half from zero, which waits for no earlier round.
// XORing that state into the next four bytes stands for the whole half, so the
// multiplier folds only the second halves, and no partial sums are left to combine.

	NOTL AX
	CMPQ CX, ·minMultiply(SB)
	JB   rest
	CMPB ·useMultiply(SB), $0
	JEQ  rest

	// X0 to X3 start as the first 64 bytes, and are folded forward over the others.
	VMOVD AX, X8
	LOAD64(0, X0, X1, X2, X3)
	VPXOR X8, X0, X0
	SKIP(64)
	SUBQ  $64, CX

	CMPQ        CX, $128
	JB          multiplyOnly
	CMPB        ·useBothUnits(SB), $0
	JEQ         multiplyOnly
	VMOVDQU     ·castagnoliFactors+BY128(SB), X9
	CMPB        ·useWideMultiply(SB), $0
	JEQ         narrowRound
	VINSERTI128 $1, X9, Y9, Y9
	VINSERTI128 $1, X1, Y0, Y0
	VINSERTI128 $1, X3, Y2, Y2

wideRound:
	FIRST_HALF
	LOAD(64, Y4)
	LOAD(96, Y6)
	VPXOR Y8, Y4, Y4
	ADVANCE(Y9, Y10, Y0, Y4, Y0)
	ADVANCE(Y9, Y10, Y2, Y6, Y2)
	REPEAT(128, wideRound)

	VEXTRACTI128 $1, Y0, X1
	VEXTRACTI128 $1, Y2, X3
	VZEROUPPER
	JMP          multiplyOnly

narrowRound:
	FIRST_HALF
	LOAD64(64, X4, X5, X6, X7)
	VPXOR X8, X4, X4
	ADVANCE64
	REPEAT(128, narrowRound)

multiplyOnly:
	CMPQ    CX, $64
	JB      reduce
	VMOVDQU ·castagnoliFactors+BY64(SB), X9

multiplyRound:
	LOAD64(0, X4, X5, X6, X7)
	ADVANCE64
	REPEAT(64, multiplyRound)

reduce:
	VMOVDQU ·castagnoliFactors+BY32(SB), X9
	ADVANCE(X9, X10, X0, X2, X0)
	ADVANCE(X9, X10, X1, X3, X1)
	VMOVDQU ·castagnoliFactors+BY16(SB), X9
	ADVANCE(X9, X10, X0, X1, X0)
	VMOVQ   X0, DX
	VPEXTRQ $1, X0, BX
	XORL    AX, AX
	CRC32Q  DX, AX
	CRC32Q  BX, AX

rest:
	// From here on, the low five bits of CX say what follows the last 32 bytes.
	SUBQ $32, CX
	JB   rest16

rest32:
	SUM32(0)
	SKIP(32)
	SUBQ $32, CX
	JAE  rest32

rest16:
	TESTB $16, CX
	JZ    rest8
	SUM16(0)
	SKIP(16)

rest8:
	TESTB $15, CX
	JZ    done
	TESTB $8, CX
	JZ    rest4
	SUM(CRC32Q, MOVQ, 0)
	SKIP(8)

rest4:
	TESTB $4, CX
	JZ    rest2
	SUM(CRC32L, MOVL, 0)
	SKIP(4)

rest2:
	TESTB $2, CX
	JZ    rest1
	SUM(CRC32W, MOVW, 0)
	SKIP(2)

rest1:
	TESTB $1, CX
	JZ    done
	SUM(CRC32B, MOVB, 0)

done:
	NOTL AX
