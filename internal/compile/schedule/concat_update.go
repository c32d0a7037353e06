package schedule

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/ints"
)

// Assemble writes the result of a Concat or an Update one window at a time, with a launch for each.
// The parts of a Concat mostly share a kernel, since a window's place is a launch parameter.
func (s *Scheduler) Assemble(g *fuse.Group) {
	n := g.Stages[0].Node
	if n.Op == graph.Concat {
		parts, length := index.PartsOf(n)
		for _, part := range parts {
			s.writeWindows(g, []window{{g.Stages[0], part.Node}}, part.End-part.Start, length, fromColumn(part.Start))
		}
		return
	}
	_, length, inner := graph.Around(n.Shape, 1)
	count := n.In[2].Shape[1]
	var windows []window
	for _, update := range g.Stages { // which have one shape and one place
		s.fill(update, update.Node.In[0])
		windows = append(windows, window{update, update.Node.In[2]})
	}
	s.writeWindows(g, windows, count*inner, length*inner, func(e *emit.Emitter) (*index.Index, kernel.Value) {
		start, starts := e.Value(n.In[1], e.Constant(0), kernel.None), length-count+1
		column := e.Combine(e.Clamped(start, starts), inner, e.Constant(0))
		if n.InRange() {
			return column, kernel.None
		}
		return column, e.InRange(start, starts)
	})
}

// placement gives the column at which a window starts, and the condition, or None, on which it is written at all.
type placement func(e *emit.Emitter) (column *index.Index, fits kernel.Value)

func fromColumn(column int) placement {
	return func(e *emit.Emitter) (*index.Index, kernel.Value) { return e.Constant(column), kernel.None }
}

// Fill starts the group's result as a copy of base, which costs nothing if base is stored and not needed again.
func (s *Scheduler) Fill(g *fuse.Group, base *graph.Node) { s.fill(g.Stages[0], base) }

func (s *Scheduler) fill(result *fuse.Stage, base *graph.Node) {
	from := s.StageOf(base)
	if from == nil && base.Op == graph.Reshape {
		from = s.StageOf(base.In[0])
	}
	if from == nil {
		s.writeWindows(result.Group, []window{{result, base}}, base.Size(), base.Size(), fromColumn(0))
		return
	}
	s.Target.Copy(result.Buffer, from.Buffer, result.Const)
}

// leastWindowRun is the length from which a window is written a run at a time, so that no lane divides its position.
const leastWindowRun = 16

// window is a node that is written into a part of a result.
type window struct {
	result *fuse.Stage
	node   *graph.Node
}

// writeWindows stores windows of one size, in rows of the given width, into their results' longer rows from a column on.
func (s *Scheduler) writeWindows(g *fuse.Group, windows []window, width, length int, place placement) {
	size := windows[0].node.Size()
	sweep := Sweep{Name: "window", Size: size, Inner: width, Cost: 2 + g.Cost/len(g.Stages[0].Node.In)}
	if run := ints.GCD(width, g.Contiguous()); run >= leastWindowRun && size > fuse.SmallTensor {
		sweep.Inner = run
	}
	s.Target.Sweep(g, sweep, func(e *emit.Emitter, runs []emit.Run) {
		start, fits := place(e)
		where(e, fits, func() {
			for _, r := range runs {
				to, values := emit.Run{Guard: r.Guard}, make([][]kernel.Value, len(windows))
				for _, ix := range r.At {
					row, column := e.RowAndColumn(ix, size, width)
					to.At = append(to.At, e.Combine(row, length, e.Combine(column, 1, start)))
					for i, w := range windows {
						values[i] = append(values[i], e.Value(w.node, ix, r.Guard))
					}
				}
				for i, w := range windows {
					e.Store(w.result.Buffer, to, values[i]...)
				}
			}
		})
	})
}
