package compile_test

import (
	"reflect"
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
)

// The graphs differ in one small thing each, which a memo must not overlook.
func TestAMemoChangesNoPlan(t *testing.T) {
	exp := func(x *graph.Node) *graph.Node { return x.Apply(graph.Exp) }
	squareOfStored := func(dt dtype.T) func(x, _ *graph.Node) []*graph.Node {
		return func(x, _ *graph.Node) []*graph.Node {
			x = x.Cast(dt).Cast(dtype.Int32)
			return nodes(x, x.MatMul(x))
		}
	}
	padByStored := func(v float64) func(x, _ *graph.Node) []*graph.Node {
		return func(x, _ *graph.Node) []*graph.Node {
			border := x.Slice(0, 0, 1).Number(v)
			return nodes(border, graph.Join(0, border, x))
		}
	}
	functions := []func(x, y *graph.Node) []*graph.Node{
		func(x, y *graph.Node) []*graph.Node { return nodes(x.Sub(y)) },
		func(x, y *graph.Node) []*graph.Node { return nodes(y.Sub(x)) },
		func(x, _ *graph.Node) []*graph.Node { return nodes(x.Sub(x)) },
		func(x, y *graph.Node) []*graph.Node { return nodes(x.Sub(y.Scale(3))) },
		func(x, y *graph.Node) []*graph.Node { return nodes(x.Sub(y.Scale(5))) },
		func(x, _ *graph.Node) []*graph.Node { return nodes(x.Reduce(graph.Sum, 0)) },
		func(x, _ *graph.Node) []*graph.Node { return nodes(x.Reduce(graph.Sum, 1)) },
		func(x, _ *graph.Node) []*graph.Node { return nodes(x.Reduce(graph.Sum, 0, 1)) },
		func(x, _ *graph.Node) []*graph.Node { return nodes(x.Slice(0, 1, 9)) },
		func(x, _ *graph.Node) []*graph.Node { return nodes(x.Slice(0, 2, 10)) },
		func(x, _ *graph.Node) []*graph.Node { return nodes(exp(x).Mul(exp(x)).Add(exp(x))) },
		func(x, _ *graph.Node) []*graph.Node { return nodes(exp(x).Mul(exp(x)).Add(exp(x)), exp(x)) },
		func(x, y *graph.Node) []*graph.Node { return nodes(x.MatMul(y).MatMul(y).MatMul(y).MatMul(x)) },
		func(x, y *graph.Node) []*graph.Node { return nodes(x.MatMul(y).MatMul(y.SwapLast())) },
		func(x, y *graph.Node) []*graph.Node { return nodes(graph.Join(1, x, y, y, x, y, x)) },
		squareOfStored(dtype.Int8), squareOfStored(dtype.Int16), // a CPU multiplies only the first as floats
		padByStored(0), padByStored(3),
	}
	for _, target := range []*hardware.Target{cpuTarget, gpuTarget} {
		memo := schedule.NewMemo()
		for _, n := range []int{96, 600} {
			like := graph.NewParam(0, dtype.Float32, []int{n, n})
			for i, f := range functions {
				for fixed := range 3 {
					g := graph.Function([]*graph.Node{like, like}, func(p []*graph.Node) []*graph.Node { return f(p[0], p[1]) })
					g.ConstParams = fixed
					g, _ = g.Lower()
					want, _ := compile.Build(t.Context(), g, target, compile.Options{})
					got, _ := compile.Build(t.Context(), g, target, compile.Options{Options: schedule.Options{Memo: memo}})
					again, _ := compile.Build(t.Context(), g, target, compile.Options{Options: schedule.Options{Memo: memo}})
					if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(again, want) {
						t.Fatalf("function %d of side %d with %d fixed:\n%v\nand then\n%v\nwant\n%v", i, n, fixed, got, again, want)
					}
					if again.Steps[0].Kernel != got.Steps[0].Kernel {
						t.Fatalf("function %d was scheduled twice", i)
					}
				}
			}
		}
	}
}
