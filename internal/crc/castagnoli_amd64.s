#include "textflag.h"
#include "fold_amd64.h"

// Both functions include castagnoli_amd64.h as their body. They differ in three macros:
//
//	STORE(vector, at)   writes vector to the copy, if there is one
//	SUM(crc, move, at)  adds one word of the source to AX, and copies it likewise
//	SKIP(n)             moves the pointers forward

#define LOAD(at, vector) VMOVDQU at(SI), vector; STORE(vector, at)
#define LOAD64(at, a, b, c, d) LOAD(at, a); LOAD((at+16), b); LOAD((at+32), c); LOAD((at+48), d)
#define SUM16(at) SUM(CRC32Q, MOVQ, at); SUM(CRC32Q, MOVQ, (at+8))
#define SUM32(at) SUM16(at); SUM16((at+16))

// FIRST_HALF leaves in X8 the state of the next 64 bytes alone.
#define FIRST_HALF XORL AX, AX; SUM32(0); SUM32(32); VMOVD AX, X8

// ADVANCE64 folds X0 to X3 onto X4 to X7, by the factors in X9.
#define ADVANCE64 \
	ADVANCE(X9, X10, X0, X4, X0) \
	ADVANCE(X9, X10, X1, X5, X1) \
	ADVANCE(X9, X10, X2, X6, X2) \
	ADVANCE(X9, X10, X3, X7, X3)

// REPEAT ends a round of n bytes, and starts another if that many are left.
#define REPEAT(n, round) SKIP(n); SUBQ $n, CX; CMPQ CX, $n; JAE round

#define STORE(vector, at)
#define SUM(crc, move, at) crc at(SI), AX
#define SKIP(n) ADDQ $n, SI

// func castagnoli(sum uint32, p []byte) uint32
TEXT ·castagnoli(SB), NOSPLIT, $0-36
	CMPB ·useCRC32(SB), $0
	JEQ  table
	MOVL sum+0(FP), AX
	MOVQ p_base+8(FP), SI
	MOVQ p_len+16(FP), CX

#include "castagnoli_amd64.h"

	MOVL AX, ret+32(FP)
	RET

table:
	JMP ·castagnoliByTable(SB)

#undef STORE
#undef SUM
#undef SKIP

// Each byte is loaded once, so the copy and the sum agree whatever other threads write.
#define STORE(vector, at) VMOVDQU vector, at(DI)
#define SUM(crc, move, at) move at(SI), DX; move DX, at(DI); crc DX, AX
#define SKIP(n) ADDQ $n, SI; ADDQ $n, DI

// func copyCastagnoli(sum uint32, dst, src []byte) uint32
TEXT ·copyCastagnoli(SB), NOSPLIT, $0-60
	CMPB ·useCRC32(SB), $0
	JEQ  table
	MOVL sum+0(FP), AX
	MOVQ dst_base+8(FP), DI
	MOVQ src_base+32(FP), SI
	MOVQ src_len+40(FP), CX

#include "castagnoli_amd64.h"

	MOVL AX, ret+56(FP)
	RET

table:
	JMP ·copyCastagnoliByTable(SB)
