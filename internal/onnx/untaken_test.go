package onnx_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// The importer works out sizes as it walks a graph, also one that the device will then choose not to run.
// Each of these makes t from weights and x, and would fail or never end.
func TestWhatIsNotRunNeitherFailsNorHangs(t *testing.T) {
	d := devicetest.Open(t, "cpu", axle.WithMemoryLimit(64<<20))
	asShape := func(name string) proto {
		return slices.Concat(step("Cast", name, "sizes", whole("to", 7)), step("Reshape", "x sizes", "t"))
	}
	endless := func(body ...proto) proto { return step("Loop", "_ _ w", "end", loopBody(body...)) }
	for name, nodes := range map[string]proto{
		"a bad index on the host":     slices.Concat(step("Gather", "far far", "n"), asShape("n")),
		"a bad index on the device":   slices.Concat(step("Gather", "w far", "n"), asShape("n")),
		"a bad index in an input":     slices.Concat(step("Cast", "x", "at", whole("to", 7)), step("Gather", "w at", "t")),
		"an endless loop on an input": slices.Concat(step("Loop", "_ _ x", "end", loopBody(step("Neg", "s", "t"))), step("Neg", "end", "t")),
		"a bad shape":                 step("Reshape", "x far", "t"),
		"an endless loop":             slices.Concat(endless(step("Neg", "s", "t")), asShape("end")),
		"an endless walk":             slices.Concat(endless(step("Compress", "s s", "t")), asShape("end")),
		"a vast sum":                  slices.Concat(step("Range", "none vast one", "all"), step("ReduceMax", "all", "n"), asShape("n")),
		"a vast search":               slices.Concat(step("Range", "none vast one", "all"), step("NonZero", "all", "n"), asShape("n")),
		"a vast resize":               step("Resize", "x _ _ long", "t"),
	} {
		weights := slices.Concat(weight("w", 1, raw(1)), integers("far", 9), integers("long", 1<<24), scalar("none", 7, 0), scalar("one", 7, 1), scalar("vast", 7, 1<<39))
		never := slices.Concat(step("Less", "x x", "never"), step("Cast", "never", "count", whole("to", 7)))
		for place, node := range map[string]proto{
			"a branch":             step("If", "never", "y", branches(nodes, "t", step("Identity", "x", "e"), "e")),
			"a loop of no steps":   step("Loop", "none _ x", "y", loopBody(nodes)),
			"a loop of an input's": step("Loop", "count _ x", "y", loopBody(nodes)),
			"a scan of no rows": slices.Concat(integers("nothing", 0), step("Expand", "x nothing", "rows"), step("Scan", "x rows", "y", whole("num_scan_inputs", 1),
				graphAttribute("body", input("s"), input("row"), nodes, output("t")))),
			"a loop that never goes": step("Loop", "_ never x", "y", loopBody(nodes)),
		} {
			t.Run(name+" in "+place, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				defer cancel()
				got, err := apply(ctx, d, load(t, d, modelOf(input("x"), weights, never, node, output("y"))), 5)
				expect.OK(t, err)
				expect.Same(t, got, []float32{5})
			})
		}
	}
}

// The root's derivative is NaN at a negative x, and would spoil the sum of the gradients even times zero.
func TestWhatIsNotRunAddsNothingToAGradient(t *testing.T) {
	d, root := devicetest.Open(t, "cpu"), step("Sqrt", "x", "t")
	never := slices.Concat(step("Less", "x x", "never"), scalar("none", 7, 0))
	for _, node := range []proto{
		step("If", "never", "y", branches(root, "t", step("Identity", "x", "e"), "e")),
		step("Loop", "none _ x", "y", loopBody(root)),
	} {
		m := load(t, d, modelOf(input("x"), never, node, output("y")))
		_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
			return expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": in[0]}))["y"].Sum()
		}, axle.FromSlice(d, []float32{-4}))
		expect.Same(t, devicetest.Read[float32](t, grads[0]), []float32{1})
	}
}

// A size that takes a little work on the device is still folded, so the branch stays on the device, and Grad applies.
func TestACheapSizeInABranchIsFolded(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	yes := slices.Concat(step("Sqrt", "four", "two"), step("Cast", "two", "shape", whole("to", 7)), step("Reshape", "x shape", "r"), step("Mul", "r r", "a"))
	m := load(t, d, modelOf(input("x"), weight("four", 1, raw(4)), step("ReduceSum", "x", "s"), step("Cast", "s", "c", whole("to", 9)),
		step("If", "c", "y", branches(yes, "a", step("Neg", "x", "b"), "b")), output("y")))
	_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
		return expect.Must(m.Run(t.Context(), map[string]*axle.Tensor{"x": in[0]}))["y"].Sum()
	}, axle.FromSlice(d, []float32{5, 7}))
	expect.Same(t, devicetest.Read[float32](t, grads[0]), []float32{10, 14})
}
