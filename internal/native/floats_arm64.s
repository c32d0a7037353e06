//go:build !nonative && (linux || darwin || windows)

#include "textflag.h"

// func floatControl() uint32
TEXT ·floatControl(SB), NOSPLIT, $0-4
	MOVD FPCR, R0
	MOVW R0, ret+0(FP)
	RET

// func setFloatControl(control uint32)
TEXT ·setFloatControl(SB), NOSPLIT, $0-4
	MOVWU control+0(FP), R0
	MOVD  R0, FPCR
	RET
