package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// stage is a node that is computed in one place, with the expression inlined into it.
// Every other node is recomputed wherever it is used. Fusion then puts stages into groups,
// and only those that something outside their group reads are stored.
type stage struct {
	node  *graph.Node
	kind  kind
	order int

	reads      []read
	users      []*stage
	transposes []*graph.Node // those that the expression reads at its own position
	bitcasts   []*graph.Node // in the expression
	held       held
	cost       int  // of the expression, roughly in instructions
	extent     int  // the size of the largest node in it
	once       bool // it depends only on Fixed params
	output     bool
	frees      bool // it is a stage so that what it holds can be freed

	group *group
	buf   *buffer // nil unless stored
}

type kind uint8

const (
	input kind = iota
	pointwise
	reduction
	product
	attended
	runningSum
	scatter
	assembly // a buffer written piece by piece: an Update, or a Concat of many parts
	control  // a loop or a branch, within a team's kernel
	result   // of one
)

// read is one stage's use of another, at a position that depends on the reader's own.
type read struct {
	from *stage
	at   *index // nil if it is of no use to fusion
}

// readFrom adds a read to the newest stage.
func (s *stage) readFrom(from *stage, at *index) {
	s.reads = append(s.reads, read{from, at})
	if !slices.Contains(from.users[max(0, len(from.users)-1):], s) {
		from.users = append(from.users, s)
	}
}

// domain is the number of positions at which the stage's expression is computed.
func (s *stage) domain() int {
	if s.kind == reduction {
		return s.node.In[0].Size()
	}
	return s.node.Size()
}

const (
	cheapCost      = 4       // may be repeated if it reads a single buffer besides scalars, or is one
	cheapMaskCost  = 16      // may be repeated if it reads none
	smallBroadcast = 1 << 14 // up to this size, repeating any expression costs less than a launch
	inlineParts    = 4       // a Concat of more is not worth choosing among for each element
	smallParts     = 64      // unless it is so small that a launch for each costs more
)

func kindOf(n *graph.Node) kind {
	switch {
	case n.Op == graph.Param:
		return input
	case len(n.Bodies) > 0:
		return control
	case n.Op == graph.Result:
		return result
	case n.Op.Reduction():
		return reduction
	case n.Op == graph.MatMul:
		return product
	case n.Op == graph.Attend:
		return attended
	case n.Op == graph.CumSum:
		return runningSum
	case n.Op == graph.ScatterAdd:
		return scatter
	case n.Op == graph.Update, n.Op == graph.Concat && len(n.In) > inlineParts && (len(n.In) > smallParts || n.Size()*len(n.In) > smallBroadcast):
		return assembly
	}
	return pointwise
}

func costOf(n *graph.Node) int {
	switch {
	case isView(n) || n.Op == graph.Const:
		return 0
	case n.Op >= graph.Rsqrt && n.Op <= graph.Trigamma, n.Op == graph.Pow, n.Op == graph.Mod:
		return 12
	case n.Op == graph.Sqrt, n.Op == graph.Div:
		return 3
	}
	return 1
}

// demand says how a node's consumers use it, seen through views.
type demand struct {
	uses       int
	spread     bool // each element is read more than once
	repeated   bool // and so often in all that storing it repays a launch
	multiplied bool // by a MatMul
	windowed   bool // by overlapping Windows, which multiply the cost of every guard
}

func (p *planner) demands(g *graph.Graph, outputs map[*graph.Node]bool) map[*graph.Node]demand {
	free := smallBroadcast
	if p.team != nil { // there a stage costs no launch
		free = 0
	}
	all := make(map[*graph.Node]demand, len(g.Nodes))
	for _, n := range slices.Backward(g.Nodes) {
		pass := demand{uses: 1}
		if isView(n) && !outputs[n] {
			pass = all[n]
		}
		for i, in := range n.In {
			if n.Op.Elementwise() && slices.Index(n.In, in) < i {
				continue
			}
			grows := (n.Op == graph.Broadcast || n.Op == graph.Gather || n.Op == graph.Windows) && n.Size() > in.Size()
			factor := n.Op == graph.MatMul || n.Op == graph.Attend && i < attendedFactors
			d := all[in]
			all[in] = demand{
				uses:       d.uses + pass.uses,
				spread:     d.spread || pass.spread || grows,
				repeated:   d.repeated || pass.repeated || grows && n.Size() > free || factor,
				multiplied: d.multiplied || pass.multiplied || factor,
				windowed:   d.windowed || pass.windowed || n.Op == graph.Windows && pass.multiplied && n.Size() > in.Size(),
			}
		}
	}
	return all
}

// burden is what computing a node takes, down to the nearest stages.
type burden struct {
	cost, loads    int
	scalars        int // those of the loads that are the same for every element
	afterProduct   bool
	afterReduction bool
	held           held
}

func (b burden) cheap(n *graph.Node, d demand) bool {
	if d.windowed && b.loads > 0 {
		return false
	}
	if b.afterProduct && d.multiplied {
		return false // better the end of one product than the start of the next
	}
	return b.cost <= cheapCost && (b.loads-b.scalars <= 1 || n.Size() == 1) || b.cost <= cheapMaskCost && b.loads == 0
}

// scatters reports whether n is a Transpose whose neighbouring elements lie apart, so that reading it many times
// costs more than storing it.
func scatters(n *graph.Node) bool {
	if n.Op != graph.Transpose {
		return false
	}
	axes := axesOf(n)
	return len(axes) > 0 && axes[len(axes)-1].stride > 1
}

// findStages picks the stages of g, in order, and works out what each reads.
func (p *planner) findStages(g *graph.Graph, outputs []*graph.Node) {
	isOutput := make(map[*graph.Node]bool, len(outputs))
	for _, n := range outputs {
		isOutput[n] = true
	}
	earlierReads := findAntidependences(g)
	g = sequenced(g, earlierReads)
	wanted := p.demands(g, isOutput)
	overruled := p.operandStages(g, wanted)
	for _, reads := range earlierReads {
		for _, n := range reads {
			overruled[n] = true
		}
	}
	burdens := make(map[*graph.Node]burden, len(g.Nodes))
	for _, n := range g.Nodes {
		b := burden{cost: costOf(n)}
		for i, in := range n.In {
			if !n.Op.Elementwise() || slices.Index(n.In, in) == i {
				of := burdens[in]
				b.cost, b.loads, b.scalars = b.cost+of.cost, b.loads+of.loads, b.scalars+of.scalars
				b.held = b.held.union(of.held)
				b.afterProduct = b.afterProduct || of.afterProduct
				b.afterReduction = b.afterReduction || of.afterReduction && in.Size() == n.Size()
			}
		}
		d, k := wanted[n], kindOf(n)
		// What follows from a reduction joins its kernel, so it is a stage at any size.
		shared := (d.uses > 1 || d.repeated || d.spread && b.afterReduction) && !isView(n) && !b.cheap(n, d)
		shared = shared || n.Op == graph.Concat && b.loads > smallParts // a chain of them would visit every part for each element
		shared = shared || d.repeated && !d.multiplied && p.team == nil && scatters(n)
		frees := n.Op.Elementwise() && b.held.excessive(n.Bytes())
		shared = shared || frees
		if stored, ok := overruled[n]; ok {
			shared = stored
		}
		if n.Size() > 0 && (k != pointwise || isOutput[n] || shared) {
			s := &stage{node: n, kind: k, order: len(p.stages), cost: b.cost, output: isOutput[n], held: b.held, frees: frees}
			graph.StopIfDone(p.ctx)
			p.analyse(s, !p.options.Lean && n.Op == graph.Param && n.Index >= len(g.Params)-g.Fixed)
			for _, earlier := range earlierReads[n] {
				s.readFrom(p.stageOf[earlier], nil)
				s.once = s.once && p.stageOf[earlier].once
			}
			p.stages = append(p.stages, s)
			p.stageOf[n] = s
			b = burden{loads: 1, afterProduct: k == product, afterReduction: k == reduction || k == pointwise && b.afterReduction}
			if !s.output && !s.once {
				b.held = holding(n)
			}
			if n.Size() == 1 {
				b.scalars = 1
			}
		}
		burdens[n] = b
	}
}

// analyse follows a stage's expression to the stages that it reads.
func (p *planner) analyse(s *stage, fixed bool) {
	type visit struct {
		n  *graph.Node
		at *index
	}
	seen := make(map[visit]bool)
	own := p.position(s.domain())
	var walk func(n *graph.Node, at *index)
	walk = func(n *graph.Node, at *index) {
		if seen[visit{n, at}] {
			return
		}
		seen[visit{n, at}] = true
		s.extent = max(s.extent, n.Size())
		if from := p.stageOf[n]; from != nil {
			s.readFrom(from, at)
			return
		}
		if n.Op == graph.Bitcast {
			s.bitcasts = append(s.bitcasts, n)
		}
		if n.Op == graph.Transpose && at == own && s.kind == pointwise {
			s.transposes = append(s.transposes, n)
		}
		for i, in := range n.In {
			walk(in, p.operandAt(n, i, at))
		}
	}
	walk(s.node, own)
	s.once = fixed || len(s.reads) > 0 && !s.output && !slices.ContainsFunc(s.reads, func(r read) bool { return !r.from.once })
}

// position is the variable that stands, during analysis, for a stage's own place among n.
func (p *planner) position(n int) *index {
	if n == 1 {
		return p.constant(0)
	}
	if p.positions[n] == nil {
		p.positions[n] = p.variable(kernel.None, n, false)
	}
	return p.positions[n]
}

// operandAt says where computing n at the given position reads its input i, for analysis.
// Reads that depend on data or on a guard get an unknown added, so that they match no other.
func (p *planner) operandAt(n *graph.Node, i int, at *index) *index {
	switch {
	case at == nil:
		return nil
	case n.Op.Elementwise() || n.Op.Reduction():
		return at
	case isView(n):
		return p.through(n, at)
	case n.Op == graph.Gather:
		where := p.locate(at, n.Shape[0], n.Shape[1], n.Shape[2])
		if i == 1 {
			return p.flatten(where, n.In[1].Shape...)
		}
		return p.combine(p.variable(kernel.None, 2, true), 1, where.inner)
	case n.Op == graph.Concat && kindOf(n) == pointwise:
		_, column := p.rowAndColumn(at, n.Size(), graph.Size(n.Shape[n.Axis:]))
		return p.combine(p.variable(kernel.None, 2, true), 1, column)
	}
	return nil
}
