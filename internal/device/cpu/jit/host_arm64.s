#include "textflag.h"

// func call(entry *byte, frame unsafe.Pointer)
//
// The code takes its frame in R26, and leaves R18, R28 (g), R29 and the stack alone.
TEXT ·call(SB), 0, $16-16
	MOVD entry+0(FP), R0
	MOVD frame+8(FP), R26
	ISB  $15 // another core may have written the code
	CALL (R0)
	RET

// func flushInstructions(code []byte)
//
// It steps by the smallest cache line that the architecture allows, since not every system lets a program ask.
TEXT ·flushInstructions(SB), NOSPLIT, $0-24
	MOVD code_base+0(FP), R0
	MOVD code_len+8(FP), R1
	ADD  R0, R1
	MOVD R0, R2

clean:
	DC  CVAU, R2
	ADD $16, R2
	CMP R1, R2
	BLO clean
	DSB $11

invalidate:
	WORD $0xd50b7520 // IC IVAU, R0
	ADD  $16, R0
	CMP  R1, R0
	BLO  invalidate
	DSB  $11
	ISB  $15
	RET
