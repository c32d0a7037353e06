package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// A microkernel keeps a tile of sums in vector registers while it walks along k:
//
//	for each k:
//		load a few vectors of the columns
//		for each row: broadcast its element, and multiply-add it by each of those vectors
//
// Matmul and attention both use it.

// registerTile is the variables for a tile's sums, row by row.
type registerTile struct {
	e    *emit.Emitter
	sums []kernel.Value
}

func newRegisterTile(e *emit.Emitter, dt dtype.T, size int) registerTile {
	return registerTile{e: e, sums: e.ZeroSums(dt, size)}
}

// tileStep updates the sums' values for one k. place counts the steps within a round of an unrolled loop.
type tileStep func(sums []kernel.Value, k kernel.Value, place int)

// walk takes k from from to to by a stride: unroll steps at a time, and then the rest one by one.
func (r registerTile) walk(from, to kernel.Value, stride, unroll int, step tileStep) {
	e := r.e
	loop := func(from, to kernel.Value, unroll int) {
		e.B.For(from, to, e.Fixed(unroll*stride), func(k kernel.Value) {
			values := r.values()
			for i := range unroll {
				step(values, e.Add(k, e.Fixed(i*stride)), i)
			}
			for i, sum := range r.sums {
				e.B.Set(sum, values[i])
			}
		})
	}
	if unroll > 1 {
		_, left := e.SplitBits(e.Sub(to, from), unroll*stride)
		loop(from, e.Sub(to, left), unroll)
		from = e.Sub(to, left)
	}
	loop(from, to, 1)
}

func (r registerTile) values() []kernel.Value { return r.e.GetAll(r.sums) }

// addOuterProduct is the usual tileStep. column loads a vector of the columns, and row an element of a row.
func addOuterProduct(e *emit.Emitter, sums []kernel.Value, vectors int, column, row func(int) kernel.Value) {
	ys := make([]kernel.Value, vectors)
	for v := range ys {
		ys[v] = column(v)
	}
	for r := range len(sums) / vectors {
		x := row(r)
		for v, y := range ys {
			sums[r*vectors+v] = e.MultiplyAdd(x, y, sums[r*vectors+v])
		}
	}
}
