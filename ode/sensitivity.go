package ode

import (
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ops/composite"
)

// Derivatives come from the forward sensitivity equations. For each element p of the first state and the parameters,
// s = ∂y/∂p obeys ds/dt = ∂f/∂y·s + ∂f/∂p, and is integrated beside y as further rows of the state.
//
// Their errors count in the choice of steps, since steps that suit y alone can be far too long for s: y may be at rest.
// The adjoint method would cost less with many parameters, but it runs the system backward, where a stable one is
// unstable, or else keeps every step, and a kernel cannot allocate.

// solver returns integrate with so many orders of derivative.
func (p problem) solver(orders int) axle.Func {
	if orders == 0 || !slices.Contains(p.varies, true) {
		return p.opaque
	}
	return axle.CustomGrad(p.opaque, func(in, out, grads []tensor) []tensor { return p.pullBack(orders, in, out[0], grads[0]) })
}

// opaque is integrate with no derivative. It says so in terms of the system, which the error of a While would not.
func (p problem) opaque(in ...tensor) []tensor {
	out := p.integrate(in...)
	out[0] = axle.CustomGrad(func(states ...tensor) []tensor { return states }, func(_, _, _ []tensor) []tensor {
		return list(composite.Fail("ode.Solve", fault.New(axle.ErrUnsupported,
			"a tensor that the system captures has no derivative, so pass that one in params; if it captures none, this derivative is of third order, and the limit is two")))
	})(out[0])[0]
	return out
}

// solveSensitivities integrates the state and its sensitivities, and returns the lengths of their directions too.
func (p problem) solveSensitivities(orders int, in []tensor) (solved, scales []tensor) {
	y0, varied := in[0], p.variedArguments()
	directions, scales := basis(in, varied)
	first := axle.Full(y0.Device(), y0.DType(), 0, directions[0].Dim(0)*y0.Dim(0), y0.Dim(1))
	if varied[0] == 0 {
		first = directions[0].Reshape(first.Shape()...)
	}
	wider := p.withSensitivities(y0.Dim(0), varied, len(in))
	return wider.solver(orders - 1)(slices.Concat(list(axle.Concat(0, y0, first)), in[1:], directions)...), scales
}

// pullBack returns the gradients of the arguments from that of the states.
func (p problem) pullBack(orders int, in []tensor, states, grad tensor) []tensor {
	y0, times, params, varied := in[0], in[1], in[2:], p.variedArguments()
	count := 0
	for _, i := range varied {
		count += in[i].Size()
	}
	solved, scales := p.solveSensitivities(orders, in)
	sensitivities := solved[0].Slice(1, y0.Dim(0), math.MaxInt).Reshape(times.Size(), count, -1)
	total := sensitivities.Mul(grad.Reshape(times.Size(), 1, -1)).Sum(0, 2)

	grads, at := make([]tensor, len(in)), 0
	for i, argument := range varied {
		x := in[argument]
		grads[argument] = total.Slice(0, at, at+x.Size()).Cast(x.DType()).Reshape(x.Shape()...).Div(scales[i])
		at += x.Size()
	}
	if p.varies[1] {
		// A later output time moves that state along its slope. A later start is a first state that is further back.
		slopes := axle.Map(func(row ...tensor) []tensor { return list(p.field(row[0], row[1], params)) })(times, states)[0]
		ofStart := slopes.Index(0, 0).Mul(grads[0]).Sum().Reshape(1).Pad(0, 0, times.Size()-1, 0)
		grads[1] = slopes.Mul(grad).Sum(1, 2).Sub(ofStart)
	}
	return grads
}

// variedArguments lists those that need sensitivities. The start time's derivative comes from the first state's.
func (p problem) variedArguments() (varied []int) {
	for i, varies := range p.varies {
		if i != 1 && varies || i == 0 && p.varies[1] {
			varied = append(varied, i)
		}
	}
	return varied
}

// basis has a direction for each element of the varied arguments, and returns each argument's part of them: [count shape...].
// A large element's direction is as long as it is, or its sensitivity would be lost below AbsTol.
func basis(in []tensor, varied []int) (directions, scales []tensor) {
	count, at := 0, 0
	for _, i := range varied {
		count += in[i].Size()
	}
	for _, i := range varied {
		x := in[i].StopGrad()
		scale := axle.Where(x.Abs().Less(math.Inf(1)), x.Abs().Maximum(1), 1)
		units := axle.Eye(x.Device(), x.DType(), count, count).Slice(1, at, at+x.Size()).Reshape(append([]int{count}, x.Shape()...)...)
		directions, scales, at = append(directions, units.Mul(scale)), append(scales, scale), at+x.Size()
	}
	return directions, scales
}

// withSensitivities returns the problem whose state is p's rows, and then as many for each direction.
// Its arguments are p's, of which there are so many, and then the directions.
func (p problem) withSensitivities(rows int, varied []int, arguments int) problem {
	wider := p
	wider.varies = slices.Concat(p.varies, make([]bool, len(varied)))
	wider.base = func(t, y tensor, all []tensor) tensor { return p.base(t, y, all[:arguments-2]) }
	wider.field = func(t, state tensor, all []tensor) tensor {
		y, params, directions := state.Slice(0, 0, rows), all[:arguments-2], all[arguments-2:]
		at, tangents := list(y), list(state.Slice(0, rows, math.MaxInt).Reshape(-1, rows, y.Dim(1)))
		var places []int
		for i, argument := range varied {
			if argument > 0 {
				at, tangents, places = append(at, params[argument-2]), append(tangents, directions[i]), append(places, argument-2)
			}
		}
		f := func(x ...tensor) tensor {
			moved := slices.Clone(params)
			for i, place := range places {
				moved[place] = x[1+i]
			}
			return p.field(t, x[0], moved)
		}
		slopes := axle.Map(func(tangent ...tensor) []tensor { return list(pushForward(f, at, tangent)) })(tangents...)[0]
		return axle.Concat(0, f(at...), slopes.Reshape(-1, y.Dim(1)))
	}
	return wider
}

// pushForward is the Jacobian-vector product of f, whose result is like its first argument.
// The gradient of u·f is linear in u, so differentiating that in turn transposes it.
func pushForward(f func(...tensor) tensor, at, tangents []tensor) tensor {
	like := at[0]
	_, product := axle.Grad(func(u ...tensor) tensor {
		_, grads := axle.Grad(func(x ...tensor) tensor { return f(x...).Mul(u[0]).Sum() }, at...)
		sum := grads[0].Mul(tangents[0]).Sum()
		for i := 1; i < len(grads); i++ {
			sum = sum.Add(grads[i].Mul(tangents[i]).Sum().Cast(like.DType()))
		}
		return sum
	}, axle.Full(like.Device(), like.DType(), 0, like.Shape()...))
	return product[0]
}
