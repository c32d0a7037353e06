package schedule

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
)

// Reader emits an element of a tensor with three axes. Under a false guard it is unspecified, not zero.
type Reader func(e *emit.Emitter, batch, line, column *index.Index, guard kernel.Value) kernel.Value

// Operand is one of a matmul's, seen as [batch Extent k] whichever side it is on, with what is known of its layout.
type Operand struct {
	Extent   int
	Read     Reader
	Position func(a *index.Algebra, batch, i, k *index.Index) *index.Index // in the operand's node

	AlongExtent, AlongK bool // a vector that lies that way is contiguous in all that it reads

	Stored   bool       // an element is one load, at an index that needs no division by i or k
	Strided  bool       // even between divisions, a step along k skips some of what it reads
	Divided  bool       // some index has to divide i or k
	Shared   bool       // it is the same in every batch
	Windowed bool       // it is Windows of a stored tensor, and far larger than that if they overlap
	Run      int        // if it is windowed, its index needs no division within each run of k this long
	Const    bool       // it depends only on constant Params
	Bulk     *fuse.Path // to the largest stage that it reads, if it reads any
}

// Operands analyses the left and right operands. An index with a division may still be contiguous within each aligned vector.
// lanes gives the length of the vectors in which the target could then read an operand, or zero.
func (s *Scheduler) Operands(mm *MatMul, lanes func(*Operand) int) (left, right Operand) {
	left = Operand{Extent: mm.M, Position: func(a *index.Algebra, batch, i, k *index.Index) *index.Index {
		return a.At(batch, i, k, mm.Batch, mm.M, mm.K)
	}}
	right = Operand{Extent: mm.N, Position: func(a *index.Algebra, batch, i, k *index.Index) *index.Index {
		return a.At(batch, k, i, mm.Batch, mm.K, mm.N)
	}}
	s.analyse(&left, mm, mm.Stage.Node.In[0], lanes)
	s.analyse(&right, mm, mm.Stage.Node.In[1], lanes)
	return left, right
}

// analyse finds o's layout from the places where its node n reads other stages.
func (s *Scheduler) analyse(o *Operand, mm *MatMul, n *graph.Node, lanesFor func(*Operand) int) {
	position := o.Position
	o.Read = func(e *emit.Emitter, batch, i, k *index.Index, guard kernel.Value) kernel.Value {
		return e.Value(n, position(e.Algebra, batch, i, k), guard)
	}
	batch, i, k := s.Unknown(mm.Batch), s.Unknown(o.Extent), s.Unknown(mm.K)
	o.AlongExtent, o.AlongK, o.Stored, o.Shared, o.Const = true, true, true, true, true
	s.Follow(n, position(s.Algebra, batch, i, k), func(n *graph.Node, path fuse.Path, at *index.Index) {
		byBatch, uniform := at.Stride(batch)
		sameInBatches := uniform && byBatch == 0
		if path.Stage == nil {
			o.Stored = o.Stored && n.Op.View()
			// The value of any other node depends on its position in ways that its reads do not show.
			o.Shared = o.Shared && (n.Op.View() || n.Op.Elementwise() || n.Op == graph.Const || sameInBatches)
			return
		}
		o.Shared = o.Shared && sameInBatches
		o.noteRead(path, at, i, k)
	})
	o.Stored = o.Stored && !o.Divided
	o.Windowed = s.isWindowed(n)
	o.Const = o.Const && o.Bulk != nil

	lanes := lanesFor(o)
	if !o.Divided || o.Windowed || lanes == 0 {
		return
	}
	lane := s.Unknown(lanes)
	inVectors := func(length int, at func(*index.Index) *index.Index) bool {
		return length%lanes == 0 && s.contiguous(n, at(s.Combine(s.Unknown(length/lanes), lanes, lane)), lane)
	}
	o.AlongExtent = o.AlongExtent || inVectors(o.Extent, func(i *index.Index) *index.Index { return position(s.Algebra, batch, i, k) })
	o.AlongK = o.AlongK || inVectors(mm.K, func(k *index.Index) *index.Index { return position(s.Algebra, batch, i, k) })
}

// noteRead takes in that the operand's element at i and k reads a stage at the given index.
func (o *Operand) noteRead(path fuse.Path, at, i, k *index.Index) {
	byI, uniformI := at.Stride(i)
	byK, uniformK := at.Stride(k)
	o.AlongExtent = o.AlongExtent && uniformI && byI <= 1
	o.AlongK = o.AlongK && uniformK && byK <= 1
	o.Divided = o.Divided || !uniformI || !uniformK
	o.Run = at.ShortestRun(k)
	o.Strided = o.Strided || slices.ContainsFunc(at.Terms, func(t index.Term) bool {
		return t.Times > 1 && (t.Atom == k.Terms[0].Atom || t.Kind == index.Remainder && t.Of == k && t.By == o.Run)
	})
	o.Const = o.Const && path.Stage.Const
	if o.Bulk == nil || path.Stage.Node.Bytes() > o.Bulk.Stage.Node.Bytes() {
		o.Bulk = &path
	}
}

// contiguous reports whether all that n reads for the position at is contiguous along the variable lane.
func (s *Scheduler) contiguous(n *graph.Node, at, lane *index.Index) bool {
	all := true
	s.Follow(n, at, func(_ *graph.Node, path fuse.Path, at *index.Index) {
		for _, perByte := range []int{2, 4} { // packed elements share a byte
			if rest := s.Combine(s.Div(lane, perByte), -1, at); len(rest.Terms) < len(at.Terms) {
				at = rest
			}
		}
		all = all && (path.Stage == nil || at.Contiguous(lane))
	})
	return all
}

// isWindowed reports whether n is views of a stage, with a Windows among them.
func (s *Scheduler) isWindowed(n *graph.Node) (found bool) {
	for ; s.StageOf(n) == nil; n = n.In[0] {
		if !n.Op.View() {
			return false
		}
		found = found || n.Op == graph.Windows
	}
	return found
}
