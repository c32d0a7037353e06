package plan

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// frame is one graph being written into a team's kernel: the top one, a loop's body or a branch.
// Its job is to give stages cells, so that as little as possible is copied from one to another.
type frame struct {
	*team
	p *planner

	now     int            // the place of the current group in the order
	lastUse map[*stage]int // forever for an output
	crosses map[*stage]bool
	wants   map[*stage]*buffer

	// until has the cells that the frame may write, each with the last place at which its contents are needed.
	until map[*buffer]int
	temps []*buffer
}

const forever = math.MaxInt

// run emits g, whose Params are in the given cells, and leaves its outputs in dests.
// It may overwrite those Params that are among dests.
func (t *team) run(g *graph.Graph, params, dests []*buffer) {
	g = teamForm(g).Run(t.ctx, preparation)
	outer := t.e.p
	f := &frame{
		team: t, p: newPlanner(t.ctx, t.target, Options{}),
		lastUse: make(map[*stage]int), crosses: make(map[*stage]bool), wants: make(map[*stage]*buffer), until: make(map[*buffer]int),
	}
	f.p.team, t.e.p = t, f.p
	defer func() { t.e.p = outer }()

	outputs := unshaped(g.Outputs)
	kept := slices.Clone(outputs)
	for _, n := range g.Nodes {
		if len(n.Bodies) > 0 {
			kept = append(kept, unshaped(n.In)...)
		}
	}
	f.p.findStages(graph.New(g.Params, outputs), slices.DeleteFunc(kept, func(n *graph.Node) bool { return n.Op == graph.Const }))
	groups := f.p.fuse()
	f.findUses(groups)
	for i, n := range outputs {
		if s := f.p.stageOf[n]; s != nil {
			f.lastUse[s] = forever
			for ; s != nil && f.wants[s] == nil && s.node.DType == dests[i].dtype; s = f.p.stageOf[origin(s.node)] {
				if s.kind == result && dests[i].cell.edge != nil && !f.keepsInOutput(s.node, dests[i]) {
					break
				}
				f.wants[s] = dests[i]
			}
		}
	}
	for _, buf := range dests {
		f.until[buf] = -1
	}
	for i, n := range g.Params {
		if s := f.p.stageOf[n]; s != nil {
			if s.buf = params[i]; f.mine(s.buf) {
				f.until[s.buf] = max(f.until[s.buf], f.lastUse[s])
			}
		}
	}

	for i, group := range groups {
		switch f.now = i; group.kind {
		case result:
		case control:
			f.control(group.stages[0])
		default:
			f.place(group)
			t.e.group = group
			t.fetchScalars(group)
			f.p.schedule(group)
			clear(t.e.bound)
			t.scalars = nil
		}
		f.recycle(i + 1)
	}
	f.deliver(outputs, dests)
	t.free = append(t.free, f.temps...)
}

// teamForm rewrites what a team has no schedule for. Its products are small, so they are sums like any other.
func teamForm(g *graph.Graph) *graph.Graph {
	isMap := func(n *graph.Node) bool { return n.Op == graph.Map }
	for slices.ContainsFunc(g.Nodes, isMap) {
		g = g.RewriteControl(func(n *graph.Node) []*graph.Node {
			if isMap(n) {
				return n.Unmap().Inline(n.In)
			}
			return nil
		})
	}
	return g.Rewrite(func(_, n *graph.Node) *graph.Node {
		if n.Op != graph.MatMul {
			return n
		}
		last := len(n.Shape) - 1
		batch, m, k, columns := graph.Size(n.Shape[:last-1]), n.Shape[last-1], n.In[0].Shape[last], n.Shape[last]
		x := n.In[0].Widen().Reshape(batch, m, k, 1).BroadcastTo(batch, m, k, columns)
		y := n.In[1].Widen().Reshape(batch, 1, k, columns).BroadcastTo(batch, m, k, columns)
		return x.Mul(y).Reduce(graph.Sum, 2).Reshape(n.Shape...).Cast(n.DType)
	}).Simplify().Verified("products as sums")
}

// origin is the node that n is an updated form of, or nil.
func origin(n *graph.Node) *graph.Node {
	switch {
	case n.Op == graph.Update || n.Op == graph.ScatterAdd:
		return unshaped(n.In[:1])[0]
	case n.Op != graph.Result:
		return nil
	case n.In[0].Op == graph.While:
		return unshaped(n.In[0].In[n.Index : n.Index+1])[0]
	case n.In[0].Op == graph.Map: // its results are stacked anew
		return nil
	}
	for _, body := range n.In[0].Bodies {
		from := unshaped(body.Outputs[n.Index : n.Index+1])[0]
		for origin(from) != nil {
			from = origin(from)
		}
		if from.Op == graph.Param {
			return unshaped(n.In[0].In[1+from.Index:][:1])[0]
		}
	}
	return nil
}

func (f *frame) findUses(groups []*group) {
	at := make(map[*group]int, len(groups))
	block := make(map[*group]int, len(groups))
	blocks := 0
	for i, g := range groups {
		if at[g], block[g] = i, blocks; g.kind == control {
			blocks++
		}
	}
	for _, s := range f.p.stages {
		f.lastUse[s], f.crosses[s] = -1, s.output
		for _, u := range s.users {
			if u.group != s.group {
				f.lastUse[s] = max(f.lastUse[s], at[u.group])
				f.crosses[s] = f.crosses[s] || block[u.group] != block[s.group]
			}
		}
	}
}

func (f *frame) mine(buf *buffer) bool {
	_, ok := f.until[buf]
	return ok
}

// recycle gives back the temporaries that nothing needs from the given place on.
func (f *frame) recycle(place int) {
	f.temps = slices.DeleteFunc(f.temps, func(buf *buffer) bool {
		if f.until[buf] >= place {
			return false
		}
		delete(f.until, buf)
		f.free = append(f.free, buf)
		return true
	})
}

// claim returns a cell for a value like n that is needed until last: the wanted one if it is free, or a temporary.
func (f *frame) claim(n *graph.Node, want *buffer, last int) *buffer {
	if want == nil || f.until[want] >= f.now {
		want = f.take(n.DType, n.Size())
		f.temps = append(f.temps, want)
	}
	f.until[want] = max(last, f.now+1)
	return want
}

// inherit hands on the cell of a stage that the current group is the last to need, or returns nil.
func (f *frame) inherit(from *stage, last int) *buffer {
	if from == nil || !f.mine(from.buf) || f.until[from.buf] != f.now {
		return nil
	}
	f.until[from.buf] = max(last, f.now+1)
	return from.buf
}

// place gives cells to the stages of a group that are needed outside it.
func (f *frame) place(g *group) {
	for _, s := range g.stages {
		last, want := f.lastUse[s], f.wants[s]
		reads := func(buf *buffer, anywhere bool) (from *stage) {
			for _, reader := range g.stages {
				for _, r := range reader.reads {
					if r.from.buf == buf && (anywhere || !f.p.inPlace(reader, r)) {
						return r.from
					}
				}
			}
			return nil
		}
		switch {
		case last < 0:
			continue
		case s.node.Size() == 1 && !f.crosses[s] && (g.kind == pointwise || g.kind == reduction):
			s.buf = &buffer{dtype: s.node.DType, size: 1, cell: &cell{}}
		case origin(s.node) != nil:
			if base := origin(s.node); !f.dependsOn(s.node.In[1:], base) {
				s.buf = f.inherit(f.p.stageOf[base], last)
			}
		case g.kind == pointwise && want != nil && reads(want, false) == nil:
			s.buf = f.inherit(reads(want, true), last)
		}
		if s.buf == nil {
			s.buf = f.claim(s.node, want, last)
		}
	}
}

// dependsOn reports whether computing the nodes reads the stage x.
func (f *frame) dependsOn(nodes []*graph.Node, x *graph.Node) (found bool) {
	graph.Walk(nodes, func(n *graph.Node) bool { return f.p.stageOf[n] != nil }, func(n *graph.Node, _ bool) { found = found || n == x })
	return found
}

// assign copies a stage or a constant into a cell.
func (f *frame) assign(dst *buffer, n *graph.Node) {
	switch {
	case n.Size() == 0 || n.Op == graph.Const && n.Index == 1:
	case n.Op == graph.Const:
		f.set(dst, func(run) kernel.Value { return f.e.number(n.DType, n.Bits) })
	default:
		f.move(dst, f.p.stageOf[n].buf)
	}
}

// deliver moves the outputs that are not yet in their cells. One that is in another's cell is first moved aside.
func (f *frame) deliver(outputs []*graph.Node, dests []*buffer) {
	from := make([]*buffer, len(outputs))
	for i, n := range outputs {
		if s := f.p.stageOf[n]; s != nil {
			from[i] = s.buf
		}
	}
	for i, src := range slices.Clone(from) {
		if at := slices.Index(dests, src); at >= 0 && at < i && f.p.stageOf[outputs[at]] != f.p.stageOf[outputs[i]] {
			from[i] = f.claim(outputs[i], nil, forever)
			f.move(from[i], src)
		}
	}
	for i, src := range from {
		if src == nil {
			f.assign(dests[i], outputs[i])
		} else {
			f.move(dests[i], src)
		}
	}
}
