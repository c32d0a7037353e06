package jit

import (
	"encoding/binary"

	"github.com/axle/axle/internal/compile/kernel"
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// A gather or a scatter takes a cycle or two for each lane. Where the lanes' elements lie within a few vectors,
// it is quicker to move those whole and permute them in registers. That serves small strides, reversal, repeats, interpolation and small tables.

const mostPermuted = 4 // vectors

// canPermute reports whether the access's elements fill one register that has a Permute.
func (l *lowering) canPermute(a access) bool {
	return a.t.Size() == 4 && l.parts(a.t) == 1 && l.k.Mems[a.mem].Space != kernel.Local && l.isa.Has(l.template(m.Permute, value{t: a.t}))
}

// hasShortStride reports whether the access is linear, and worth permuting.
func (l *lowering) hasShortStride(a access) bool {
	return !a.shape.varying && max(a.shape.stride, -a.shape.stride) <= mostPermuted && l.canPermute(a)
}

// permute gives each lane the lane of x that from names, modulo their number.
func (l *lowering) permute(x, from value) value {
	return l.each(l.template(m.Permute, x), x, x, l.vector(from))
}

// laneTable is a constant vector of Uint32.
func (l *lowering) laneTable(element func(lane int) int) value {
	var data []byte
	for lane := range l.k.Lanes {
		data = binary.LittleEndian.AppendUint32(data, uint32(element(lane)))
	}
	r, ok := l.laneTables[string(data)]
	if !ok {
		r = l.resident(m.Vector, len(data), m.Pool, l.intern(data, len(data)))
		l.laneTables[string(data)] = r
	}
	return l.everywhere(value{t: dtype.Uint32}, r)
}

// strideVectors lists the vectors that cover an access with a short stride, by their offsets from lane 0's element.
// The last overlaps the one before it, so that none reaches past the access.
func (l *lowering) strideVectors(a access) (starts []int) {
	reach := int(a.shape.stride) * (l.k.Lanes - 1)
	last := max(reach, 0) + 1 - l.k.Lanes
	for start := min(reach, 0); start < last; start += l.k.Lanes {
		starts = append(starts, start)
	}
	return append(starts, last)
}

// owners returns, for each element of one of those vectors, the lane that it belongs to, and whether there is one that takes part.
func (l *lowering) owners(a access, start int) (lanes, taken value) {
	stride, zero := int(a.shape.stride), l.int(dtype.Uint32, 0)
	lanes = l.laneTable(func(i int) int { return (start + i) / stride })
	idle := l.laneTable(func(i int) int { return (start + i) % stride })
	if a.mask.present() {
		idle = l.op(m.Or, idle, l.permute(l.choose(a.mask, zero, l.int(dtype.Uint32, 1)), lanes))
	}
	return lanes, l.compare(m.Eq, idle, zero)
}

func (l *lowering) loadStrided(a access) (x value) {
	at := l.locate(a.mem, a.index)
	for _, start := range l.strideVectors(a) {
		var taken value
		if a.mask.present() {
			_, taken = l.owners(a, start)
		}
		places := l.laneTable(func(lane int) int { return lane*int(a.shape.stride) - start })
		next := l.permute(l.loadVector(at.element(start), a.t, taken), places)
		if x.present() {
			next = l.choose(l.compare(m.Lt, places, l.int(places.t, int64(l.k.Lanes))), next, x)
		}
		x = next
	}
	return x
}

func (l *lowering) storeStrided(a access, x value) {
	at := l.locate(a.mem, a.index)
	for _, start := range l.strideVectors(a) {
		lanes, taken := l.owners(a, start)
		l.storeVector(m.Store, at.element(start), l.permute(x, lanes), taken)
	}
}

// isSmallTable reports whether the whole array is worth permuting.
func (l *lowering) isSmallTable(a access) bool {
	length := l.k.Mems[a.mem].Len
	return length > 0 && length <= mostPermuted*l.k.Lanes && l.k.Body[a.index].Type.Size() == 4 && l.canPermute(a)
}

func (l *lowering) lookUp(a access) (x value) {
	index, length := l.positions(a).as(dtype.Uint32), l.k.Mems[a.mem].Len
	for start := 0; start < length; start += l.k.Lanes {
		var exists value
		if start+l.k.Lanes > length {
			exists = l.compare(m.Lt, l.laneNumbers(), l.int(dtype.Int32, int64(length-start)))
		}
		next := l.permute(l.loadVector(l.array(a.mem).element(start), a.t, exists), index)
		if start > 0 {
			next = l.choose(l.compare(m.Lt, index, l.int(index.t, int64(start))), x, next)
		}
		x = next
	}
	return l.orZero(a.mask, x)
}

// orZero is x in the lanes of a mask, which may be absent.
func (l *lowering) orZero(mask, x value) value {
	if !mask.present() {
		return x
	}
	return l.choose(mask, x, l.vectorBits(x.t, 0))
}

// mayBeNearby reports whether a gather is worth testing, which adds a tenth to its time where the test fails.
// Indices that were themselves gathered seldom pass, and half a vector has too little to gain.
func (l *lowering) mayBeNearby(a access) bool {
	index := l.k.Body[a.index].Type
	return a.shape.varying && !l.facts[a.index].chased && index.Size() == 4 && l.used(a.t) == l.traits.VectorBytes && l.canPermute(a)
}

// gatherNearby is a gather that first tests whether all the lanes' elements lie between those of the first lane and the last,
// and within two vectors. Whatever lies between two elements of an array exists too.
func (l *lowering) gatherNearby(a access) value {
	lanes, word := l.k.Lanes, func(n int) value { return l.int(dtype.Uint32, int64(n)) }
	index := l.positions(a).as(dtype.Uint32)
	if a.mask.present() { // an idle lane at either end is far from every other
		index = l.choose(a.mask, index, l.laneTable(func(lane int) int { return -(lane + 1) << 26 }))
	}
	first, last := l.first(index), l.permute(index, word(lanes-1))
	low := l.op(m.Min, first, last)
	places, span := l.op(m.Sub, index, low), l.op(m.Sub, l.op(m.Max, first, last), low)
	apart := l.compare(m.Lt, span, places)
	if a.mask.present() {
		apart = l.op(m.And, apart, a.mask)
	}
	apart = l.any(l.op(m.Or, apart, l.compare(m.Le, word(2*lanes), span)))

	x := l.declare(l.vectorBits(a.t, 0), false)
	l.onlyIf(apart, branchBlock, func() { l.assign(x, l.gather(a)) })
	l.onlyIf(l.not(apart), branchBlock, func() {
		at := l.advance(l.array(a.mem), term{l.convert(dtype.Int64, l.scalar(low)).regs[0], 1})
		from := func(start int) value {
			exists := l.compare(m.Le, l.laneTable(func(lane int) int { return start + lane }), span)
			return l.permute(l.loadVector(at.element(start), a.t, exists), places)
		}
		l.assign(x, l.orZero(a.mask, l.choose(l.compare(m.Lt, places, word(lanes)), from(0), from(lanes))))
	})
	return l.read(x)
}
