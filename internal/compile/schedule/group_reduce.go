package schedule

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// GroupReducer is a block-wide reduction on a GPU: by shuffles within each subgroup, and between them through shared memory.
// It sees a group's lanes as [any Along Beside], and reduces along the middle axis.
type GroupReducer struct {
	Along, Beside int
	Subgroup      int

	// Serial has each lane read every subgroup's value itself. Otherwise they read one each and shuffle again.
	Serial bool

	arrays map[dtype.T]kernel.MemID
}

// Reduce gives every lane the reduction of each of the values, which are of one type. It overwrites them.
func (g *GroupReducer) Reduce(e *emit.Emitter, op graph.Op, values []kernel.Value) []kernel.Value {
	b, lanes := e.B, e.B.Lanes()
	lo, hi := g.Beside, g.Beside*g.Along
	for i, v := range values {
		values[i] = e.ReduceLanes(op, v, lo, min(hi, g.Subgroup))
	}
	apart := max(lo, g.Subgroup)
	if hi <= apart {
		return values
	}
	shared := g.array(e, b.Type(values[0]), lanes*len(values))
	for i, v := range values {
		b.Store(shared, e.Add(e.Lane(), e.Fixed(i*lanes)), kernel.None, v)
	}
	b.Barrier()
	base := b.Op(kernel.And, e.Lane(), e.Fixed(^(hi - apart)))
	for i := range values {
		read := func(at kernel.Value) kernel.Value { return b.Load(shared, e.Add(at, e.Fixed(i*lanes)), kernel.None) }
		if count := hi / apart; !g.Serial && count <= g.Subgroup {
			_, which := e.SplitBits(e.Lane(), count)
			values[i] = e.ReduceLanes(op, read(e.Add(base, e.Mul(which, e.Fixed(apart)))), 1, count)
			continue
		}
		values[i] = read(base)
		for other := apart; other < hi; other += apart {
			values[i] = e.Accumulate(op, values[i], read(e.Add(base, e.Fixed(other))))
		}
	}
	return values
}

// array returns the shared array for a type, ready to be written.
func (g *GroupReducer) array(e *emit.Emitter, dt dtype.T, length int) kernel.MemID {
	if shared, used := g.arrays[dt]; used {
		e.B.Barrier() // the last reduction's readers must be done
		return shared
	}
	if g.arrays == nil {
		g.arrays = make(map[dtype.T]kernel.MemID)
	}
	g.arrays[dt] = e.B.Declare(kernel.Mem{Space: kernel.Shared, Type: dt, Len: length})
	return g.arrays[dt]
}
