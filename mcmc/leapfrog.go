package mcmc

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

type (
	tensor  = *axle.Tensor
	tensors = []*axle.Tensor
)

// Trajectory has a row for each step: the position, momentum, gradient and log density after it.
type Trajectory struct {
	Q, P, Grad, LogP *axle.Tensor

	_ struct{}
}

// Leapfrog integrates Hamilton's equations for the log density logp, from position q and momentum p.
// invMass is the diagonal of the inverse mass, with q's shape, or a scalar, or nil for 1.
//
// The steps are one launch. A position of more than some thousands of elements takes a second one if logp
// is a sum over them, and otherwise a series of launches for each step.
func Leapfrog(logp func(q *axle.Tensor) *axle.Tensor, q, p, invMass *axle.Tensor, eps float64, steps int) Trajectory {
	err := checkPhase(q, p, invMass)
	switch {
	case err != nil:
	case logp == nil:
		err = errors.New("the log density is nil")
	case steps < 1:
		err = fmt.Errorf("there must be at least one leapfrog step, not %d", steps)
	case math.IsNaN(eps) || math.IsInf(eps, 0):
		err = fmt.Errorf("the step size is %v", eps)
	}
	if err != nil {
		t := failed("Leapfrog", err)
		return Trajectory{Q: t, P: t, Grad: t, LogP: t}
	}
	out := composite.Call("mcmc.Leapfrog", tensors{q, p}, func(in ...tensor) tensors {
		_, grad := gradient(logp, in[0])
		_, path := axle.Scan(steps, func(c tensors) (next, out tensors) {
			p := c[1].Add(c[2].Mul(eps / 2))
			q := c[0].Add(velocity(p, invMass).Mul(eps))
			value, grad := gradient(logp, q)
			next = tensors{q, p.Add(grad.Mul(eps / 2)), grad}
			return next, append(next, value)
		}, in[0], in[1], grad)
		return path
	})
	return Trajectory{Q: out[0], P: out[1], Grad: out[2], LogP: out[3]}
}

// KineticEnergy returns the sum of invMass p²/2 over the axes that invMass has, so that it takes
// one momentum or the rows of a Trajectory. If invMass is nil or a scalar, it sums over the last axis.
func KineticEnergy(p, invMass *axle.Tensor) *axle.Tensor {
	return composite.Call("mcmc.KineticEnergy", tensors{p}, func(in ...tensor) tensors {
		var axes []int
		for axis := range min(max(invMass.Rank(), 1), p.Rank()) {
			axes = append(axes, -1-axis)
		}
		return tensors{velocity(in[0], invMass).Mul(in[0]).Sum(axes...).Mul(0.5)}
	})[0]
}

func velocity(p, invMass tensor) tensor {
	if invMass == nil {
		return p
	}
	return p.Mul(invMass)
}

func gradient(logp func(tensor) tensor, q tensor) (value, grad tensor) {
	value, grads := axle.Grad(func(in ...tensor) tensor { return logp(in[0]) }, q)
	return value, grads[0]
}

func checkPhase(q, p, invMass tensor) error {
	mass := cmp.Or(invMass, q)
	switch err := cmp.Or(composite.Unusable(q), composite.Unusable(p), composite.Unusable(mass)); {
	case err != nil:
		return err
	case !q.DType().IsFloat() || p.DType() != q.DType() || mass.DType() != q.DType():
		return dtypeError("the position, momentum and inverse mass are %v, %v and %v; they must be one float dtype", q.DType(), p.DType(), mass.DType())
	case !slices.Equal(p.Shape(), q.Shape()) || mass.Rank() > 0 && !slices.Equal(mass.Shape(), q.Shape()):
		return shapeError("the position, momentum and inverse mass have shapes %v, %v and %v, which do not match", q.Shape(), p.Shape(), mass.Shape())
	}
	return nil
}
