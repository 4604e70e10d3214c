#include "textflag.h"

// Ordinary stores become visible in program order, unlike those of one string
// instruction and non-temporal ones (Intel SDM volume 3, "Memory Ordering"). Every
// store here is aligned to its size, so none crosses a cache line or splits a word.

#define MOVE(op, register, size) \
	op   (SI), register \
	op   register, (DI) \
	ADDQ $size, SI      \
	ADDQ $size, DI      \
	SUBQ $size, CX

// func place(dst, src []byte)
TEXT ·place(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ src_len+32(FP), CX

next:
	TESTQ $7, DI
	JNZ   part
	CMPQ  CX, $8
	JB    part
	TESTQ $31, DI
	JNZ   word
	CMPQ  CX, $32
	JB    word
	CMPB  ·useVectors(SB), $0
	JNE   vectors

word:
	MOVE(MOVQ, AX, 8)
	JMP next

vectors:
	CMPQ CX, $128
	JB   oneVector

fourVectors:
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	VMOVDQU 64(SI), Y2
	VMOVDQU 96(SI), Y3
	VMOVDQA Y0, (DI)
	VMOVDQA Y1, 32(DI)
	VMOVDQA Y2, 64(DI)
	VMOVDQA Y3, 96(DI)
	ADDQ    $128, SI
	ADDQ    $128, DI
	SUBQ    $128, CX
	CMPQ    CX, $128
	JAE     fourVectors
	JMP     moreVectors

oneVector:
	MOVE(VMOVDQU, Y0, 32)

moreVectors:
	CMPQ CX, $32
	JAE  oneVector
	VZEROUPPER
	JMP  next

part:
	TESTQ CX, CX
	JZ    done
	TESTQ $1, DI
	JNZ   one
	CMPQ  CX, $2
	JB    one
	TESTQ $2, DI
	JNZ   two
	CMPQ  CX, $4
	JB    two
	MOVE(MOVL, AX, 4)
	JMP   next

two:
	MOVE(MOVW, AX, 2)
	JMP next

one:
	MOVE(MOVB, AX, 1)
	JMP next

done:
	RET
