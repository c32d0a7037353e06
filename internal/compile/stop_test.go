package compile_test

import (
	"context"
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

func TestDeadlineStopsPlanningAtAnyStage(t *testing.T) {
	const layers, never = 40, 1 << 30
	g, _ := graph.Function(nodes(graph.NewParam(0, dtype.Float32, []int{side, side})), func(p []*graph.Node) []*graph.Node {
		x := p[0]
		for i := range layers {
			x = lessRowSums(x.Slice(0, 0, side-i-1).SwapLast()).SwapLast()
		}
		return nodes(x)
	}).Lower()
	whole := &expect.Countdown{Context: t.Context(), Left: never}
	expect.OK(t, expect.Failure(compile.Build(whole, g, cpuTarget, compile.Options{})))
	asked := never - whole.Left
	if asked < 3*layers {
		t.Errorf("planning %d layers looked at the deadline %d times", layers, asked)
	}
	for left := 0; left < asked; left += 7 {
		ctx := &expect.Countdown{Context: t.Context(), Left: left}
		expect.Error(t, expect.Failure(compile.Build(ctx, g, cpuTarget, compile.Options{})), context.DeadlineExceeded)
		expect.Same(t, ctx.Left, -1)
	}
}
