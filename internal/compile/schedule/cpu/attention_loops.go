package cpu

import (
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/ints"
)

// each counts from zero.
func (a *attention) each(end kernel.Value, step int, body func(i kernel.Value)) {
	a.B.For(a.Fixed(0), end, a.Fixed(step), body)
}

// eachRow gives body each row's place in a panel, in the block and among all rows. Those past the end repeat the last.
func (a *attention) eachRow(panel kernel.Value, body func(i, row kernel.Value, at *index.Index)) {
	last := a.Size(a.Rows - 1)
	a.each(a.Fixed(a.height), 1, func(i kernel.Value) {
		row := a.Add(panel, i)
		body(i, row, a.Variable(a.Min(a.Add(a.block.Top, row), last), a.Rows))
	})
}

// vectorBody gets the place of a vector's first element, each lane's position, and the guard for that.
type vectorBody func(first kernel.Value, at *index.Index, guard kernel.Value)

// eachKey covers a tile's keys with the lanes.
func (a *attention) eachKey(from, keys kernel.Value, body vectorBody) {
	whole := a.B.Op(kernel.And, keys, a.Fixed(-a.lanes))
	a.each(whole, a.lanes, func(first kernel.Value) {
		body(first, a.Variable(a.Add(a.Add(from, first), a.Lane()), a.Keys), kernel.None)
	})
	a.B.If(a.Less(whole, keys), func() {
		i := a.Add(whole, a.Lane())
		body(whole, a.GuardedVariable(a.Add(from, i), a.Keys), a.Less(i, keys))
	})
}

// keyAt is key first+i, or the group's last.
func (a *attention) keyAt(first kernel.Value, i int) *index.Index {
	return a.OrLast(a.Add(first, a.Fixed(i)), a.block.To, a.Keys)
}

// along covers the padded length of n features or values with the lanes.
func (a *attention) along(n, padded int, body vectorBody) {
	a.each(a.Fixed(padded), a.lanes, func(first kernel.Value) {
		at, guard := a.columnsFrom(first, n, ints.RoundUp(padded, a.lanes))
		body(first, at, guard)
	})
}

func (a *attention) columnsFrom(first kernel.Value, n, padded int) (*index.Index, kernel.Value) {
	v := a.Add(first, a.Lane())
	if n == padded {
		return a.Variable(v, n), kernel.None
	}
	return a.GuardedVariable(v, n), a.Less(v, a.Fixed(n))
}

func (a *attention) offset(row kernel.Value, pitch int, column kernel.Value) kernel.Value {
	return a.Add(a.Mul(row, a.Fixed(pitch)), column)
}

func (a *attention) ownVector(row kernel.Value) kernel.Value { return a.Mul(row, a.Fixed(a.lanes)) }

func (a *attention) getVector(array kernel.MemID, at kernel.Value) kernel.Value {
	return a.B.Load(array, a.Add(at, a.Lane()), kernel.None)
}

func (a *attention) setVector(array kernel.MemID, at, x kernel.Value) {
	a.B.Store(array, a.Add(at, a.Lane()), kernel.None, x)
}
