#include "textflag.h"

// Arm may make ordinary stores visible in any order. A store-release is observed
// after every access before it, and is single-copy atomic when aligned to its size.

#define MOVE(load, store, size) \
	load  (R1), R3  \
	store R3, (R0)  \
	ADD   $size, R1 \
	ADD   $size, R0 \
	SUB   $size, R2

// func place(dst, src []byte)
TEXT ·place(SB), NOSPLIT, $0-48
	MOVD dst_base+0(FP), R0
	MOVD src_base+24(FP), R1
	MOVD src_len+32(FP), R2

next:
	TST $7, R0
	BNE part
	CMP $8, R2
	BLO part

word:
	MOVE(MOVD, STLR, 8)
	CMP $8, R2
	BHS word

part:
	CBZ  R2, done
	TBNZ $0, R0, one
	CMP  $2, R2
	BLO  one
	TBNZ $1, R0, two
	CMP  $4, R2
	BLO  two
	MOVE(MOVWU, STLRW, 4)
	B    next

two:
	MOVE(MOVHU, STLRH, 2)
	B next

one:
	MOVE(MOVBU, STLRB, 1)
	B next

done:
	RET
