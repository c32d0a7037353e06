// Package emit writes the kernel IR for the elements of a fused group. A schedule lays out the loops, and asks an Emitter
// for the value of a node at an index. The emitter inlines all that is fused into that node, down to loads,
// so every schedule gets prologues and epilogues without knowing of them.
package emit

import (
	"slices"

	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/dtype"
)

// Emitter writes one launch of a group.
type Emitter struct {
	*index.Algebra
	B       *kernel.Builder
	Program *fuse.Program
	Group   *fuse.Group
	Style   Style

	IndexType dtype.T // of indices and sizes: Int32 where that is enough
	Memory    Memory  // nil if every buffer is a Global array
	Launch    memory.Launch

	arrays    map[binding]kernel.MemID
	params    map[param]uint64
	addresses map[*index.Index]kernel.Value
	divisions map[division][2]kernel.Value
	vectors   map[access][]kernel.Value
	values    map[use]kernel.Value
	bound     map[*fuse.Stage]kernel.Value

	bitExact map[*memory.Buffer]bool
	halves   map[half]kernel.Value // the bits that each value was decoded from

	prefetchAhead int // unless zero, a load from a large buffer also prefetches this many elements on
}

// Style picks among ways to write the same thing, by what is fast on a target.
type Style struct {
	// SelectMinMax says that a float Min or Max costs a comparison and a selection anyway.
	SelectMinMax bool

	// VectorPads has a padded tensor read with one bounds test for each vector.
	VectorPads bool

	// BranchOnParts skips the shorter parts of a Concat with a branch. Away from such a part its addresses leave its buffer,
	// and on a CPU a masked load from a page that is not there takes hundreds of cycles.
	BranchOnParts bool

	// FixedSizes makes sizes part of the kernel, and not launch parameters.
	FixedSizes bool

	// TableElements is the size up to which an array is looked up in registers, if the kernel knows that size.
	TableElements int

	// CachedBytes is the size above which a buffer is worth prefetching.
	CachedBytes int
}

// WideIndex is the size from which indices need 64 bits. It leaves room for the sums that simplifying an index can produce.
const WideIndex = 1 << 30

// IsWide reports whether the group's indices need 64 bits.
func IsWide(g *fuse.Group) bool {
	return slices.ContainsFunc(g.Stages, func(s *fuse.Stage) bool { return s.Extent >= WideIndex })
}

// New starts a kernel for g, whose groups have the given number of lanes.
func New(p *fuse.Program, g *fuse.Group, style Style, name string, lanes int) *Emitter {
	e := &Emitter{
		Algebra: index.NewAlgebra(), B: kernel.NewBuilder(name, lanes), Program: p, Group: g, Style: style, IndexType: dtype.Int32,
		arrays:    make(map[binding]kernel.MemID),
		params:    make(map[param]uint64),
		addresses: make(map[*index.Index]kernel.Value),
		divisions: make(map[division][2]kernel.Value),
		vectors:   make(map[access][]kernel.Value),
		values:    make(map[use]kernel.Value),
		bound:     make(map[*fuse.Stage]kernel.Value),
		bitExact:  g.BitExact,
		halves:    make(map[half]kernel.Value),
	}
	if IsWide(g) {
		e.IndexType = dtype.Int64
	}
	e.Launch.Const = g.Const()
	return e
}

// Reaches widens the indices, before anything is emitted, if the kernel addresses a buffer of so many elements that needs it.
func (e *Emitter) Reaches(size int) {
	if size >= WideIndex {
		e.IndexType = dtype.Int64
	}
}

// Finish returns the launch. flops is the arithmetic of all its groups.
func (e *Emitter) Finish(groups, flops int) memory.Launch {
	l := e.Launch
	l.Kernel, l.Groups, l.Flops = e.B.Finish(), groups, flops
	l.Label = l.Kernel.Name
	for _, buf := range l.Arrays {
		l.Bytes += buf.Bytes()
	}
	return l
}

// Add emits x + y.
func (e *Emitter) Add(x, y kernel.Value) kernel.Value { return e.B.Op(kernel.Add, x, y) }

// Sub emits x - y.
func (e *Emitter) Sub(x, y kernel.Value) kernel.Value { return e.B.Op(kernel.Sub, x, y) }

// Mul emits x * y.
func (e *Emitter) Mul(x, y kernel.Value) kernel.Value { return e.B.Op(kernel.Mul, x, y) }

// Min emits the lesser of two integers.
func (e *Emitter) Min(x, y kernel.Value) kernel.Value { return e.B.Op(kernel.Min, x, y) }

// Less emits x < y.
func (e *Emitter) Less(x, y kernel.Value) kernel.Value { return e.B.Op(kernel.Lt, x, y) }

// Equal emits x == y.
func (e *Emitter) Equal(x, y kernel.Value) kernel.Value { return e.B.Op(kernel.Eq, x, y) }

// Both joins two guards, either of which may be None.
func (e *Emitter) Both(x, y kernel.Value) kernel.Value {
	switch {
	case x == kernel.None:
		return y
	case y == kernel.None:
		return x
	}
	return e.B.Op(kernel.And, x, y)
}

// OrZero is x where the guard, which may be None, holds.
func (e *Emitter) OrZero(guard, x kernel.Value) kernel.Value {
	if guard == kernel.None {
		return x
	}
	return e.B.Select(guard, x, e.Literal(e.B.Type(x), 0))
}

// MultiplyAdd emits x*y + sum.
func (e *Emitter) MultiplyAdd(x, y, sum kernel.Value) kernel.Value {
	if e.B.Type(sum).IsFloat() {
		return e.B.Op(kernel.Fma, x, y, sum)
	}
	return e.Add(e.Mul(x, y), sum)
}

// ZeroSums declares n variables that start at zero.
func (e *Emitter) ZeroSums(t dtype.T, n int) []kernel.Value {
	sums := make([]kernel.Value, n)
	for i := range sums {
		sums[i] = e.B.Var(e.Literal(t, 0))
	}
	return sums
}

// AddProduct adds x*y to the variable sum.
func (e *Emitter) AddProduct(sum, x, y kernel.Value) { e.B.Set(sum, e.MultiplyAdd(x, y, e.B.Get(sum))) }

// GetAll reads some variables.
func (e *Emitter) GetAll(variables []kernel.Value) []kernel.Value {
	values := make([]kernel.Value, len(variables))
	for i, v := range variables {
		values[i] = e.B.Get(v)
	}
	return values
}
