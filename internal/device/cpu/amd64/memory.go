package amd64

import m "github.com/axle/axle/internal/device/cpu/machine"

// partialLoads and partialStores move fewer than 16 bytes.
var (
	partialLoads  = [...]opcode{1: broadcasts[1], 2: broadcasts[2], 4: movdTo, 8: pF3 | x0F | wEVEX | 0x7e}
	partialStores = [...]opcode{1: p66 | x0F3A | ib | 0x14, 2: p66 | x0F3A | ib | 0x15, 4: movdOut, 8: p66 | x0F | wEVEX | 0xd6}
)

// maskedMoves are the prefixes of vmovdqu, by the size of an element.
var maskedMoves = [...]opcode{1: pF2, 2: pF2 | w1, 4: pF3, 8: pF3 | w1}

func (a *assembler) vectorMemory(in *m.Instr) {
	at, size, mask := address(in), in.Type.Size(), in.Src[3].Number()
	reg, store := in.Dst.Number(), in.Dst == m.None
	if store {
		reg = in.Src[2].Number()
	}
	bytes := max(in.Bytes, 16)
	switch {
	case in.Op == m.LoadSplat:
		at.unit = size
		a.vector(broadcasts[size], bytes, reg, 0, at)
	case in.Op == m.Gather || in.Op == m.Scatter:
		at.unit = size
		op := (p66|x0F38).when(is64(in.From), 1).when(size == 8, w1)
		if store {
			a.evex(op|0xa0, bytes, reg, 0, at, mask)
			return
		}
		a.vector(p66|x0F|0xef, 16, reg, reg, register(reg)) // vpxor
		if a.AVX512 {
			a.evex(op|0x90, bytes, reg, 0, at, mask)
		} else {
			a.vector(op|0x90, bytes, reg, mask, at)
		}
	case in.Op == m.Stream:
		a.vector(x0F|0x2b, bytes, reg, 0, at) // vmovntps
	case mask >= 0 && a.AVX512:
		at.unit = int(bytes)
		if !store {
			mask |= zeroing
		}
		a.evex((maskedMoves[size]|x0F|0x6f).when(store, 0x10), bytes, reg, 0, at, mask)
	case mask >= 0:
		a.vector((p66|x0F38|0x2c).when(store, 2).when(size == 8, 1), bytes, reg, mask, at) // vmaskmov
	case in.Bytes >= 16:
		a.vector((x0F|0x10).when(store, 1), bytes, reg, 0, at) // vmovups
	case store:
		a.vector(partialStores[in.Bytes], bytes, reg, 0, at)
		if in.Bytes < 4 {
			a.put(0)
		}
	default:
		a.vector(partialLoads[in.Bytes], bytes, reg, 0, at)
	}
}
