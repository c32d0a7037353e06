package main

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
)

type tensor = axle.Tensor

// chooser makes the seeded choices of a random program, and its inputs.
type chooser struct {
	*rand.Rand
	device *axle.Device
	inputs []*tensor
}

// function is a random program's result as a function of the chooser's inputs.
type function func(in ...*tensor) *tensor

func oneOf[T any](c *chooser, choices ...T) T { return choices[c.IntN(len(choices))] }

// side is a length at or beside one where some schedule changes.
func (c *chooser) side(most int) int {
	sides := []int{1, 2, 3, 4, 8, 9, 16, 31, 32, 64, 101, 128, 257, 384, 512, 1024, 4100, 9001, 33000, 300_000}
	return oneOf(c, slices.DeleteFunc(sides, func(n int) bool { return n > max(most, 1) })...)
}

// shape has three axes, and at most so many elements.
func (c *chooser) shape(most int) []int {
	shape := make([]int, 3)
	for _, axis := range c.Perm(3) {
		shape[axis] = c.side(most)
		most /= shape[axis]
	}
	return shape
}

func (c *chooser) float() axle.DType {
	return oneOf(c, axle.Float32, axle.Float32, axle.Float32, axle.Float16, axle.BFloat16, axle.Float64)
}

// stored returns an evaluated tensor. A function that captures it has it as a constant.
func (c *chooser) stored(dt axle.DType, shape ...int) *tensor {
	t := axle.Full(c.device, axle.Uint16, 1, shape...).Cast(dt) // the cast hides that its elements are all equal
	_ = axle.Eval(context.Background(), t)                      // an error stays in t
	return t
}

// input adds an argument.
func (c *chooser) input(dt axle.DType, shape ...int) {
	c.inputs = append(c.inputs, c.stored(dt, shape...))
}

// run evaluates f under Jit, and at times its gradient for the first input instead.
func (c *chooser) run(ctx context.Context, f function) error {
	gradient := c.IntN(4) == 0 && c.inputs[0].DType().IsFloat()
	return axle.Eval(ctx, axle.Jit(func(in ...*tensor) []*tensor {
		if !gradient {
			return []*tensor{f(in...)}
		}
		_, grads := axle.Grad(func(x ...*tensor) *tensor {
			return f(append(x[:1:1], in[1:]...)...).Cast(axle.Float32).Square().Sum()
		}, in[0])
		return grads
	})(c.inputs...)...)
}

var opFamilies = []struct {
	name  string
	count int
	make  func(*chooser) function
}{
	{"chains", 400, chain},
	{"transposes", 20, transposition},
	{"integers", 24, integers},
	{"matmul", 240, matMul},
	{"convolution", 90, convolution},
	{"attention", 80, attention},
	{"spelled-out attention", 30, spelledOutAttention},
	{"recurrences", 30, recurrence},
}

// chain applies a few ops to a tensor of three axes.
func chain(c *chooser) function {
	c.input(c.float(), c.shape(1<<(10+c.IntN(17)))...)
	return func(in ...*tensor) *tensor {
		x := in[0]
		for range 1 + c.IntN(3) {
			x = c.step(x)
		}
		return x
	}
}

func (c *chooser) step(x *tensor) *tensor {
	axis := c.IntN(3)
	length := x.Dim(axis)
	return oneOf(c,
		func() *tensor { return x.Transpose(c.Perm(3)...) },
		func() *tensor { return x.Mul(x.Tanh()).Add(0.3) },
		func() *tensor { return x.Exp().Square().Slice(axis, 0, 1+length/8) },
		func() *tensor { return x.Sum(axis).Unsqueeze(axis) },
		func() *tensor { return x.Max(0, 2).Reshape(1, -1, 1) },
		func() *tensor { return x.Softmax(axis) },
		func() *tensor { return x.Softmax(-1) },
		func() *tensor { return x.LogSumExp(-1).Unsqueeze(-1) },
		func() *tensor { return nn.LayerNorm(x, c.stored(x.DType(), x.Dim(2)), nil, 1e-5) },
		func() *tensor { return x.CumSum(axis) },
		func() *tensor { return x.Pad(axis, c.IntN(3)*4, c.IntN(70), oneOf(c, 0, 2)) },
		func() *tensor {
			return axle.Concat(axis, slices.Repeat([]*tensor{x.Slice(axis, 0, 1), x.Neg()}, 1+c.IntN(3))...)
		},
		func() *tensor { return x.Take(c.stored(axle.Int32, c.side(2*length)), axis) },
		func() *tensor { return x.UpdateSlice(axis, c.stored(axle.Int32), x.Slice(axis, 0, 1).Neg()) },
		func() *tensor { return x.Cast(c.float()) },
		func() *tensor { return x.Sub(x.ArgMax(axis).Unsqueeze(axis).Cast(x.DType())) },
	)()
}

func transposition(c *chooser) function {
	c.input(c.float(), oneOf(c, 1, 5), oneOf(c, 100, 1024), oneOf(c, 200, 777))
	return func(in ...*tensor) *tensor { return in[0].Transpose(0, 2, 1) }
}

func integers(c *chooser) function {
	dt := oneOf(c, axle.Int8, axle.Uint8, axle.Int16, axle.Int32, axle.Uint32, axle.Int64)
	shape := c.shape(1 << 16)
	c.input(dt, shape...)
	c.input(dt, shape...)
	return func(in ...*tensor) *tensor {
		x, y := in[0], in[1]
		x = oneOf(c, x.Div(y), x.Mod(y), x.ShiftLeft(y), x.ShiftRight(3), x.ShiftRight(y), x.Abs().Maximum(y))
		return oneOf(c, x, x.Cast(axle.Float16).Bitcast(axle.Int16), x.Cast(axle.Float64).Cast(dt), x.Less(y).Max(1), x.Prod(2), x.Sort(2))
	}
}

// matMul multiplies by an input, a constant or quantised weights, either of which may be transposed.
func matMul(c *chooser) function {
	dt, sides := c.float(), c.shape(1<<(4+c.IntN(32)))
	batch, m, k, n := oneOf(c, 1, 1, 1, 6, 64), sides[0], sides[1], sides[2]
	kind := oneOf(c, "input", "input", "constant", "quantised", "integer")
	if kind == "integer" {
		dt = axle.Int8
	}
	turnLeft, turnRight := c.IntN(4) == 0, c.IntN(2) == 0
	turned := func(turn bool, rows, columns int) []int {
		if turn {
			return []int{columns, rows}
		}
		return []int{rows, columns}
	}
	c.input(dt, append([]int{batch}, turned(turnLeft, m, k)...)...)
	c.input(dt, append([]int{batch}, turned(turnRight, k, n)...)...)
	return func(in ...*tensor) *tensor {
		x, y := in[0], in[1]
		switch kind {
		case "constant":
			y = c.stored(dt, 1, y.Dim(1), y.Dim(2))
		case "quantised":
			y = c.stored(oneOf(c, axle.Int8, axle.Int4), 1, y.Dim(1), y.Dim(2)).Cast(dt).Mul(c.stored(dt, y.Dim(2)))
		case "integer":
			x, y = x.Cast(axle.Int32).Sub(3), y.Cast(axle.Int32)
		}
		if turnLeft {
			x = x.Transpose(0, 2, 1)
		}
		if turnRight {
			y = y.Transpose(0, 2, 1)
		}
		if kind == "integer" || c.IntN(2) == 0 {
			return x.MatMul(y)
		}
		return nn.GELU(x.MatMul(y).Add(c.stored(dt, n)))
	}
}

func convolution(c *chooser) function {
	dt, side := oneOf(c, axle.Float32, axle.Float32, axle.Float16), oneOf(c, 7, 28, 112)
	ins, outs, window := oneOf(c, 3, 16, 64, 256), oneOf(c, 4, 32, 64), oneOf(c, 1, 3, 3, 5)
	c.input(dt, oneOf(c, 1, 8), ins, side, side)
	return func(in ...*tensor) *tensor {
		sliding := nn.Sliding{Stride: []int{oneOf(c, 1, 1, 2)}, Pad: []int{window / 2}}
		weights := c.stored(dt, outs, ins, window, window)
		if c.IntN(3) == 0 {
			weights = c.stored(axle.Int8, weights.Shape()...).Cast(dt).Mul(0.1)
		}
		y := nn.Conv(in[0], weights, c.stored(dt, outs), 1, sliding).Relu()
		return oneOf(c,
			y,
			nn.MaxPool(y, []int{3, 3}, nn.Sliding{Stride: []int{2}, Pad: []int{1}}),
			nn.ConvTranspose(y, weights, nil, 1, sliding),
		)
	}
}

// attentionInputs adds queries, keys and values, and returns the lengths of the first two.
func (c *chooser) attentionInputs(heads, shared int) (queries, keys int) {
	dt, batch, features := c.float(), oneOf(c, 1, 4), oneOf(c, 8, 32, 64, 80, 128, 160)
	queries, keys = oneOf(c, 1, 1, 4, 37, 128, 1000), oneOf(c, 16, 37, 128, 1000, 40000)
	c.input(dt, batch, heads, queries, features)
	c.input(dt, batch, shared, keys, features)
	c.input(dt, batch, shared, keys, features)
	return queries, keys
}

func attention(c *chooser) function {
	queries, keys := c.attentionInputs(8, oneOf(c, 8, 8, 2))
	return func(in ...*tensor) *tensor {
		mask := oneOf(c, nil, nil, c.stored(axle.Uint8, keys).Cast(axle.Bool), c.stored(in[0].DType(), queries, keys))
		return nn.Attention(in[0], in[1], in[2], nn.AttentionOptions{Mask: mask, Causal: c.IntN(2) == 0}).Transpose(0, 2, 1, 3)
	}
}

// spelledOutAttention is as exporters write it.
func spelledOutAttention(c *chooser) function {
	_, keys := c.attentionInputs(4, 4)
	return func(in ...*tensor) *tensor {
		scores := in[0].MatMul(in[1].Transpose(0, 1, 3, 2).Mul(0.3)).Add(c.stored(in[0].DType(), keys))
		if c.IntN(2) == 0 {
			scores = axle.Where(c.stored(axle.Uint8, keys).Cast(axle.Bool), math.Inf(-1), scores)
		}
		weights := scores.Softmax(-1)
		if c.IntN(2) == 0 {
			weights = axle.Where(weights.IsNaN(), 0, weights)
		}
		return weights.MatMul(in[2])
	}
}

// recurrence is a loop over a state of any size.
func recurrence(c *chooser) function {
	width := oneOf(c, 3, 40, 300, 5000, 200_000)
	dt := c.float()
	c.input(dt, width)
	return func(in ...*tensor) *tensor {
		dense := c.IntN(2) == 0 && width <= 300
		matrix := c.stored(dt, oneOf(c, 1, 8)*width, min(width, 300))
		_, stacks := axle.Scan(oneOf(c, 10, 5000), func(carry []*tensor) (next, out []*tensor) {
			x := carry[0].Sin()
			if dense {
				x = matrix.MatMul(x).Slice(0, 0, width)
			}
			return []*tensor{x}, []*tensor{x.Sum().Mul(2).Add(1).Div(3), carry[0]}
		}, in[0])
		return oneOf(c, stacks...)
	}
}
