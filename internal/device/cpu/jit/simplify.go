package jit

import (
	"slices"

	m "github.com/axle/axle/internal/device/cpu/machine"
)

// simplify returns f's instructions, less those that lowering one at a time could not avoid.
func simplify(isa m.ISA, f *function) []instr {
	instrs := forwardCopies(removeDead(f.open[0].instrs, f.vregs), f.vregs)
	if isa.Has(m.Instr{Op: m.FmaLane}) {
		multiplyByLane(instrs, len(f.vregs))
	}
	return instrs
}

// removeDead drops the instructions whose results nothing reads.
func removeDead(instrs []instr, vregs []vreg) []instr {
	read := make([]bool, len(vregs))
	kept := len(instrs)
	for _, in := range slices.Backward(instrs) {
		if in.Dst != m.None && !read[in.Dst] && !vregs[in.Dst].mutable {
			continue
		}
		for _, s := range in.Src {
			read[max(s, 0)] = true
		}
		kept--
		instrs[kept] = in
	}
	return instrs[kept:]
}

// forwardCopies lets a variable stand for a copy of itself that is done with before the variable changes.
func forwardCopies(instrs []instr, vregs []vreg) []instr {
	lives := findLives(instrs, len(vregs))
	nextWrite := make([]int32, len(vregs))
	original := make([]m.Reg, len(vregs))
	for pos := len(instrs) - 1; pos >= 0; pos-- {
		in := &instrs[pos]
		if in.Op == m.Move && !vregs[in.Dst].mutable {
			if next := nextWrite[in.Src[0]]; next == 0 || next >= lives[in.Dst].end {
				original[in.Dst] = in.Src[0]
			}
		}
		nextWrite[in.Dst] = int32(pos)
	}
	kept := instrs[:0]
	for _, in := range instrs {
		for i, s := range in.Src {
			if s > 0 && original[s] != m.None {
				in.Src[i] = original[s]
			}
		}
		if original[in.Dst] == m.None && (in.Op != m.Move || in.Dst != in.Src[0]) {
			kept = append(kept, in)
		}
	}
	return kept
}

// multiplyByLane loads only the one element of a splat that is used as a factor alone.
// On NEON a splat takes a slot from the multiplications, and has no room for an offset.
func multiplyByLane(instrs []instr, vregs int) {
	factor := make([]bool, vregs)
	for i := range instrs {
		in := &instrs[i]
		if in.Op == m.Fma && factor[in.Src[0]] {
			in.Src[0], in.Src[1] = in.Src[1], in.Src[0]
		}
		for i, s := range in.Src {
			if s > 0 && (in.Op != m.Fma || i != 1) {
				factor[s] = false
			}
		}
		factor[in.Dst] = in.Op == m.LoadSplat
	}
	for i := range instrs {
		switch in := &instrs[i]; {
		case in.Op == m.LoadSplat && factor[in.Dst]:
			in.Op, in.Bytes = m.Load, uint16(in.Type.Size())
		case in.Op == m.Fma && factor[in.Src[1]]:
			in.Op = m.FmaLane
		}
	}
}
