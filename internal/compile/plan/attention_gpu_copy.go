package plan

import "github.com/axle/axle/internal/compile/kernel"

// clampedTo is position v among n, or the last before end.
func (e *emitter) clampedTo(v, end kernel.Value, n int) edge {
	return edge{[]*index{e.variable(e.b.Op(kernel.Min, v, e.sub(end, e.fixed(1))), n, false)}, e.less(v, end)}
}

// vectorAmong is the vector that starts at first, among n features or values that are covered up to padded.
func (e *emitter) vectorAmong(first kernel.Value, width, n, padded int) edge {
	v, _ := e.splitBits(first, width)
	if n == padded {
		return edge{at: e.vector(e.variable(v, n/width, false), width)}
	}
	at := e.clampedTo(v, e.fixed(n/width), n/width)
	return edge{e.vector(at.at[0], width), at.exists}
}

// source is an input of an attention, seen as lines of n elements, which are covered up to padded.
type source struct {
	n, padded int
	line      func(i kernel.Value) edge // one that does not exist is zeros, as is the padding
	at        func(e *emitter, batch, line, column *index, guard kernel.Value) kernel.Value
}

// read evaluates a vector of a line.
func (s source) read(e *emitter, batch *index, line edge, first kernel.Value, vec int) (elements []kernel.Value) {
	width := gcd(vec, s.n)
	for part := 0; part < vec; part += width {
		columns := e.vectorAmong(e.add(first, e.fixed(part)), width, s.n, s.padded)
		for _, at := range columns.at {
			elements = append(elements, e.orZero(e.both(line.exists, columns.exists), s.at(e, batch, line.at[0], at, kernel.None)))
		}
	}
	return elements
}

// staged is a vector on its way to shared memory.
type staged struct {
	to        kernel.MemID
	at, guard kernel.Value
	elements  []kernel.Value
}

// fetch loads the lane's share of some lines, of the given length from a column on.
func (g *gpuAttention) fetch(s source, lines, column, length int, to copied) (vectors []staged) {
	lanes := g.b.Lanes()
	beside := gcd(lanes, length/g.vec) // lanes on one line
	first, along := g.splitBits(g.lane(), beside)
	start := g.mul(along, g.fixed(g.vec))
	for skip := 0; skip < lines; skip += lanes / beside {
		i, guard := g.add(first, g.fixed(skip)), kernel.None
		if skip+lanes/beside > lines {
			guard = g.less(i, g.fixed(lines))
		}
		line := s.line(i)
		for offset := 0; offset < length; offset += beside * g.vec {
			at := g.add(g.add(g.mul(first, g.fixed(to.pitch)), start), g.fixed(skip*to.pitch+offset))
			vectors = append(vectors, staged{to.mem, at, guard, s.read(g.emitter, g.at.batch, line, g.add(start, g.fixed(column+offset)), g.vec)})
		}
	}
	return vectors
}

func (g *gpuAttention) fetchValues(from kernel.Value, first, keys int) []staged {
	key := func(i kernel.Value) edge {
		at := g.keyAt(from, g.add(i, g.fixed(first)))
		if g.matrix.M > 0 { // then an infinity may become NaN in any case, and a plain copy converts nothing
			at.exists = kernel.None
		}
		return at
	}
	return g.fetch(source{g.columns, g.wide, key, g.valueAt}, keys, 0, g.wide, copied{g.right.mem, g.wide + g.vec})
}

func (g *gpuAttention) stash(vectors []staged) {
	for _, v := range vectors {
		g.b.StoreVec(v.to, v.at, v.guard, v.elements...)
	}
}
