package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// vectorAmong is the vector that starts at first, among n features or values that are covered up to padded.
func vectorAmong(e *emit.Emitter, first kernel.Value, width, n, padded int) clamped {
	v, _ := e.SplitBits(first, width)
	if n == padded {
		return clamped{at: e.Vector(e.Variable(v, n/width), width)}
	}
	return clamp(e, v, e.Fixed(n/width), n/width, width)
}

// lineSource is an input of an attention, seen as lines of some length, which are covered up to padded.
type lineSource struct {
	read           schedule.Reader
	length, padded int
	line           func(i kernel.Value) clamped // one that does not exist is zeros, as is the padding
}

// vector evaluates vec elements of a line.
func (s lineSource) vector(e *emit.Emitter, batch *index.Index, line clamped, first kernel.Value, vec int) (elements []kernel.Value) {
	width := ints.GCD(vec, s.length)
	for part := 0; part < vec; part += width {
		columns := vectorAmong(e, e.Add(first, e.Fixed(part)), width, s.length, s.padded)
		for _, at := range columns.at {
			elements = append(elements, e.OrZero(e.Both(line.exists, columns.exists), s.read(e, batch, line.at[0], at, kernel.None)))
		}
	}
	return elements
}

// loadedVector is a vector on its way to shared memory.
type loadedVector struct {
	to        kernel.MemID
	at, guard kernel.Value
	elements  []kernel.Value
}

// loadTile loads the lane's share of some lines, of the given length from a column on.
func (a *attention) loadTile(s lineSource, lines, column, length int, to sharedLines) (vectors []loadedVector) {
	lanes := a.B.Lanes()
	beside := ints.GCD(lanes, length/a.vec) // lanes on one line
	first, along := a.SplitBits(a.Lane(), beside)
	start := a.Mul(along, a.Fixed(a.vec))
	for skip := 0; skip < lines; skip += lanes / beside {
		i, guard := a.Add(first, a.Fixed(skip)), kernel.None
		if skip+lanes/beside > lines {
			guard = a.Less(i, a.Fixed(lines))
		}
		line := s.line(i)
		for offset := 0; offset < length; offset += beside * a.vec {
			at := a.Add(a.Add(a.Mul(first, a.Fixed(to.pitch)), start), a.Fixed(skip*to.pitch+offset))
			elements := s.vector(a.Emitter, a.block.Batch, line, a.Add(start, a.Fixed(column+offset)), a.vec)
			vectors = append(vectors, loadedVector{to: to.array, at: at, guard: guard, elements: elements})
		}
	}
	return vectors
}

func (a *attention) storeTile(vectors []loadedVector) {
	for _, v := range vectors {
		a.B.StoreVec(v.to, v.at, v.guard, v.elements...)
	}
}

func (a *attention) loadValues(from kernel.Value, first, keys int) []loadedVector {
	values := lineSource{read: a.ReadValue, length: a.Columns, padded: a.wide, line: func(i kernel.Value) clamped {
		key := a.keyAt(from, a.Add(i, a.Fixed(first)))
		if a.matrix.M > 0 { // then an infinity may become NaN in any case, and a plain copy converts nothing
			key.exists = kernel.None
		}
		return key
	}}
	return a.loadTile(values, keys, 0, a.wide, a.values)
}
