package plan

import (
	"slices"

	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/kernel"
)

// factor is an operand of a product, seen as [batch extent k] whichever side it is on.
type factor struct {
	extent int
	at     func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value

	alongExtent, alongK bool // a step that way is a step to the next element of all that it reads
	stored              bool // an element is one load, at an index that needs no division by i or k
	shared              bool // it is the same in every batch
	windowed            bool // it is Windows of a stored tensor, and far larger than that if they overlap
	run                 int  // if windowed, its index needs no division within each stretch of k this long
	divided             bool // some index has to divide i or k
	narrow              bool // it is computed from far fewer bytes than it takes
	once                bool // it depends only on Fixed params
}

// factors returns the left and right operands.
func (p *planner) factors(mm *matmul) (left, right factor) {
	left = factor{extent: mm.m, at: mm.left}
	right = factor{extent: mm.n, at: func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value {
		return mm.right(e, batch, k, i, guard)
	}}
	unknown := func(n int) *index { return p.variable(kernel.None, n, false) }
	batch, row, column, k := unknown(mm.batch), unknown(mm.m), unknown(mm.n), unknown(mm.k)
	in := mm.stage.node.In
	p.survey(&left, in[0], p.flatten(place{batch, row, k}, mm.batch, mm.m, mm.k), batch, row, k)
	p.survey(&right, in[1], p.flatten(place{batch, k, column}, mm.batch, mm.k, mm.n), batch, column, k)
	return left, right
}

// survey finds f's layout from the places where n, at position own, reads other stages.
func (p *planner) survey(f *factor, n *graph.Node, own, batch, i, k *index) {
	f.alongExtent, f.alongK, f.stored, f.shared, f.once = true, true, true, true, true
	reads, seen := 0, make(map[use]bool)
	var walk func(n *graph.Node, at *index)
	walk = func(n *graph.Node, at *index) {
		if s := p.stageOf[n]; s != nil {
			reads++
			f.run = at.shortestRun(k)
			byI, evenI := at.stride(i)
			byK, evenK := at.stride(k)
			f.alongExtent = f.alongExtent && evenI && byI <= 1
			f.alongK = f.alongK && evenK && byK <= 1
			f.stored = f.stored && evenI && evenK
			f.divided = f.divided || !evenI || !evenK
			f.once = f.once && s.once
			byBatch, even := at.stride(batch)
			f.shared = f.shared && even && byBatch == 0
			return
		}
		f.stored = f.stored && isView(n)
		if !isView(n) && !n.Op.Elementwise() && n.Op != graph.Const {
			// Such a node's value depends on its position in ways that its reads do not show.
			by, even := at.stride(batch)
			f.shared = f.shared && even && by == 0
		}
		for arg, in := range n.In {
			if next := (use{node: in, at: p.operandAt(n, arg, at)}); !seen[next] {
				seen[next] = true
				walk(in, next.at)
			}
		}
	}
	walk(n, own)
	f.windowed = p.isWindowed(n)
	f.once = f.once && reads > 0
}

// isWindowed reports whether n is views of a stage, with a Windows among them.
func (p *planner) isWindowed(n *graph.Node) (found bool) {
	for ; p.stageOf[n] == nil; n = n.In[0] {
		if !isView(n) {
			return false
		}
		found = found || n.Op == graph.Windows
	}
	return found
}

// shortestRun is the greatest number that divides all that ix divides a variable by, or 0 if there are none.
func (ix *index) shortestRun(variable *index) (run int) {
	for _, part := range append(ix.dividends(), ix) {
		for _, t := range part.terms {
			if t.of == variable {
				run = gcd(run, t.by)
			}
		}
	}
	return run
}

// stride says how far ix moves for each step of a variable, if that is always the same.
func (ix *index) stride(variable *index) (by int, even bool) {
	isVariable := func(t term) bool { return t.atom == variable.terms[0].atom }
	for _, inner := range ix.dividends() {
		if slices.ContainsFunc(inner.terms, isVariable) {
			return 0, false
		}
	}
	if i := slices.IndexFunc(ix.terms, isVariable); i >= 0 {
		by = ix.terms[i].times
	}
	return by, true
}
