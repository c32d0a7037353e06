package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// factor is an operand of a product, seen as [batch extent k] whichever side it is on.
type factor struct {
	extent   int
	at       func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value
	position func(a *algebra, batch, i, k *index) *index // in the operand's node

	alongExtent, alongK bool     // a vector that lies that way is contiguous in all that it reads
	stored              bool     // an element is one load, at an index that needs no division by i or k
	strided             bool     // even between divisions, a step along k skips some of what it reads
	divided             bool     // some index has to divide i or k
	shared              bool     // it is the same in every batch
	windowed            bool     // it is Windows of a stored tensor, and far larger than that if they overlap
	run                 int      // if windowed, its index needs no division within each stretch of k this long
	once                bool     // it depends only on Fixed params
	bulk                *reached // the largest that it reads, if it reads any
}

// reached is a stage that an expression reads, and the way to it.
type reached struct {
	stage *stage
	views []*graph.Node // on the way to it
	moved bool          // so is a Gather or a Concat, and the views do not tell the position
}

// factors returns the left and right operands.
func (p *planner) factors(mm *matmul) (left, right factor) {
	left = factor{extent: mm.m, position: func(a *algebra, batch, i, k *index) *index {
		return a.flatten(place{batch, i, k}, mm.batch, mm.m, mm.k)
	}}
	right = factor{extent: mm.n, position: func(a *algebra, batch, i, k *index) *index {
		return a.flatten(place{batch, k, i}, mm.batch, mm.k, mm.n)
	}}
	p.survey(&left, mm, mm.stage.node.In[0])
	p.survey(&right, mm, mm.stage.node.In[1])
	return left, right
}

// survey finds f's layout from the places where n reads other stages.
func (p *planner) survey(f *factor, mm *matmul, n *graph.Node) {
	own := f.position
	position := func(batch, i, k *index) *index { return own(p.algebra, batch, i, k) }
	f.at = func(e *emitter, batch, i, k *index, guard kernel.Value) kernel.Value {
		return e.value(n, own(e.algebra, batch, i, k), guard)
	}
	unknown := func(n int) *index { return p.variable(kernel.None, n, false) }
	batch, i, k := unknown(mm.batch), unknown(f.extent), unknown(mm.k)
	f.alongExtent, f.alongK, f.stored, f.shared, f.once = true, true, true, true, true
	p.follow(n, position(batch, i, k), func(n *graph.Node, from reached, at *index) {
		s := from.stage
		byBatch, even := at.stride(batch)
		if s == nil {
			f.stored = f.stored && isView(n)
			// Such a node's value depends on its position in ways that its reads do not show.
			f.shared = f.shared && (isView(n) || n.Op.Elementwise() || n.Op == graph.Const || even && byBatch == 0)
			return
		}
		f.shared = f.shared && even && byBatch == 0
		f.run = at.shortestRun(k)
		byI, evenI := at.stride(i)
		byK, evenK := at.stride(k)
		f.alongExtent = f.alongExtent && evenI && byI <= 1
		f.alongK = f.alongK && evenK && byK <= 1
		f.strided = f.strided || slices.ContainsFunc(at.terms, func(t term) bool {
			return t.times > 1 && (t.atom == k.terms[0].atom || t.kind == remainder && t.of == k && t.by == f.run)
		})
		f.divided = f.divided || !evenI || !evenK
		f.once = f.once && s.once
		if f.bulk == nil || s.node.Bytes() > f.bulk.stage.node.Bytes() {
			f.bulk = &from
		}
	})
	f.stored = f.stored && !f.divided
	f.windowed = p.isWindowed(n)
	f.once = f.once && f.bulk != nil
	if !f.divided || f.windowed || p.target.VectorBytes == 0 && (!p.target.GPU || !f.once) {
		return
	}

	// A vector may still be contiguous if it is aligned. See lanesFrom.
	lanes := max(p.target.VectorBytes/mm.sumType.Size(), 4)
	lane := unknown(lanes)
	inVectors := func(length int, at func(*index) *index) bool {
		contiguous := length%lanes == 0
		if contiguous {
			p.follow(n, at(p.combine(unknown(length/lanes), lanes, lane)), func(_ *graph.Node, from reached, at *index) {
				for _, per := range []int{2, 4} { // packed elements share a byte
					if rest := p.combine(p.div(lane, per), -1, at); len(rest.terms) < len(at.terms) {
						at = rest
					}
				}
				by, even := at.stride(lane)
				contiguous = contiguous && (from.stage == nil || even && by <= 1)
			})
		}
		return contiguous
	}
	f.alongExtent = f.alongExtent || inVectors(f.extent, func(i *index) *index { return position(batch, i, k) })
	f.alongK = f.alongK || inVectors(mm.k, func(k *index) *index { return position(batch, i, k) })
}

// follow visits each node that n computes for one position, and each stage that it reads.
func (p *planner) follow(n *graph.Node, at *index, visit func(n *graph.Node, from reached, at *index)) {
	seen := make(map[use]bool)
	var walk func(n *graph.Node, from reached, at *index)
	walk = func(n *graph.Node, from reached, at *index) {
		from.stage = p.stageOf[n]
		if visit(n, from, at); from.stage != nil {
			return
		}
		if isView(n) {
			from.views = append(slices.Clip(from.views), n)
		} else if !n.Op.Elementwise() {
			from.moved = true
		}
		for arg, in := range n.In {
			if next := (use{node: in, at: p.operandAt(n, arg, at)}); !seen[next] {
				seen[next] = true
				walk(in, from, next.at)
			}
		}
	}
	walk(n, reached{}, at)
}

// elementBytes is how much of its bulk f reads for each element, but at least 1 and at most what a sum takes.
func (c *cpuMatmul) elementBytes(f factor) int {
	if f.bulk == nil {
		return c.sumType.Size()
	}
	return min(f.bulk.stage.node.DType.Size(), c.sumType.Size())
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
