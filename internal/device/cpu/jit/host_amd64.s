// func call(entry *byte, frame unsafe.Pointer)
//
// The code takes its frame in BP and may change every register but SP. Having a stack frame
// makes the assembler save BP, and the wrapper of an assembly function restores R14 and X15.
TEXT ·call(SB), 0, $32-16
	MOVQ entry+0(FP), AX
	MOVQ frame+8(FP), BP
	CALL AX
	RET
