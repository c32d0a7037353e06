package onnx

import (
	"cmp"
	"slices"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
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
	registerAll("LSTM", lstmOp)
	registerAll(microsoft+"DynamicQuantizeLSTM", lstmOp)
	for name, each := range map[string]int{"RNN": 1, "GRU": 2, "LSTM": 3, microsoft + "DynamicQuantizeLSTM": 3} {
		checkAtLoad(func(c *call) {
			names, wanted := c.textsAttr("activations"), each*len(c.directions())
			// RNN's default is two, whatever the direction.
			c.require(names == nil || len(names) == wanted || each == 1 && len(names) == 2, "there are %d activations, not %d", len(names), wanted)
			c.gateFunctions(names)
		}, name)
	}
}

func lstmOp(c *call) []*tensor {
	return c.recur(4, 2, []string{"Sigmoid", "Tanh", "Tanh"}, func(u *unit, state []*tensor) []*tensor {
		sums := u.sums(state[0])
		gate := func(i int, memory *tensor) *tensor {
			if u.peepholes == nil {
				return u.f[0](sums[i])
			}
			return u.f[0](sums[i].Add(u.peepholes[i].Mul(memory)))
		}
		input, forget := gate(0, state[1]), gate(2, state[1])
		if c.flag("input_forget") {
			forget = oneLess(input)
		}
		memory := forget.Mul(state[1]).Add(input.Mul(u.f[1](sums[3])))
		return []*tensor{gate(1, memory).Mul(u.unclipped[2](memory)), memory}
	})
}

// recurrentWeights returns W and R, and what is done to a value before it is multiplied by either.
func (c *call) recurrentWeights() (w, r *tensor, operand func(*tensor) *tensor) {
	if c.domain == "" {
		return c.in(1), c.in(2), func(x *tensor) *tensor { return x }
	}
	dequantised := func(i, scale int) *tensor {
		byRow := func(i int) *tensor { return c.in(i).Cast(axle.Float32).Reshape(c.in(i).Dim(0), -1, 1) }
		return c.in(i).Transpose(0, 2, 1).Cast(axle.Float32).Sub(byRow(scale + 1)).Mul(byRow(scale))
	}
	return dequantised(1, 8), dequantised(2, 10), func(x *tensor) *tensor {
		steps, scale := c.inSteps(x)
		return steps.Cast(axle.Float32).Mul(scale)
	}
}

// unit is one direction of a recurrent layer, at one step.
type unit struct {
	hidden               int
	weights, bias        *tensor // of the state
	fromInput, peepholes []*tensor
	operand              func(*tensor) *tensor
	f, unclipped         []func(*tensor) *tensor
}

func (u *unit) gates(x *tensor) (parts []*tensor) {
	checkUsable(x)
	for start := 0; start < x.Dim(-1); start += u.hidden {
		parts = append(parts, x.Slice(-1, start, start+u.hidden))
	}
	return parts
}

// fromState is what h adds to the gates [first, end).
func (u *unit) fromState(h *tensor, first, end int) []*tensor {
	first, end = first*u.hidden, end*u.hidden
	return u.gates(u.operand(h).MatMul(u.weights.Slice(0, first, end).Transpose()).Add(u.bias.Slice(0, first, end)))
}

func (u *unit) sums(h *tensor) []*tensor {
	sums := u.fromState(h, 0, len(u.fromInput))
	for i, x := range u.fromInput {
		sums[i] = sums[i].Add(x)
	}
	return sums
}

// gateFunctions looks up the named functions. Those that have parameters take the node's in turn.
func (c *call) gateFunctions(names []string) (all []func(*tensor) *tensor) {
	alphas, betas := c.floatsAttr("activation_alpha"), c.floatsAttr("activation_beta")
	next := func(list *[]float64) (a *attribute) {
		if len(*list) > 0 {
			a, *list = fraction((*list)[0]), (*list)[1:]
		}
		return a
	}
	known := []string{"Sigmoid", "Tanh", "Relu", "Softplus", "Softsign", "LeakyRelu", "ThresholdedRelu", "Elu", "HardSigmoid", "Affine", "ScaledTanh"}
	for _, name := range names {
		i := slices.IndexFunc(known, func(op string) bool { return strings.EqualFold(op, name) })
		if i < 0 {
			c.unsupported("the activation %.100q", name)
		}
		op, given := known[i], attributes{}
		switch op {
		case "Affine", "ScaledTanh": // which are no operators
			alpha, beta := cmp.Or(next(&alphas), fraction(1)).floats[0], cmp.Or(next(&betas), fraction(float64(ints.Bit(op != "Affine")))).floats[0]
			all = append(all, func(x *tensor) *tensor {
				if op == "Affine" {
					return x.Mul(alpha).Add(beta)
				}
				return x.Mul(beta).Tanh().Mul(alpha)
			})
			continue
		case "HardSigmoid":
			given["alpha"], given["beta"] = next(&alphas), next(&betas)
		case "LeakyRelu", "ThresholdedRelu", "Elu":
			given["alpha"] = next(&alphas)
		}
		all = append(all, func(x *tensor) *tensor { return c.as(op, given, x)[0] })
	}
	return all
}

func (u *unit) setFunctions(c *call, functions []func(*tensor) *tensor) {
	u.unclipped = functions
	for _, f := range functions {
		clipped := f
		if limit := c.floatAttr("clip", 0); c.hasAttr("clip") {
			clipped = func(x *tensor) *tensor { return f(x.Maximum(-limit).Minimum(limit)) }
		}
		u.f = append(u.f, clipped)
	}
}

// directions returns the step of each pass along the sequence.
func (c *call) directions() []int {
	return choice(c, "direction", "forward", map[string][]int{"forward": {1}, "reverse": {-1}, "bidirectional": {1, -1}})
}

func (c *call) recur(gates, states int, functions []string, step func(u *unit, state []*tensor) []*tensor) []*tensor {
	orders := c.directions()
	named := c.gateFunctions(c.textsAttr("activations", slices.Repeat(functions, len(orders))...))
	batchSecond := func(x *tensor) *tensor {
		if c.flag("layout") {
			return x.Transpose(1, 0, 2)
		}
		return x
	}
	w, r, operand := c.recurrentWeights()
	x, hidden := batchSecond(widened(c.in(0))), c.intAttr("hidden_size", r.Dim(2))
	c.require(x.Rank() == 3 && hidden > 0 && r.Dim(2) == hidden && w.Dim(0) == len(orders) && w.Dim(1) == gates*hidden && r.Dim(1) == gates*hidden,
		"X, W and R are %v, %v and %v, for %d gates of size %d", x.Shape(), w.Shape(), r.Shape(), gates, hidden)
	steps, batch := x.Dim(0), x.Dim(1)
	results := make([][]*tensor, 1+states)
	for direction, order := range orders {
		own := func(t *tensor) *tensor { return widened(t).Slice(0, direction, direction+1).Squeeze(0) }
		biases := c.full(x.DType(), 0, 2*gates*hidden)
		if c.has(3) {
			biases = own(c.in(3))
		}
		u := &unit{hidden: hidden, operand: operand, weights: own(r), bias: biases.Slice(0, gates*hidden, 2*gates*hidden)}
		u.setFunctions(c, named[direction*len(functions):][:len(functions)])
		if c.has(7) {
			u.peepholes = u.gates(own(c.in(7)))
		}
		state := make([]*tensor, states)
		for i := range state {
			state[i] = c.full(x.DType(), 0, batch, hidden)
			if c.has(5 + i) {
				state[i] = own(batchSecond(c.in(5 + i)))
			}
		}
		rows := []*tensor{operand(x).MatMul(own(w).Transpose()).Add(biases.Slice(0, 0, gates*hidden)).Stride(0, order)}
		if c.has(4) {
			rows = append(rows, c.positions(steps, 0, 3).Less(c.in(4).Cast(axle.Int64).Reshape(batch, 1)).Stride(0, order))
		}
		checkUsable(rows[len(rows)-1])
		last, all := axle.ScanRows(rows, func(state, row []*tensor) (next, out []*tensor) {
			u.fromInput = u.gates(row[0])
			next = step(u, state)
			if len(row) == 1 {
				return next, next[:1]
			}
			out = []*tensor{axle.Where(row[1], next[0], 0)}
			for i := range next {
				next[i] = axle.Where(row[1], next[i], state[i])
			}
			return next, out
		}, state...)
		checkUsable(last[0])
		// The operator's text does not say what the last state of an empty sequence is. ONNX Runtime's is zero.
		for i := range last {
			if c.has(4) {
				last[i] = axle.Where(c.in(4).Reshape(batch, 1).Greater(0), last[i], 0)
			}
		}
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
