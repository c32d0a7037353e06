//go:build !nonative && (linux || darwin)

#include "textflag.h"

// spread is a C function of one pointer, to a function and its four arguments.
TEXT spread<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ 0(DI), AX
	MOVQ 16(DI), SI
	MOVQ 24(DI), DX
	MOVQ 32(DI), CX
	MOVQ 8(DI), DI
	JMP  AX

DATA ·spreadAddress(SB)/8, $spread<>(SB)
GLOBL ·spreadAddress(SB), NOPTR|RODATA, $8
