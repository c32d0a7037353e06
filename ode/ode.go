package ode

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/internal/support"
)

// System returns dy/dt, with y's dtype and shape, at the scalar time t. It is traced, as by axle.Jit.
//
// It may capture tensors that need no derivative. Those that need one must come through params.
type System func(t, y *axle.Tensor, params ...*axle.Tensor) *axle.Tensor

// Solve integrates f from the state y0 at times[0], and returns the state at each of the times.
// y0 is Float32 or Float64, of any shape. times is a vector of that dtype, which never falls or never rises.
//
// The solution has first and second derivatives with respect to y0, times and params. They come from the forward
// sensitivity equations, under the same tolerances, so their cost grows with the number of elements in y0 and params.
//
// If the solver fails, the states that it did not reach are NaN, and so are the derivatives. [Solution.Err] says why.
// If only the derivatives are NaN, [Solution.ForDerivatives] does.
func Solve(f System, y0, times *axle.Tensor, o Options, params ...*axle.Tensor) Solution {
	s := (&call{f, y0, times, o, slices.Clone(params)}).solve(false)
	support.WatchSolve(s.failure, func() error { return s.ForDerivatives().failure() })
	return s
}

// call is the arguments of Solve.
type call struct {
	f         System
	y0, times tensor
	options   Options
	params    []tensor
}

// solve integrates the system, with its sensitivities or alone.
func (c *call) solve(sensitivities bool) Solution {
	f, y0, times, o, params := c.f, c.y0, c.times, c.options, slices.Clone(c.params)
	op := composite.Begin("ode.Solve", &y0, &times)
	for i := range params {
		params[i] = op.Use(params[i])
	}
	dt := y0.DType()
	op.Require(f != nil, nil, "the system is nil")
	op.Require(dt == axle.Float32 || dt == axle.Float64, axle.ErrDType, "the state is %v; want float32 or float64", dt)
	op.Require(y0.Size() > 0, axle.ErrShape, "the state %v has no elements", y0.Shape())
	op.Require(times.DType() == dt, axle.ErrDType, "the times are %v, and the state is %v", times.DType(), dt)
	op.Require(times.Rank() == 1 && times.Size() > 0, axle.ErrShape, "the times have the shape %v; want a vector that begins with the start", times.Shape())
	o, err := o.withDefaults(dt)
	out := make([]tensor, 4)
	if op.Require(err == nil, nil, "%v", err) {
		in := slices.Concat(list(y0.Reshape(1, -1), times), params)
		flat := flatten(f, y0.Shape())
		p := problem{Options: o, field: flat, base: flat, varies: make([]bool, len(in))}
		all := sensitivities && !slices.ContainsFunc(in, composite.Traced)
		for i, t := range in {
			p.varies[i] = t.DType().IsFloat() && t.Size() > 0 && (all || composite.Traced(t))
		}
		if sensitivities && slices.Contains(p.varies, true) {
			out, _ = p.solveSensitivities(1, in)
			out[0] = out[0].Slice(1, 0, 1).StopGrad()
		} else {
			out = p.solver(2)(in...)
		}
		if len(out) != 4 { // a transform that fails early does not know the number of its results
			out = slices.Repeat(out[:1], 4)
		}
		out[0], out[3] = out[0].Reshape(append(times.Shape(), y0.Shape()...)...), out[3].StopGrad()
	}
	out = op.EndAll(out)
	return Solution{Y: out[0], Status: out[1], Steps: out[2], Reached: out[3], call: c}
}

// flatten returns f for a state of one row, and checks what it gives.
func flatten(f System, shape []int) field {
	return func(t, y tensor, params []tensor) tensor {
		op := composite.Begin("ode.Solve", &t, &y)
		slope := f(t, y.Reshape(shape...), slices.Clone(params)...)
		if slope == nil || composite.Unusable(slope) == nil {
			op.Require(slope != nil, nil, "the system returns nil")
			op.Require(slope.DType() == y.DType(), axle.ErrDType, "the system returns %v for a state of %v", slope.DType(), y.DType())
			op.Require(slices.Equal(slope.Shape(), shape), axle.ErrShape, "the system returns the shape %v for a state of %v", slope.Shape(), shape)
		}
		return op.End(slope.Reshape(1, -1))
	}
}
