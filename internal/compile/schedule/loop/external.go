package loop

import (
	"cmp"
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/schedule"
)

// external is a loop kernel's inputs and outputs.
type external struct {
	inputs, outputs []*memory.Buffer // for all rows
	params, results []*memory.Buffer // one row's view of each
	bitExact        map[*memory.Buffer]bool
}

func (k *builder) bindExternal(g *graph.Graph) external {
	whole := cmp.Or(k.whole, g)
	inputs := len(whole.Params)
	wholeNodes := slices.Concat(whole.Params, whole.Outputs)
	bitExactNodes, bitExact := fuse.BitExactNodes(g), make(map[*memory.Buffer]bool)
	var buffers, views []*memory.Buffer
	for i, n := range slices.Concat(g.Params[:inputs], g.Outputs) {
		buf := memory.NewBuffer(n.DType, wholeNodes[i].Size())
		c := &cell{external: buf, room: n.Size(), readOnly: i < inputs, chunked: n.Size() < buf.Size}
		if !c.chunked && (i < k.Mapped || i >= inputs) {
			c.stride, buf.Size = n.Size(), n.Size()*k.Count
		}
		if !bitExactNodes[n] && c.stride == 0 && !c.chunked && k.lanes > 1 && worthTransposing(g, n) {
			c.external, c.columns = k.transpose(buf, n.Shape[0], n.Shape[1]), n.Shape[1]
		}
		view := k.newBuffer(n.DType, n.Size(), c)
		if bitExactNodes[n] {
			bitExact[view] = true
		}
		buffers, views = append(buffers, buf), append(views, view)
	}
	return external{
		inputs: buffers[:inputs], outputs: buffers[inputs:],
		params: views[:inputs:inputs], results: views[inputs:], bitExact: bitExact,
	}
}

const oftenMultiplied = 1 << 10

// worthTransposing reports whether n is a tall matrix that g multiplies often. Once that is transposed,
// neighbouring lanes read neighbouring elements, whichever side of it a vector is on.
func worthTransposing(g *graph.Graph, n *graph.Node) bool {
	tall := len(n.Shape) == 2 && n.Shape[1] > 1 && n.Shape[0] >= max(4*n.Shape[1], 32)
	return tall && timesMultiplied(g, n, 1) >= oftenMultiplied
}

// timesMultiplied estimates how often g, which runs the given number of times, multiplies by its node x.
func timesMultiplied(g *graph.Graph, x *graph.Node, runs int) (count int) {
	is := func(n *graph.Node) bool { return n.BehindViews() == x }
	for _, n := range g.Nodes {
		if n.Op == graph.MatMul && slices.ContainsFunc(n.In, is) {
			count += runs
		}
		trips, known := n.Trips()
		if n.Op != graph.While {
			trips = 1
		} else if !known {
			trips = oftenMultiplied
		}
		bodyRuns := min(runs*min(trips, oftenMultiplied), oftenMultiplied)
		for _, body := range n.Bodies {
			for i, in := range n.In[len(n.In)-len(body.Params):] {
				if is(in) {
					count += timesMultiplied(body, body.Params[i], bodyRuns)
				}
			}
		}
	}
	return count
}

// transpose adds a launch, before the loop kernel, that makes the transpose of a matrix.
func (k *builder) transpose(src *memory.Buffer, rows, columns int) *memory.Buffer {
	dst := memory.NewBuffer(src.DType, src.Size)
	g := &fuse.Group{Stages: []*fuse.Stage{{Node: graph.NewParam(0, src.DType, nil), Extent: src.Size}}}
	sweep := schedule.Sweep{Name: "transpose", Size: src.Size, Inner: rows, Cost: 4, Single: true}
	k.outer.Target.Sweep(g, sweep, func(e *emit.Emitter, runs []emit.Run) {
		column, row := e.RowAndColumn(runs[0].At[0], src.Size, rows)
		e.Store(dst, runs[0], e.Load(src, e.Combine(row, columns, column), runs[0].Guard))
	})
	return dst
}
