package portable

import (
	"bytes"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// access moves raw elements between an array and a register.
type access struct {
	m           *machine
	at          kernel.Value
	mem         kernel.MemID
	index       []byte
	indexType   dtype.T
	guard, mask []byte // either may be nil
	both        []byte // room for their intersection
	rowLanes    int    // for a Local array, the lanes in a row; else zero
	width, part int    // of a vector access
	contiguous  bool
	store       bool
}

func (a *assembler) access(v kernel.Value, in *kernel.Instr, part int) *access {
	c := &access{
		m: a.m, at: v, mem: in.Mem(), width: in.Width(), part: part,
		index: a.as(v, in.Args[0]), indexType: a.k.Body[in.Args[0]].Type, guard: a.as(v, in.Args[1]),
		contiguous: a.contiguous(in) || !a.varies(v), store: in.Type == dtype.Invalid,
	}
	if c.contiguous {
		c.index = a.regs[in.Args[0]].one
	}
	if a.varies(v) {
		c.mask = a.mask()
	}
	if c.mask != nil && c.guard != nil {
		c.both = aligned(a.k.Lanes)
	}
	if a.k.Mems[c.mem].Space == kernel.Local {
		c.rowLanes = a.k.Lanes
	}
	return c
}

func (a *assembler) load(v kernel.Value, in *kernel.Instr) {
	t, whole := a.k.Mems[in.Mem()].Type, a.as(v, v)
	size := len(whole) / in.Width()
	for part := range in.Width() {
		d := whole[part*size:][:size]
		if t == in.Type && t != dtype.Bool {
			a.emit(v, a.access(v, in, part).op(t, d))
			continue
		}
		raw := a.take(size / in.Type.Size() * t.Size())
		a.emit(v, a.access(v, in, part).op(t, raw))
		a.emit(v, convert(in.Type, t, d, raw))
		a.give(raw)
	}
}

func (a *assembler) store(v kernel.Value, in *kernel.Instr) {
	t := a.k.Mems[in.Mem()].Type
	for part, value := range in.Args[2:] {
		x, from := a.as(v, value), a.k.Body[value].Type
		if from != t {
			raw := a.take(len(x) / from.Size() * t.Size())
			a.emit(v, convert(t, from, raw, x))
			a.give(raw)
			x = raw
		}
		a.emit(v, a.access(v, in, part).op(t, x))
	}
}

func (c *access) op(t dtype.T, reg []byte) op {
	if c.indexType.Size() == 4 {
		return indexedBy(c, view[int32](c.index), t, reg)
	}
	return indexedBy(c, view[int64](c.index), t, reg)
}

func indexedBy[I int32 | int64](c *access, index []I, t dtype.T, reg []byte) op {
	switch t.Size() {
	case 1:
		return move(c, index, reg)
	case 2:
		return move(c, index, view[uint16](reg))
	case 4:
		return move(c, index, view[uint32](reg))
	}
	return move(c, index, view[uint64](reg))
}

// enabled returns the lanes that take part, or nil for all.
func (c *access) enabled() []byte {
	on := c.guard
	if on == nil {
		on = c.mask
	} else if c.mask != nil {
		on = c.both
		restrict(on, c.mask, c.guard, 0)
	}
	if on == nil || everyLane(on) {
		return nil
	}
	return on
}

func move[I int32 | int64, W word](c *access, index []I, reg []W) op {
	return func() {
		c.m.access = c.at
		array, on := view[W](c.m.arrays[c.mem]), c.enabled()
		if on != nil && !c.store {
			clear(reg)
		}
		switch {
		case c.contiguous:
			moveRuns(array, int(index[0])*max(c.rowLanes, 1), reg, on, c.store)
		case on != nil || c.width > 1 || c.rowLanes > 0:
			moveEach(c, array, index, reg, on)
		case c.store:
			for i, at := range index {
				array[at] = reg[i]
			}
		default:
			for i, at := range index {
				reg[i] = array[at]
			}
		}
	}
}

// moveRuns copies each run of enabled lanes, where lane i has element base+i.
func moveRuns[W word](array []W, base int, reg []W, on []byte, store bool) {
	for lo, hi := 0, len(reg); lo < len(reg); lo, hi = hi, len(reg) {
		if on != nil {
			skip := bytes.IndexByte(on[lo:], 1)
			if skip < 0 {
				return
			}
			lo += skip
			if n := bytes.IndexByte(on[lo:], 0); n >= 0 {
				hi = lo + n
			}
		}
		if store {
			copy(array[base+lo:base+hi], reg[lo:hi])
		} else {
			copy(reg[lo:hi], array[base+lo:base+hi])
		}
	}
}

func moveEach[I int32 | int64, W word](c *access, array []W, index []I, reg []W, on []byte) {
	for lane, i := range index {
		if on != nil && on[lane] == 0 {
			continue
		}
		if int(i)&(c.width-1) != 0 {
			fail("index %d is misaligned", i)
		}
		at := int(i) + c.part
		if c.rowLanes > 0 {
			at = at*c.rowLanes + lane
		}
		if c.store {
			array[at] = reg[lane]
		} else {
			reg[lane] = array[at]
		}
	}
}

// checkPrefetch sees to it that the elements which a GPU's lanes ask for exist.
func (a *assembler) checkPrefetch(v kernel.Value, in *kernel.Instr) {
	m, mask, index, size := a.m, a.mask(), a.laneInts(in.Args[0]), a.k.Mems[in.Mem()].Type.Size()
	a.emit(v, func() {
		m.access = v
		for lane := range a.k.Lanes {
			if mask == nil || mask[lane] != 0 {
				checkRange(in.Mem(), index(lane), 1, len(m.arrays[in.Mem()])/size)
			}
		}
	})
}
