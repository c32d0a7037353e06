//go:build !nonative && !nolinkname && !go1.27 && (linux || darwin)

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

// replace is a C function of one pointer, to a function and its argument. It stores the result over the function.
TEXT replace<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ BX
	MOVQ  DI, BX
	MOVQ  0(BX), AX
	MOVQ  8(BX), DI
	CALL  AX
	MOVQ  AX, 0(BX)
	POPQ  BX
	RET

DATA ·replaceAddress(SB)/8, $replace<>(SB)
GLOBL ·replaceAddress(SB), NOPTR|RODATA, $8
