package bench

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/examples/digits/network"
	"github.com/axle/axle/nn"
)

// kinds holds the function of each kind of workload, written as a user would.
var kinds = map[string]axle.Func{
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
