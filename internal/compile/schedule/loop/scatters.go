package loop

import (
	"math/bits"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// The gradient of a grouped model's Take is a ScatterAdd whose indices are data. Without atomics, each of a GPU's lanes
// would walk all of them at every step. So they are inverted once, before the loop, into a sliced ELLPACK table.
// That is the inspector-executor method, and makes the scatter a gather:
//
//	before the loop: sort the indices, and cut each destination's updates into tiles of one depth
//	in the loop:
//		sum each tile, with a lane for each
//		add up each destination's tiles, by a segmented scan
//
// Data that the updates are made from are put in the table's order beforehand too, so that neighbouring lanes read neighbours.

const (
	fewestInverted = 128 // indices; fewer do not repay the table's launches
	deepestTile    = 32
	scanRadix      = 8
)

// InvertScatters rewrites the long sums by index in g's loops, where the indices are known before the outermost begins.
func InvertScatters(g *graph.Graph, hw *hardware.Target) *graph.Graph {
	if !hw.GPU {
		return g
	}
	changed := false
	inverted := g.RewriteControl(func(n *graph.Node) []*graph.Node {
		if tables := invertIn(n, n.In, false, hw); len(tables) > 0 {
			n.SetInputs(slices.Concat(n.In, tables), n.FirstInvariant())
			changed = true
		}
		return nil
	})
	if !changed {
		return g
	}
	return inverted.Simplify()
}

// invertIn rewrites the body of the control node n, and returns the values for its new Params, which are nodes of the top graph.
// So is each of known, which is nil where that input of n is not known there.
func invertIn(n *graph.Node, known []*graph.Node, inLoop bool, hw *hardware.Target) (tables []*graph.Node) {
	if n.Op == graph.Cond {
		return nil
	}
	body, first := n.Bodies[0], n.FirstInvariant()
	v := inverter{known: make(map[*graph.Node]*graph.Node), passed: make(map[*graph.Node]bool), tables: make(map[tableKey]*table)}
	for i, p := range body.Params[first:] {
		v.known[p] = known[first+i]
	}
	inLoop = inLoop || n.Op == graph.While
	outputs := body.Replay(body.Params, func(_, m *graph.Node) *graph.Node {
		in := make([]*graph.Node, len(m.In))
		for i := range in {
			in[i] = v.known[m.In[i]]
		}
		switch {
		case len(m.Bodies) > 0:
			if more := invertIn(m, in, inLoop, hw); len(more) > 0 {
				m.SetInputs(slices.Concat(m.In, v.pass(more...)), m.FirstInvariant())
			}
		case !slices.Contains(in, nil) && (len(in) == 0 || m.Op.View() || m.Op.Elementwise()): // hoisting has left only such
			v.known[m] = m.With(in...)
		case inLoop && worthInverting(m, hw) && in[1] != nil:
			return v.invert(m)
		}
		return m
	})
	if len(v.passed) == 0 {
		return nil
	}
	body, tables = graph.Extract(body.Params, outputs, func(m *graph.Node) bool { return v.passed[m] })
	n.Bodies = []*graph.Graph{body}
	return tables
}

// worthInverting leaves out a scatter that has a column for each lane, and one that touches few of its destinations.
func worthInverting(n *graph.Node, hw *hardware.Target) bool {
	if n.Op != graph.ScatterAdd || n.DType != n.DType.Wide() {
		return false
	}
	count, length := n.In[1].Shape[1], n.Shape[1]
	return count >= fewestInverted && count < 1<<24 && n.In[1].Size() == count && length <= count && n.Size() > 0 && n.Size() < length*hw.Subgroup
}

// inverter rewrites one body.
type inverter struct {
	known  map[*graph.Node]*graph.Node // the top graph's node for one of the body's
	passed map[*graph.Node]bool        // the top graph's nodes that the body now uses
	tables map[tableKey]*table
}

func (v *inverter) pass(nodes ...*graph.Node) []*graph.Node {
	for _, n := range nodes {
		v.passed[n] = true
	}
	return nodes
}

type tableKey struct {
	indices *graph.Node
	length  int
}

// table says which updates each destination gets. Its nodes are the top graph's, and are columns: [1 N 1].
type table struct {
	depth, tiles int

	places, real *graph.Node // for each of depth×tiles slots: an update, and whether it counts or is only padding
	left         *graph.Node // for each tile: its destination's tiles from that one on
	first, owned *graph.Node // for each destination: its first tile, and their number
	most         *graph.Node // a scalar: the greatest such number

	gathered map[*graph.Node]*graph.Node // the body's nodes, at places
}

func column(n *graph.Node) *graph.Node { return n.Reshape(1, n.Size(), 1) }

// spread returns a column that repeats x's for each of some rows, and the number of the row at each of its places.
func spread(x *graph.Node, rows int) (repeated, row *graph.Node) {
	return column(x.Reshape(1, x.Size()).BroadcastTo(rows, x.Size())),
		column(graph.Range(dtype.Int32, rows).Reshape(rows, 1).BroadcastTo(rows, x.Size()))
}

func newTable(indices *graph.Node, length int) *table {
	count := indices.Size()
	t := &table{depth: min(max(ints.CeilPow2(count/length+1)/4, 2), deepestTile), gathered: make(map[*graph.Node]*graph.Node)}
	t.tiles = count/t.depth + length
	tally := func(x *graph.Node, bins int) *graph.Node {
		return graph.Splat(dtype.Int32, 0, []int{1, bins, 1}).ScatterAdd(x, graph.Splat(dtype.Int32, 1, x.Shape))
	}
	inRange := indices.Integer(-1).Apply(graph.Less, indices).Apply(graph.And, indices.Apply(graph.Less, indices.Integer(length)))
	indices = inRange.Select(indices, indices.Integer(length)).Cast(dtype.Int32)
	counts := tally(indices, length)
	t.owned = counts.Add(counts.Integer(t.depth-1)).Apply(graph.Shr, counts.Integer(bits.Len(uint(t.depth))-1))
	t.most = t.owned.Reduce(graph.Max, 1).Reshape()
	ends := t.owned.CumSum(1, false)
	t.first = ends.Sub(t.owned)

	// The owner of a spare tile is out of range, so whatever is gathered for it is zero.
	tile, owner := column(graph.Range(dtype.Int32, t.tiles)), tally(ends, t.tiles).CumSum(1, false)
	t.left = ends.Gather(owner).Sub(tile)
	before, row := spread(tile.Sub(t.first.Gather(owner)).Mul(tile.Integer(t.depth)), t.depth)
	owner, _ = spread(owner, t.depth)
	rank := before.Add(row)
	t.real = rank.Apply(graph.Less, counts.Gather(owner))
	t.places = indices.Order(count, false).Gather(counts.CumSum(1, false).Sub(counts).Gather(owner).Add(rank))
	return t
}

// invert returns the value of a ScatterAdd.
func (v *inverter) invert(n *graph.Node) *graph.Node {
	base, indices, updates := n.In[0], n.In[1], n.In[2]
	outer, length, inner := n.Shape[0], n.Shape[1], n.Shape[2]
	key := tableKey{indices, length}
	if v.tables[key] == nil {
		v.tables[key] = newTable(v.known[indices], length)
	}
	t := v.tables[key]
	v.pass(t.places, t.real, t.left, t.first, t.owned, t.most)
	sumRows := func(x *graph.Node, rows int) *graph.Node {
		return x.Reshape(outer, rows, x.Shape[1]/rows, inner).Reduce(graph.Sum, 1).Reshape(outer, x.Shape[1]/rows, inner)
	}
	slots := updates.Gather(t.places).KnownInRange()
	if outer*inner == 1 {
		slots = v.gather(t, updates)
	}
	sums := sumRows(t.real.BroadcastTo(slots.Shape...).Select(slots, slots.Number(0)), t.depth)

	// After each step, a tile has the sum of so many from itself on, as far as they are its destination's.
	// Few indices need all the steps.
	for summed := 1; summed < ints.CeilDiv(indices.Size(), t.depth); summed *= scanRadix {
		operands := []*graph.Node{sums, t.left}
		step := graph.Function(operands, func(p []*graph.Node) []*graph.Node {
			from, term := spread(graph.Range(dtype.Int32, t.tiles), scanRadix)
			left, _ := spread(p[1], scanRadix)
			skip := term.Mul(term.Integer(summed))
			return []*graph.Node{sumRows(p[0].Gather(skip.Apply(graph.Less, left).Select(from.Add(skip), from.Integer(t.tiles))), scanRadix)}
		})
		keep := graph.Function(operands, func(p []*graph.Node) []*graph.Node { return p[:1] })
		sums = graph.NewCond(t.most.Integer(summed).Apply(graph.Less, t.most), step, keep, operands)[0]
	}
	touched := t.owned.Number(0).Apply(graph.Less, t.owned).BroadcastTo(n.Shape...)
	return touched.Select(base.Add(sums.Gather(t.first)), base)
}

// gather returns the elements of n at the table's places. It computes them there, as far as it can, from operands that are gathered.
func (v *inverter) gather(t *table, n *graph.Node) (at *graph.Node) {
	if at = t.gathered[n]; at != nil {
		return at
	}
	switch {
	case n.IsConst():
		at = graph.Splat(n.DType, n.Bits, t.places.Shape)
	case n.Op == graph.Broadcast && n.In[0].Size() == 1:
		at = column(n.In[0]).BroadcastTo(t.places.Shape...)
	case n.Op == graph.Reshape:
		at = v.gather(t, n.In[0])
	case v.known[n] != nil:
		at = v.pass(column(v.known[n]).Gather(t.places).KnownInRange())[0]
	case n.Op == graph.Gather && n.Size() == n.Shape[1]:
		at = n.With(n.In[0], v.gather(t, n.In[1]))
		at.Shape = t.places.Shape
	case n.Op.Elementwise():
		at = n.With()
		at.Shape = t.places.Shape
		for _, in := range n.In {
			at.In = append(at.In, v.gather(t, in))
		}
	default:
		at = column(n).Gather(t.places).KnownInRange()
	}
	t.gathered[n] = at
	return at
}
