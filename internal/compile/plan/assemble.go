package plan

import (
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
)

// scheduleAssembly writes a result one window at a time. The parts of a Concat mostly share
// a kernel, since a window's place is a launch parameter.
func (p *planner) scheduleAssembly(g *group) {
	n := g.stages[0].node
	if n.Op == graph.Concat {
		parts, length := partsOf(n)
		for _, part := range parts {
			p.writeWindow(g, part.node, part.end-part.start, length, fromColumn(part.start))
		}
		return
	}
	_, length, inner := graph.Around(n.Shape, 1)
	window := n.In[2]
	p.fill(g, n.In[0])
	p.writeWindow(g, window, window.Shape[1]*inner, length*inner, func(e *emitter) (*index, kernel.Value) {
		start, starts := e.value(n.In[1], e.constant(0), kernel.None), length-window.Shape[1]+1
		column := e.combine(e.clamped(start, starts), inner, e.constant(0))
		if n.InRange() {
			return column, kernel.None
		}
		return column, e.inRange(start, starts)
	})
}

// placement gives the column at which a window starts, and the condition, or None, on which it is written at all.
type placement func(e *emitter) (column *index, fits kernel.Value)

func fromColumn(column int) placement {
	return func(e *emitter) (*index, kernel.Value) { return e.constant(column), kernel.None }
}

// fill starts the group's result as a copy of base, which costs nothing if base is stored and not needed again.
func (p *planner) fill(g *group, base *graph.Node) {
	s := g.stages[0]
	source := base
	if source.Op == graph.Reshape && p.stageOf[source] == nil {
		source = source.In[0]
	}
	from := p.stageOf[source]
	if from == nil {
		p.writeWindow(g, base, base.Size(), base.Size(), fromColumn(0))
		return
	}
	p.copyBuffer(s.buf, from.buf, s.once)
}

// writeWindow stores n, in rows of the given width, into the result's longer rows from a column on.
func (p *planner) writeWindow(g *group, n *graph.Node, width, length int, place placement) {
	s := g.stages[0]
	work := sweep{name: "window", size: n.Size(), inner: width, cost: 2 + g.cost/len(s.node.In)}
	p.launchSweep(g, work, func(e *emitter, runs []run) {
		start, fits := place(e)
		write := func() {
			for _, r := range runs {
				to := run{guard: r.guard}
				var values []kernel.Value
				for _, ix := range r.at {
					row, at := e.rowAndColumn(ix, n.Size(), width)
					to.at = append(to.at, e.combine(row, length, e.combine(at, 1, start)))
					values = append(values, e.value(n, ix, r.guard))
				}
				e.store(s.buf, to, values)
			}
		}
		if fits == kernel.None {
			write()
		} else {
			e.b.If(fits, write)
		}
	})
}
