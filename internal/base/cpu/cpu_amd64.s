#include "textflag.h"

// func prefetch(p *byte, n int)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), BX
	ADDQ AX, BX
	ANDQ $-64, AX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, BX
	JCS        line
	RET

// func shortCRC(crc uint32, p *byte, n int) uint32
TEXT ·shortCRC(SB), NOSPLIT, $0-28
	MOVL crc+0(FP), AX
	MOVQ p+8(FP), SI
	MOVQ n+16(FP), CX
	JMP  test32

by32:
	CRC32Q (SI), AX
	CRC32Q 8(SI), AX
	CRC32Q 16(SI), AX
	CRC32Q 24(SI), AX
	ADDQ   $32, SI

test32:
	SUBQ $32, CX
	JGE  by32

	// The low five bits of CX are still those of the bytes that are left.
	TESTB  $16, CX
	JZ     by8
	CRC32Q (SI), AX
	CRC32Q 8(SI), AX
	ADDQ   $16, SI

by8:
	TESTB  $8, CX
	JZ     by4
	CRC32Q (SI), AX
	ADDQ   $8, SI

by4:
	TESTB  $4, CX
	JZ     by2
	CRC32L (SI), AX
	ADDQ   $4, SI

by2:
	TESTB  $2, CX
	JZ     by1
	CRC32W (SI), AX
	ADDQ   $2, SI

by1:
	TESTB  $1, CX
	JZ     done
	CRC32B (SI), AX

done:
	MOVL AX, ret+24(FP)
	RET
