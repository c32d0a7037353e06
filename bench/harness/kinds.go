package harness

import (
	"context"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/examples/digits/network"
	"github.com/axle/axle/nn"
	"github.com/axle/axle/xla"
)

// Kinds holds the function of each kind of workload, written as a user would.
var Kinds = map[string]axle.Func{
	"copy": func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Neg()) }, // the sign, so that no library can skip it
	"add":  func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Add(in[1])) },
	"chain": func(in ...*axle.Tensor) []*axle.Tensor {
		x, y := in[0], in[1]
		return one(x.Mul(y).Add(0.5).Tanh().Mul(x).Sub(y).Abs().Add(1).Sqrt())
	},
	"exp":        func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Exp()) },
	"tanh":       func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Tanh()) },
	"row_sum":    func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Sum(-1)) },
	"column_sum": func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Sum(0)) },
	"softmax":    func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Softmax(-1)) },
	"layer_norm": func(in ...*axle.Tensor) []*axle.Tensor {
		return one(nn.LayerNorm(in[0], in[1], in[2], 1e-5))
	},
	"transpose": func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Transpose(1, 0)) },
	"matmul":    func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].MatMul(in[1])) },
	"matmul_tn": func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].Transpose().MatMul(in[1])) },
	"matmul_nt": func(in ...*axle.Tensor) []*axle.Tensor { return one(in[0].MatMul(in[1].Transpose())) },
	"attention": func(in ...*axle.Tensor) []*axle.Tensor {
		return one(nn.Attention(in[0], in[1], in[2], nn.AttentionOptions{}))
	},
	"causal_attention": func(in ...*axle.Tensor) []*axle.Tensor {
		return one(nn.Attention(in[0], in[1], in[2], nn.AttentionOptions{Causal: true}))
	},
	"digits_step": func(in ...*axle.Tensor) []*axle.Tensor {
		state, batch := in[:len(in)-2], in[len(in)-2:]
		out := network.Step(slices.Concat(batch, state)...)
		return append(out[1:], out[0])
	},
}

func one(t *axle.Tensor) []*axle.Tensor { return []*axle.Tensor{t} }

// unjitted makes the functions of the kinds that cannot be under Jit. A nil result fails the wait.
var unjitted = map[string]func() axle.Func{
	"module": func() axle.Func {
		var exe *xla.Executable
		return func(in ...*axle.Tensor) []*axle.Tensor {
			if exe == nil {
				text, _ := xla.Export(Kinds["chain"], in...)
				exe, _ = xla.Compile(in[0].Device(), text)
			}
			out, err := exe.Run(context.Background(), in...)
			if err != nil {
				return one(nil)
			}
			return out
		}
	},
	"upload": func() axle.Func {
		var host []float32
		return func(in ...*axle.Tensor) []*axle.Tensor {
			if host == nil {
				host, _ = axle.Read[float32](in[0]) // a failure shows as a disagreement
			}
			return one(axle.FromSlice(in[0].Device(), host))
		}
	},
	// The first call, whose result is checked and not timed, puts back what it read.
	"download": func() axle.Func {
		calls := 0
		return func(in ...*axle.Tensor) []*axle.Tensor {
			host, err := axle.Read[float32](in[0])
			if err != nil {
				return one(nil)
			}
			if calls++; calls == 1 {
				return one(axle.FromSlice(in[0].Device(), host))
			}
			return nil
		}
	},
}
