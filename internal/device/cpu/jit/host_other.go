//go:build !amd64 && !arm64

package jit

import (
	"unsafe"

	m "github.com/axle/axle/internal/device/cpu/machine"
)

func instructionSets() (sets []m.ISA, needs string) { return nil, "an x86-64 or arm64 CPU" }

// Without an instruction set there is no code to call or to flush.

func call(*byte, unsafe.Pointer) {}

func flushInstructions([]byte) {}
