package onnx

import (
	"slices"
	"strings"

	"github.com/axle/axle"
)

// These have options that nn's layers do without: other gate functions, clipping, peepholes and ragged batches.
func init() {
	registerAll("RNN", func(c *call) []*tensor {
		return c.recur(1, 1, []string{"Tanh"}, func(u *unit, state []*tensor) []*tensor {
			return []*tensor{u.f[0](u.sums(state[0])[0])}
		})
	})
	registerAll("GRU", func(c *call) []*tensor {
		return c.recur(3, 1, []string{"Sigmoid", "Tanh"}, func(u *unit, state []*tensor) []*tensor {
			h := state[0]
			fromH := u.fromState(h, 0, 2)
			update, reset := u.f[0](u.fromInput[0].Add(fromH[0])), u.f[0](u.fromInput[1].Add(fromH[1]))
			var kept *tensor
			if c.flag("linear_before_reset") {
				kept = reset.Mul(u.fromState(h, 2, 3)[0])
			} else {
				kept = u.fromState(reset.Mul(h), 2, 3)[0]
			}
			return []*tensor{oneLess(update).Mul(u.f[1](u.fromInput[2].Add(kept))).Add(update.Mul(h))}
		})
	})
	registerAll("LSTM", func(c *call) []*tensor {
		if c.flag("input_forget") {
			c.unsupported("input_forget")
		}
		return c.recur(4, 2, []string{"Sigmoid", "Tanh", "Tanh"}, func(u *unit, state []*tensor) []*tensor {
			sums := u.sums(state[0])
			gate := func(i int, memory *tensor) *tensor {
				if u.peepholes == nil {
					return u.f[0](sums[i])
				}
				return u.f[0](sums[i].Add(u.peepholes[i].Mul(memory)))
			}
			memory := gate(2, state[1]).Mul(state[1]).Add(gate(0, state[1]).Mul(u.f[1](sums[3])))
			return []*tensor{gate(1, memory).Mul(u.unclipped[2](memory)), memory}
		})
	})
}

// unit is one direction of a recurrent layer, at one step.
type unit struct {
	hidden               int
	weights, bias        *tensor // of the state
	fromInput, peepholes []*tensor
	f, unclipped         []func(*tensor) *tensor
}

func (u *unit) gates(x *tensor) (parts []*tensor) {
	check(x.Err())
	for start := 0; start < x.Dim(-1); start += u.hidden {
		parts = append(parts, x.Slice(-1, start, start+u.hidden))
	}
	return parts
}

// fromState is what h adds to the gates [first, end).
func (u *unit) fromState(h *tensor, first, end int) []*tensor {
	first, end = first*u.hidden, end*u.hidden
	return u.gates(h.MatMul(u.weights.Slice(0, first, end).Transpose()).Add(u.bias.Slice(0, first, end)))
}

func (u *unit) sums(h *tensor) []*tensor {
	sums := u.fromState(h, 0, len(u.fromInput))
	for i, x := range u.fromInput {
		sums[i] = sums[i].Add(x)
	}
	return sums
}

// setFunctions looks up the gate functions that have no parameters.
func (u *unit) setFunctions(c *call, names []string) {
	known := map[string]func(*tensor) *tensor{"sigmoid": (*tensor).Sigmoid, "tanh": (*tensor).Tanh, "relu": (*tensor).Relu, "softplus": (*tensor).Softplus}
	for _, name := range names {
		f := known[strings.ToLower(name)]
		if f == nil {
			c.unsupported("the activation %s", name)
		}
		clipped := f
		if limit := c.floatAttr("clip", 0); c.hasAttr("clip") {
			clipped = func(x *tensor) *tensor { return f(x.Maximum(-limit).Minimum(limit)) }
		}
		u.f, u.unclipped = append(u.f, clipped), append(u.unclipped, f)
	}
}

func (c *call) recur(gates, states int, functions []string, step func(u *unit, state []*tensor) []*tensor) []*tensor {
	orders := choice(c, "direction", "forward", map[string][]int{"forward": {1}, "reverse": {-1}, "bidirectional": {1, -1}})
	names := c.textsAttr("activations", slices.Repeat(functions, len(orders))...)
	batchSecond := func(x *tensor) *tensor {
		if c.flag("layout") {
			return x.Transpose(1, 0, 2)
		}
		return x
	}
	x, hidden := batchSecond(widened(c.in(0))), c.in(2).Dim(2)
	c.require(x.Rank() == 3 && hidden > 0 && c.in(1).Dim(1) == gates*hidden && c.in(2).Dim(1) == gates*hidden,
		"X, W and R are %v, %v and %v, for %d gates", x.Shape(), c.in(1).Shape(), c.in(2).Shape(), gates)
	steps, batch := x.Dim(0), x.Dim(1)
	results := make([][]*tensor, 1+states)
	for direction, order := range orders {
		own := func(t *tensor) *tensor { return widened(t).Slice(0, direction, direction+1).Squeeze(0) }
		biases := c.full(x.DType(), 0, 2*gates*hidden)
		if c.has(3) {
			biases = own(c.in(3))
		}
		u := &unit{hidden: hidden, weights: own(c.in(2)), bias: biases.Slice(0, gates*hidden, 2*gates*hidden)}
		u.setFunctions(c, names[direction*len(functions):][:len(functions)])
		if c.has(7) {
			u.peepholes = u.gates(own(c.in(7)))
		}
		state := make([]*tensor, states)
		for i := range state {
			if state[i] = c.full(x.DType(), 0, batch, hidden); c.has(5 + i) {
				state[i] = own(batchSecond(c.in(5 + i)))
			}
		}
		rows := []*tensor{x.MatMul(own(c.in(1)).Transpose()).Add(biases.Slice(0, 0, gates*hidden)).Stride(0, order)}
		if c.has(4) {
			rows = append(rows, c.positions(steps, 0, 3).Less(c.in(4).Cast(axle.Int64).Reshape(batch, 1)).Stride(0, order))
		}
		check(rows[len(rows)-1].Err())
		last, all := axle.ScanRows(rows, func(state, row []*tensor) (next, out []*tensor) {
			u.fromInput = u.gates(row[0])
			if next = step(u, state); len(row) == 1 {
				return next, next[:1]
			}
			out = []*tensor{axle.Where(row[1], next[0], 0)}
			for i := range next {
				next[i] = axle.Where(row[1], next[i], state[i])
			}
			return next, out
		}, state...)
		check(last[0].Err())
		for i, t := range append([]*tensor{all[0].Stride(0, order)}, last...) {
			results[i] = append(results[i], t.Cast(c.arg(0).dtype))
		}
	}
	out := []*tensor{axle.Stack(1, results[0]...)}
	if c.flag("layout") {
		out[0] = out[0].Transpose(2, 0, 1, 3)
	}
	for _, state := range results[1:] {
		out = append(out, batchSecond(axle.Stack(0, state...)))
	}
	return out
}
