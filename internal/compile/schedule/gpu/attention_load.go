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

// loadTile loads the lane's share of some lines, of the given length from a column on.
func (a *attention) loadTile(s lineSource, lines, column, length int, to sharedLines) loadedTile {
	read := func(line, column kernel.Value) []kernel.Value {
		return s.vector(a.Emitter, a.block.Batch, s.line(line), column, a.vec)
	}
	return tileCopy{lines: lines, length: length, column: column, run: a.vec, read: read, to: to}.load(a.Emitter)
}

func (a *attention) storeTiles(tiles ...loadedTile) {
	for _, t := range tiles {
		t.store(a.Emitter, a.Fixed(0))
	}
}

func (a *attention) loadValues(from kernel.Value, first, keys int) loadedTile {
	values := lineSource{read: a.ReadValue, length: a.Columns, padded: a.wide, line: func(i kernel.Value) clamped {
		key := a.keyAt(from, a.Add(i, a.Fixed(first)))
		if a.matrix.M > 0 { // then an infinity may become NaN in any case, and a plain copy converts nothing
			key.exists = kernel.None
		}
		return key
	}}
	return a.loadTile(values, keys, 0, a.wide, a.values)
}
