package compile_test

import (
	"context"
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

// countdown is a context whose deadline passes when it has been asked so many times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestDeadlineStopsPlanningAtAnyStage(t *testing.T) {
	const layers, never = 40, 1 << 30
	g, _ := graph.Function(nodes(graph.NewParam(0, dtype.Float32, []int{side, side})), func(p []*graph.Node) []*graph.Node {
		x := p[0]
		for i := range layers {
			x = lessRowSums(x.Slice(0, 0, side-i-1).SwapLast()).SwapLast()
		}
		return nodes(x)
	}).Lower()
	whole := &countdown{t.Context(), never}
	expect.OK(t, expect.Failure(compile.Build(whole, g, cpuTarget, compile.Options{})))
	asked := never - whole.left
	if asked < 3*layers {
		t.Errorf("planning %d layers looked at the deadline %d times", layers, asked)
	}
	for left := 0; left < asked; left += 7 {
		ctx := &countdown{t.Context(), left}
		expect.Error(t, expect.Failure(compile.Build(ctx, g, cpuTarget, compile.Options{})), context.DeadlineExceeded)
		expect.Same(t, ctx.left, -1)
	}
}
