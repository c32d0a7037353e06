package nn

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// Cell holds the parameters of a recurrent layer. Its gates lie side by side along the last axis, in PyTorch's order.
// As in [Linear], PyTorch stores the matrices transposed.
type Cell struct {
	_ struct{}

	Input      *axle.Tensor // [in gates*hidden]
	Hidden     *axle.Tensor // [hidden gates*hidden]
	InputBias  *axle.Tensor // [gates*hidden], or nil
	HiddenBias *axle.Tensor // likewise
}

// RNN runs h = tanh(x·Input + h·Hidden + biases) over x, [steps batch in], from the state h, [batch hidden].
// It returns each step's state, [steps batch hidden], and the last. To run backward, reverse x and all with Stride(0, -1).
func RNN(x, h *axle.Tensor, cell Cell) (all, last *axle.Tensor) {
	out := cell.run("nn.RNN", 1, x, []*axle.Tensor{h}, func(x, h, _ []*axle.Tensor) []*axle.Tensor {
		return []*axle.Tensor{x[0].Add(h[0]).Tanh()}
	})
	return out[0], out[1]
}

// GRU is [RNN] with three gates: reset, update and new. The reset gate applies after the product with Hidden.
func GRU(x, h *axle.Tensor, cell Cell) (all, last *axle.Tensor) {
	out := cell.run("nn.GRU", 3, x, []*axle.Tensor{h}, func(x, h, state []*axle.Tensor) []*axle.Tensor {
		reset, update := x[0].Add(h[0]).Sigmoid(), x[1].Add(h[1]).Sigmoid()
		fresh := x[2].Add(reset.Mul(h[2])).Tanh()
		return []*axle.Tensor{fresh.Add(update.Mul(state[0].Sub(fresh)))}
	})
	return out[0], out[1]
}

// LSTM is [RNN] with a memory c, shaped like h, and four gates: input, forget, cell and output.
func LSTM(x, h, c *axle.Tensor, cell Cell) (all, lastH, lastC *axle.Tensor) {
	out := cell.run("nn.LSTM", 4, x, []*axle.Tensor{h, c}, func(x, h, state []*axle.Tensor) []*axle.Tensor {
		gate := func(i int) *axle.Tensor { return x[i].Add(h[i]) }
		c := gate(1).Sigmoid().Mul(state[1]).Add(gate(0).Sigmoid().Mul(gate(2).Tanh()))
		return []*axle.Tensor{gate(3).Sigmoid().Mul(c.Tanh()), c}
	})
	return out[0], out[1], out[2]
}

// run returns every step's h, and then the last state. step gets what x and h add to each gate.
func (c Cell) run(name string, gates int, x *axle.Tensor, state []*axle.Tensor, step func(x, h, state []*axle.Tensor) []*axle.Tensor) []*axle.Tensor {
	op := composite.Begin(name, &x, &c.Input, &c.Hidden)
	dt, hidden := x.DType(), c.Hidden.Dim(0)
	take := func(name string, t *axle.Tensor, shape ...int) *axle.Tensor {
		op.Require(t.DType() == dt, axle.ErrDType, "%s is %v, and x is %v", name, t.DType(), dt)
		op.Require(slices.Equal(t.Shape(), shape), axle.ErrShape, "%s is %v; want %v", name, t.Shape(), shape)
		return widen(op, name, t)
	}
	op.Require(x.Rank() == 3, axle.ErrShape, "x is %v; want [steps batch in]", x.Shape())
	c.Input, c.Hidden = take("Input", c.Input, x.Dim(2), gates*hidden), take("Hidden", c.Hidden, hidden, gates*hidden)
	for _, bias := range []**axle.Tensor{&c.InputBias, &c.HiddenBias} {
		if *bias != nil {
			*bias = take("a bias", op.Use(*bias), gates*hidden)
		}
	}
	for i, s := range state {
		state[i] = take("the state", op.Use(s), x.Dim(1), hidden)
	}
	if x = widen(op, "x", x); !op.Require(hidden > 0, axle.ErrShape, "the state has no features") {
		return op.EndAll(make([]*axle.Tensor, 1+len(state)))
	}
	split := func(t *axle.Tensor) (parts []*axle.Tensor) {
		for i := range gates {
			parts = append(parts, t.Slice(1, i*hidden, (i+1)*hidden))
		}
		return parts
	}
	last, all := axle.ScanRows([]*axle.Tensor{Linear(x, c.Input, c.InputBias)}, func(state, row []*axle.Tensor) (next, out []*axle.Tensor) {
		next = step(split(row[0]), split(Linear(state[0], c.Hidden, c.HiddenBias)), state)
		return next, next[:1]
	}, state...)
	if len(all) == 0 { // the scan failed before it could trace a step
		all = last[:1]
	}
	results := slices.Concat(all, last)
	for i, r := range results {
		results[i] = r.Cast(dt)
	}
	return op.EndAll(results)
}
