package plan

import (
	"context"
	"math/bits"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// Options adjusts planning.
type Options struct {
	Tuner      Tuner // if nil, the likeliest schedule is taken
	TunedFlops int   // the least work that is given to it
	Memo       *Memo // may be nil

	// Lean asks for a plan that keeps nothing between runs, for when memory is short.
	Lean bool
}

type planner struct {
	*algebra
	target  *kernel.Target
	options Options
	ctx     context.Context
	team    *team // not nil if the graph is part of one kernel

	stages    []*stage
	stageOf   map[*graph.Node]*stage
	positions map[int]*index
	marks     int
	verbatim  map[*graph.Node]bool

	attentions []*attention // by the Index of each Attend

	launches []launch
}

// launch is a Step whose buffers have no slots yet.
type launch struct {
	Step
	buffers []*buffer

	// overwrites pairs a buffer that the launch writes with one that may be the same memory.
	overwrites [][2]*buffer
}

// maxPositions keeps a launch's groups below 2^31. Only a broadcast can come near it.
const maxPositions = 1 << 38

// Build plans a graph that has been through graph.Lower and has no control flow; for that, see BuildFlow.
// It gives up once ctx is done.
func Build(ctx context.Context, g *graph.Graph, t *kernel.Target, o Options) (_ *Plan, err error) {
	defer graph.Stopped(&err)
	if err := supported(g, t); err != nil {
		return nil, err
	}
	p := newPlanner(ctx, t, o)
	g = g.Run(ctx, slices.Concat([]graph.Pass{{Name: "narrowing", Run: narrow}}, preparation, []graph.Pass{{Name: "fusing attention", Run: p.fuseAttention}}))
	outputs := unshaped(g.Outputs)
	live := graph.New(g.Params, outputs)
	live.Fixed = g.Fixed
	p.verbatim = verbatimNodes(live)
	p.findStages(live, outputs)
	groups := p.fuse()

	edges, copies := p.bindEdges(g.Params, outputs)
	for _, group := range groups {
		p.scheduleOnce(group)
	}
	for _, c := range copies {
		p.copyBuffer(c[0], c[1], false)
	}
	spare := 0
	if t.GPU {
		spare = spareToOverlap
	}
	return assignSlots(p.launches, edges, len(g.Params), nil, spare), nil
}

func newPlanner(ctx context.Context, t *kernel.Target, o Options) *planner {
	return &planner{
		algebra: newAlgebra(), target: t, options: o, ctx: ctx,
		stageOf: make(map[*graph.Node]*stage), positions: make(map[int]*index),
	}
}

// unshaped looks through Reshapes, since a buffer has no shape.
func unshaped(nodes []*graph.Node) []*graph.Node {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		for nodes[i].Op == graph.Reshape {
			nodes[i] = nodes[i].In[0]
		}
	}
	return nodes
}

func supported(g *graph.Graph, t *kernel.Target) error {
	for _, n := range g.Nodes {
		switch {
		case n.DType == dtype.Float64 && !t.Float64:
			return fault.New(fault.ErrUnsupported, "the device has no float64")
		case n.Size() > maxPositions:
			return fault.New(fault.ErrOutOfMemory, "%s is too large to compute", n.Type())
		}
		for _, body := range n.Bodies {
			if err := supported(body, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// bindEdges makes the buffers of the graph's params and outputs. An output that is a param,
// or that repeats an earlier one, has to be copied.
func (p *planner) bindEdges(params, outputs []*graph.Node) (edges []*buffer, copies [][2]*buffer) {
	for _, n := range slices.Concat(params, outputs) {
		buf := newBuffer(n.DType, n.Size())
		edges = append(edges, buf)
		switch s := p.stageOf[n]; {
		case s == nil:
		case s.buf == nil:
			s.buf = buf
		default:
			copies = append(copies, [2]*buffer{buf, s.buf})
		}
	}
	return edges, copies
}

// allocate gives a buffer to each stage that another group reads.
func (p *planner) allocate(g *group) {
	for _, s := range g.stages {
		if s.buf == nil && slices.ContainsFunc(s.users, func(u *stage) bool { return u.group != g }) {
			s.buf = newBuffer(s.node.DType, s.node.Size())
		}
	}
	g.verbatim = p.verbatimBuffers(g)
}

func (p *planner) schedule(g *group) {
	graph.StopIfDone(p.ctx)
	p.allocate(g)
	first := len(p.launches)
	p.scheduleByKind(g)
	// An index can be larger than any node: attention stores no scores, but a mask may need one's place among them all.
	if s := g.stages[0]; p.team == nil && g.reach >= narrowIndexLimit && !g.wide() {
		p.launches, s.extent = p.launches[:first], g.reach
		p.scheduleByKind(g)
	}
}

func (p *planner) scheduleByKind(g *group) {
	switch g.kind {
	case pointwise:
		p.schedulePointwise(g)
	case reduction:
		p.scheduleRows(g)
	case product:
		p.scheduleMatmul(g)
	case attended:
		p.scheduleAttention(g)
	case runningSum:
		p.scheduleCumSum(g)
	case scatter:
		p.scheduleScatter(g)
	case assembly:
		p.scheduleAssembly(g)
	}
}

func (p *planner) copyBuffer(dst, src *buffer, once bool) {
	if p.team != nil {
		p.team.move(dst, src)
		return
	}
	p.launches = append(p.launches, launch{
		Step:       Step{Once: once, Bytes: 2 * dst.bytes()},
		buffers:    []*buffer{dst, src},
		overwrites: [][2]*buffer{{dst, src}},
	})
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

// ceilPow2 is the least power of two that is at least n.
func ceilPow2(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

func roundUp(n, to int) int { return ceilDiv(n, to) * to }
