package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
)

// eachRun cuts the rows [top, bottom), of so many in all, into runs that a mask lets through, each followed by those that it hides.
// Either may be empty.
func eachRun(e *emit.Emitter, mask schedule.RowMask, batch *index.Index, rows int, top, bottom kernel.Value, seen, hidden func(top, bottom kernel.Value)) {
	b := e.B
	next := b.Var(top)
	skip := func(while bool) (end kernel.Value) {
		b.For(b.Get(next), bottom, e.Fixed(1), func(row kernel.Value) {
			ends := mask(e, batch, e.Variable(row, rows))
			if while {
				ends = b.Op(kernel.Not, ends)
			}
			b.Break(ends)
			b.Set(next, e.Add(row, e.Fixed(1)))
		})
		return b.Get(next)
	}
	b.For(top, bottom, e.Fixed(1), func(kernel.Value) {
		first := b.Get(next)
		b.Break(e.Equal(first, bottom))
		middle := skip(true)
		end := skip(false)
		b.If(e.Less(first, middle), func() { seen(first, middle) })
		hidden(middle, end)
	})
}
