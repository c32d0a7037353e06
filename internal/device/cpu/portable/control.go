package portable

import (
	"bytes"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// A mask has a byte for each lane, 1 where it is active. A nil mask has every lane active.

func anyLane(mask []byte) bool { return mask == nil || bytes.IndexByte(mask, 1) >= 0 }

func everyLane(mask []byte) bool { return bytes.IndexByte(mask, 0) < 0 }

// restrict sets d to the lanes of mask where cond, xored with flip, holds.
func restrict(d, mask, cond []byte, flip byte) {
	if len(d) < 8 {
		restrictWords(d, mask, cond, flip)
		return
	}
	restrictWords(view[uint64](d), view[uint64](mask), view[uint64](cond), uint64(flip)*0x0101010101010101)
}

func restrictWords[W word](d, mask, cond []W, flip W) {
	for i := range d {
		w := cond[i] ^ flip
		if len(mask) != 0 {
			w &= mask[i]
		}
		d[i] = w
	}
}

func (a *assembler) mask() []byte {
	if len(a.masks) == 0 {
		return nil
	}
	return a.masks[len(a.masks)-1]
}

// blockUnder assembles a block that runs under mask, or under the current one if that is nil.
func (a *assembler) blockUnder(mask []byte, v kernel.Value) ([]op, kernel.Value) {
	if mask != nil {
		a.masks = append(a.masks, mask)
		defer func() { a.masks = a.masks[:len(a.masks)-1] }()
	}
	return a.block(v)
}

func (a *assembler) branch(v kernel.Value, in *kernel.Instr) {
	m, outer, cond := a.m, a.mask(), a.regs[in.Args[0]]
	var masks [2][]byte
	if a.facts[v].divergent {
		masks = [2][]byte{a.take(a.k.Lanes), a.take(a.k.Lanes)}
		defer a.give(masks[0])
		defer a.give(masks[1])
	}
	var arms [2][]op
	var stop kernel.Value
	if arms[0], stop = a.blockUnder(masks[0], v+1); a.k.Body[stop].Op == kernel.Else {
		arms[1], _ = a.blockUnder(masks[1], stop+1)
	}
	a.retire(v)
	if masks[0] == nil {
		a.emit(v, func() { m.run(arms[1-cond.one[0]]) })
		return
	}
	a.emit(v, func() {
		restrict(masks[0], outer, cond.all, 0)
		restrict(masks[1], outer, cond.all, 1)
		for i, mask := range masks {
			if len(arms[i]) > 0 && anyLane(mask) {
				m.run(arms[i])
				m.stopped = false
			}
		}
		m.stopped = !anyLane(outer)
	})
}

// counter is the three parts of a For.
type counter struct {
	start, advance op
	proceed        func() bool
}

func (a *assembler) repeat(v kernel.Value, in *kernel.Instr) {
	m, outer := a.m, a.mask()
	var mask, every []byte
	if a.facts[v].divergent {
		mask, every = a.take(a.k.Lanes), bytes.Repeat([]byte{1}, a.k.Lanes)
		defer a.give(mask)
		defer func(loop int) { a.loop = loop }(a.loop)
		a.loop = len(a.masks)
	}
	c := counter{start: func() {}, advance: func() {}, proceed: func() bool { return true }}
	if in.Op == kernel.For {
		c = a.counter(v, in, mask)
	}
	body, _ := a.blockUnder(mask, v+1)
	a.emit(v, func() {
		restrict(mask, outer, every, 0)
		for c.start(); c.proceed(); c.advance() {
			m.run(body)
			if m.stopped {
				m.stopped = false
				return
			}
		}
	})
}

func (a *assembler) counter(v kernel.Value, in *kernel.Instr, mask []byte) counter {
	i, start, end := a.regs[v], a.as(v, in.Args[0]), a.regs[in.Args[1]]
	own, spread := a.as(v, v), func() {}
	if a.facts[v].spread {
		spread = a.spreader(v)
	}
	c := counter{
		start:   func() { copy(own, start) },
		advance: arithmetic(kernel.Add, in.Type, own, [3][]byte{own, a.as(v, in.Args[2])}),
	}
	if mask == nil {
		less := aligned(1)
		compare := arithmetic(kernel.Lt, in.Type, less, [3][]byte{i.one, end.one})
		c.proceed = func() bool {
			spread()
			compare()
			return less[0] != 0
		}
		return c
	}
	less := aligned(a.k.Lanes)
	compare := arithmetic(kernel.Lt, in.Type, less, [3][]byte{i.all, end.all})
	c.proceed = func() bool {
		spread()
		compare()
		restrict(mask, mask, less, 0)
		return anyLane(mask)
	}
	return c
}

func (a *assembler) leave(v kernel.Value, in *kernel.Instr) {
	m, cond := a.m, a.regs[in.Args[0]]
	if !a.facts[a.loopAround(v)].divergent {
		a.emit(v, func() { m.stopped = cond.one[0] != 0 })
		return
	}
	own, left, leaving := a.mask(), append([][]byte(nil), a.masks[a.loop:]...), aligned(a.k.Lanes)
	a.emit(v, func() {
		restrict(leaving, own, cond.all, 0)
		for _, mask := range left {
			restrict(mask, mask, leaving, 1)
		}
		m.stopped = !anyLane(own)
	})
}

func (a *assembler) set(v kernel.Value, in *kernel.Instr) {
	variable := in.Args[0]
	d, x := a.as(variable, variable), a.as(variable, in.Args[1])
	if !a.maskedWithin(v, a.facts[variable].block) {
		a.emit(v, func() { copy(d, x) })
		return
	}
	mask := a.mask()
	blend := choose(a.k.Body[variable].Type, d, mask, x, d)
	a.emit(v, func() {
		if everyLane(mask) {
			copy(d, x)
		} else {
			blend()
		}
	})
}

func choose(t dtype.T, d, cond, x, y []byte) op {
	switch t.Size() {
	case 1:
		return chooseWords(d, cond, x, y)
	case 4:
		return chooseWords(view[uint32](d), cond, view[uint32](x), view[uint32](y))
	}
	return chooseWords(view[uint64](d), cond, view[uint64](x), view[uint64](y))
}

func chooseWords[W word](d []W, cond []byte, x, y []W) op {
	return func() {
		d, cond, x, y := d, cond[:len(d)], x[:len(d)], y[:len(d)]
		for i := range d {
			d[i] = y[i] ^ (x[i]^y[i])&-W(cond[i])
		}
	}
}
