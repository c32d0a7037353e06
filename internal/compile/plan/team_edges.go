package plan

import (
	"cmp"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// bindEdges makes the buffers of the whole launch's inputs and outputs, and one row's view of each.
func (t *team) bindEdges(p *planner, g *graph.Graph) (edges, params, outputs []*buffer) {
	var views []*buffer
	verbatim := verbatimNodes(g)
	t.verbatim = make(map[*buffer]bool)
	whole := cmp.Or(t.whole, g)
	inputs := len(whole.Params)
	wholes := slices.Concat(whole.Params, whole.Outputs)
	for i, n := range slices.Concat(g.Params[:inputs], g.Outputs) {
		c := &cell{room: n.Size(), constant: i < inputs, edge: newBuffer(n.DType, wholes[i].Size())}
		if c.striped = n.Size() < c.edge.size; !c.striped && (i < t.mapped || i >= inputs) {
			c.stride, c.edge.size = n.Size(), n.Size()*t.count
		}
		edges = append(edges, c.edge)
		if !verbatim[n] && c.stride == 0 && !c.striped && t.lanes > 1 && len(n.Shape) == 2 && n.Shape[1] > 1 && n.Shape[0] >= max(4*n.Shape[1], 32) && multiplied(g, n, 1) >= oftenMultiplied {
			c.edge, c.turned = p.transposed(c.edge, n.Shape[0], n.Shape[1]), n.Shape[1]
		}
		views = append(views, &buffer{dtype: n.DType, size: n.Size(), cell: c})
		if verbatim[n] {
			t.verbatim[views[i]] = true
		}
	}
	return edges, views[:inputs], views[inputs:]
}

// A tall matrix that is multiplied this often is worth a launch to transpose: whichever side of it
// a vector is on, lanes side by side then read adjacent elements.
const oftenMultiplied = 1 << 10

// multiplied estimates how often g, which runs the given number of times, multiplies by its node x.
func multiplied(g *graph.Graph, x *graph.Node, times int) (count int) {
	is := func(n *graph.Node) bool {
		for isView(n) {
			n = n.In[0]
		}
		return n == x
	}
	for _, n := range g.Nodes {
		if n.Op == graph.MatMul && slices.ContainsFunc(n.In, is) {
			count += times
		}
		for _, body := range n.Bodies {
			trips, known := n.Trips()
			if n.Op != graph.While {
				trips = 1
			} else if !known {
				trips = oftenMultiplied
			}
			for i, in := range n.In[len(n.In)-len(body.Params):] {
				if is(in) {
					count += multiplied(body, body.Params[i], min(times*min(trips, oftenMultiplied), oftenMultiplied))
				}
			}
		}
	}
	return count
}

// transposed adds a launch that makes the transpose of a matrix.
func (p *planner) transposed(src *buffer, rows, columns int) *buffer {
	dst := newBuffer(src.dtype, src.size)
	g := &group{stages: []*stage{{node: graph.NewParam(0, src.dtype, nil), extent: src.size}}}
	p.launchSweep(g, sweep{name: "turn", size: src.size, inner: rows, cost: 4, single: true}, func(e *emitter, runs []run) {
		column, row := e.rowAndColumn(runs[0].at[0], src.size, rows)
		e.store(dst, runs[0], []kernel.Value{e.load(src, e.combine(row, columns, column), runs[0].guard)})
	})
	return dst
}
