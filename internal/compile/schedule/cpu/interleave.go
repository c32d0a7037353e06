package cpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/schedule"
)

// A pointwise group whose runs have only two or four elements, such as a Stack along the last axis, gives each lane a whole run.
// Its accesses then have short strides, and which part of a Concat an element is from is known as the kernel is written.

const shortestLine = 64 // runs

// interleaves returns the length of g's runs if it suits that, and otherwise zero.
func (t *target) interleaves(g *fuse.Group) int {
	width := g.Contiguous()
	if t.native && (width == 2 || width == 4) && g.Size > emit.LongIndex && g.WidestElement() == 4 && width*g.Cost <= schedule.BulkyCost {
		return width
	}
	return 0
}

func (t *target) sweepInterleaved(g *fuse.Group, width int) {
	s := schedule.Sweep{Name: "map", Size: g.Size / width, Inner: g.ContiguousRuns(width), Cost: width * (g.Cost + 1), Single: true}
	// The reads do not show where a Concat's parts jump. That is likely to be at the end of each line of the result.
	line := 1
	for _, size := range slices.Backward(g.Stages[len(g.Stages)-1].Node.Shape) {
		if line *= size; line >= width*shortestLine {
			break
		}
	}
	if line%width == 0 && s.Inner%(line/width) == 0 {
		s.Inner = line / width
	}
	t.Sweep(g, s, func(e *emit.Emitter, runs []emit.Run) {
		elements := make([]emit.Run, width)
		for i := range elements {
			elements[i] = emit.One(e.Combine(runs[0].At[0], width, e.Constant(i)), runs[0].Guard)
		}
		e.Write(g.Stages, elements, nil)
		e.AllowInPlace()
	})
}
