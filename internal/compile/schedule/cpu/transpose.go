package cpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
)

// A tiled transpose on a CPU. Memory is both read and written in runs, and no lane has to gather:
//
//	for each square of lanes × lanes in the group's tile:
//		load its columns as vectors, transpose them in registers, and store them in the tile
//	for each row of the tile:
//		compute the group, reading the transposed nodes from the tile

const transposeHeight, transposeWidth = 128, 64

func (t *target) suitsTiles(transpose *schedule.Transpose) bool {
	return t.native && !slices.ContainsFunc(transpose.Nodes, func(n *graph.Node) bool { return n.DType == dtype.Bool })
}

func (t *target) transpose(g *fuse.Group, transpose *schedule.Transpose) {
	rows, columns := transpose.Rows, transpose.Columns
	e := t.NewEmitter(g, "transpose", t.lanes(g, columns))
	b, lanes := e.B, e.B.Lanes()
	tile := transpose.Tile(e, transposeHeight, transposeWidth)
	top, bottom := e.Chunk(tile.Row, transposeHeight, rows)
	left, right := e.Chunk(tile.Column, transposeWidth, columns)

	pitch := transposeWidth + lanes // spreads the rows over the cache's sets
	start := b.Op(kernel.Neg, e.Add(e.Mul(top, e.Fixed(pitch)), left))
	copies := make([]kernel.MemID, len(transpose.Nodes))
	for i, n := range transpose.Nodes {
		carrier := e.CarrierOf(n)
		copies[i] = b.Declare(kernel.Mem{Space: kernel.Shared, Type: carrier.Type, Len: transposeHeight * pitch})
		pk := packing{
			read: func(e *emit.Emitter, _, row, column *index.Index, guard kernel.Value) kernel.Value {
				return carrier.To(e.Value(n, tile.Position(row, column), guard))
			},
			rows: rows, columns: columns, transposes: true, width: lanes, rowStride: pitch, columnStride: 1,
		}
		pk.copy(e, copies[i], start, nil, top, bottom, left, right)
	}
	b.Barrier()
	b.For(top, bottom, e.Fixed(1), func(row kernel.Value) {
		vectorLoop(e, left, right, columns, 1, func(runs []emit.Run) {
			r := runs[0]
			column := r.At[0]
			r.At[0] = tile.Position(e.Variable(row, rows), column)
			at := e.Add(e.Add(start, e.Mul(row, e.Fixed(pitch))), e.Compute(column))
			for i, n := range transpose.Nodes {
				e.Supply(n, r.At[0], r.Guard, e.CarrierOf(n).From(b.Load(copies[i], at, kernel.None)))
			}
			e.Write(g.Stages, runs, nil)
		})
	})
	e.AllowInPlace()
	writesWholeLines := columns%32 == 0
	t.launch(e, tile.Groups, g.Size*(g.Cost+8), writesWholeLines)
}

// leastTransposed is the elements from which tiles beat gathers, which are slow even within the cache.
func (t *target) leastTransposed() int {
	if t.native {
		return 1 << 10
	}
	return fuse.SmallTensor
}

// StaysPointwise keeps a tiled transpose from a kernel in which it would gather.
func (t *target) StaysPointwise(g *fuse.Group) bool {
	transpose := schedule.FindTranspose(g, t.leastTransposed())
	return transpose != nil && t.suitsTiles(transpose)
}

// storeTransposed has a tiled transpose go before n if that would otherwise gather each vector, as a pool would from an image
// with the channels first. Only a pointwise group can read tiles itself, and only at its own positions.
func (t *target) storeTransposed(o *fuse.Operands, n *graph.Node) {
	store := func(in *graph.Node) {
		in = in.Unshaped() // a matmul transposes as it packs, so it gains nothing
		if schedule.IsWorthTiles(in, t.leastTransposed()) && (n.Op.Reduction() || !o.Usage[in].Multiplied) {
			o.Stored[in] = true
		}
	}
	switch {
	case n.Op.Reduction() && index.SpaceOf(n).Inner > 1:
		partingViews(o, n.In[0], index.SpaceOf(n).Inner, store)
	case n.Op.Reduction():
		partingViews(o, n.In[0], n.In[0].Shape[len(n.Shape)-1], store)
	case n.Op.Scatters():
		partingViews(o, n.In[2], n.Shape[2], store)
	case n.Op == graph.Gather && 2*n.Size() >= n.In[0].Size():
		partingViews(o, n.In[0], n.Shape[2], store)
	case n.Op == graph.Concat:
		for _, in := range n.In {
			partingViews(o, in, in.Shape[len(in.Shape)-1], store)
		}
	case (n.Op == graph.Windows || n.Op == graph.Slice) && o.Usage[n.In[0].Unshaped()].Count > 1 && 3*n.Size() > n.In[0].Size():
		store(n.In[0])
	}
}

// partingViews visits the views within an operand that part the elements of its runs, which are of the given length.
// It follows the elementwise nodes that nothing else reads, and leaves out a view of which the operand needs little.
func partingViews(o *fuse.Operands, operand *graph.Node, run int, visit func(view *graph.Node)) {
	if run < leastTiledRun {
		return
	}
	lane := o.Unknown(run)
	var follow func(n *graph.Node, depth int)
	follow = func(n *graph.Node, depth int) {
		if n.Op.Elementwise() && depth < deepestFollowed && o.Usage[n].Count == 1 {
			for _, in := range n.In {
				follow(in, depth+1)
			}
			return
		}
		at := o.Combine(o.Unknown(operand.Size()/run), run, lane)
		var last *graph.Node // the last view whose own elements are adjacent
		for ; n.Op.View() || fuse.IsPad(n) && n.Axis < len(n.Shape)-1; n = fuse.Inside(n) {
			if by, uniform := at.Stride(lane); uniform && by == 1 {
				last = n
			}
			if n.Op.View() {
				at = o.Through(n, at)
			}
		}
		if last != nil && !at.Contiguous(lane) && last.Size() <= 2*operand.Size() {
			visit(last)
		}
	}
	follow(operand, 0)
}

const leastTiledRun, deepestFollowed = 8, 4
