package axle_test

import (
	"fmt"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/expect"
)

// BenchmarkScaling takes a graph from its first op to its result on a new device, at a usual size and at ten times that.
func BenchmarkScaling(b *testing.B) {
	type graph = func(x *axle.Tensor, n int) *axle.Tensor
	chain := func(x *axle.Tensor, n int) *axle.Tensor {
		for range n / 2 {
			x = x.Mul(x).Sub(0.5)
		}
		return x
	}
	layers := func(x *axle.Tensor, n int) *axle.Tensor {
		for y := x; ; n -= 4 {
			y = y.Add(y.MatMul(x).Softmax(-1).Mul(0.5))
			if n <= 0 {
				return y
			}
		}
	}
	branches := func(x *axle.Tensor, n int) (all []*axle.Tensor) {
		for i := range n / 2 {
			all = append(all, x.Mul(i+2))
		}
		return all
	}
	sum := func(x *axle.Tensor, n int) *axle.Tensor {
		for _, y := range branches(x, n) {
			x = x.Add(y)
		}
		return x
	}
	concat := func(x *axle.Tensor, n int) *axle.Tensor { return axle.Concat(0, branches(x, 2*n)...) }
	for _, shape := range []struct {
		name string
		graph
	}{{"chain", chain}, {"layers", layers}, {"sum", sum}, {"concat", concat}} {
		for _, way := range []struct {
			name string
			graph
		}{
			{"eager", shape.graph},
			{"Jit", func(x *axle.Tensor, n int) *axle.Tensor {
				return axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{shape.graph(in[0], n)} })(x)[0]
			}},
			{"Grad", func(x *axle.Tensor, n int) *axle.Tensor {
				_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return shape.graph(in[0], n).Square().Sum() }, x)
				return grads[0]
			}},
		} {
			for _, n := range []int{1000, 10000} {
				b.Run(fmt.Sprint(shape.name, "/", way.name, "/", n), func(b *testing.B) {
					for b.ReportAllocs(); b.Loop(); {
						d := expect.Must(axle.Open("cpu"))
						expect.OK(b, axle.Eval(b.Context(), way.graph(axle.FromSlice(d, make([]float32, 256), 16, 16), n)))
						expect.OK(b, d.Close())
					}
				})
			}
		}
	}
}
