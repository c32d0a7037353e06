package mcmc

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// Transform is a smooth one-to-one map from all real numbers onto a parameter's values. Its functions are traced,
// as a Model's are. They take one draw, and the parameters that come before this one in Model.Params.
type Transform struct {
	// Constrain returns the value for z, and the logarithm of the absolute determinant of the Jacobian in z.
	// That may have any shape, and is summed. It is nil if the map keeps volumes.
	Constrain func(z *axle.Tensor, earlier Values) (x, logJacobian *axle.Tensor)

	// Unconstrain undoes Constrain. Only Options.Init and Space.Position need it.
	Unconstrain func(x *axle.Tensor, earlier Values) (z *axle.Tensor)

	// Shape is that of z, if it is not the parameter's.
	Shape []int

	_ struct{}
}

// Transformed is the values that t reaches.
func Transformed(t Transform) Constraint {
	t.Shape = slices.Clone(t.Shape)
	return Constraint{kind: transformed, transform: &t}
}

// Bounds is the numbers between bounds that are tensors, or that depend on the parameters before this one in Model.Params.
// Each bound is a Go number or a tensor that broadcasts to the parameter's shape, and may be infinite.
// Where they leave no room, the density is 0.
func Bounds(bounds func(earlier Values) (lo, hi axle.Operand)) Constraint {
	if bounds == nil {
		return Transformed(Transform{})
	}
	return Transformed(Transform{
		Constrain: func(z tensor, earlier Values) (x, logJacobian tensor) {
			return newInterval(z, bounds, earlier).constrain(z)
		},
		Unconstrain: func(x tensor, earlier Values) tensor { return newInterval(x, bounds, earlier).free(x) },
	})
}

// interval has 0 for a bound that is absent, so that no infinity reaches a gradient.
type interval struct{ lo, hi, noLo, noHi, empty tensor }

func newInterval(like tensor, bounds func(Values) (lo, hi axle.Operand), earlier Values) interval {
	bound := func(v axle.Operand) tensor {
		if t, ok := v.(tensor); ok {
			return t.Cast(like.DType()).BroadcastTo(like.Shape()...)
		}
		return axle.Full(like.Device(), like.DType(), v, like.Shape()...)
	}
	first, second := bounds(earlier)
	lo, hi := bound(first), bound(second)
	noLo, noHi := lo.Equal(math.Inf(-1)), hi.Equal(math.Inf(1))
	return interval{axle.Where(noLo, 0, lo), axle.Where(noHi, 0, hi), noLo, noHi, lo.Less(hi).Not()}
}

// pick chooses for each element by which of its bounds there are.
func (v interval) pick(neither, lower, upper, both axle.Operand) tensor {
	return axle.Where(v.noLo, axle.Where(v.noHi, neither, upper), axle.Where(v.noHi, lower, both))
}

func (v interval) constrain(z tensor) (x, logJacobian tensor) {
	width, gap := axle.Where(v.noLo.Or(v.noHi), 1, v.hi.Sub(v.lo)), v.pick(0, z, z, 0).Exp()
	x = v.pick(z, v.lo.Add(gap), v.hi.Sub(gap), z.Sigmoid().Mul(width).Add(v.lo))
	return x, axle.Where(v.empty, math.Inf(-1), v.pick(0, z, z, logSigmoidSlope(z).Add(width.Log())))
}

func (v interval) free(x tensor) tensor {
	above, below := x.Sub(v.lo).Log(), v.hi.Sub(x).Log()
	return v.pick(x, above, below, above.Sub(below))
}

func logSigmoidSlope(z tensor) tensor { return z.Sub(z.Softplus().Mul(2)) }

// constrain calls t.Constrain for the parameter p, and checks its results.
func (t *Transform) constrain(p Param, z tensor, earlier Values) (x, logJacobian tensor) {
	repeated := watchDraws(nil)
	x, logJacobian = t.Constrain(z, maps.Clone(earlier))
	if logJacobian != nil {
		logJacobian = checkTransformed(p, logJacobian.Sum(), nil, earlier).Cast(z.DType())
	}
	if repeated(x) || logJacobian != nil && repeated(logJacobian) {
		x = transformFailed(p, errors.New("it depends on a random draw, which would be the same at every evaluation"))
	}
	return checkTransformed(p, x, p.Shape, earlier).Cast(z.DType()), logJacobian
}

// free calls t.Unconstrain for the parameter p, and checks its result.
func (t *Transform) free(p Param, x tensor, earlier Values) tensor {
	if t.Unconstrain == nil {
		return transformFailed(p, errors.New("its Transform needs an Unconstrain function to take a given value"))
	}
	return checkTransformed(p, t.Unconstrain(x, maps.Clone(earlier)), t.freeShape(p.Shape), earlier).Cast(x.DType())
}

func (t *Transform) freeShape(shape []int) []int {
	if t.Shape != nil {
		return t.Shape
	}
	return shape
}

func checkTransformed(p Param, x tensor, shape []int, earlier Values) tensor {
	err := composite.Unusable(x)
	switch {
	case isNil(x):
		before := "and there are none"
		if len(earlier) > 0 {
			before = fmt.Sprintf("%q", slices.Sorted(maps.Keys(earlier)))
		}
		err = fmt.Errorf("a tensor is nil, as that of a later or unknown parameter is; it can use only those before it, %s; "+
			"check the names and the order of Model.Params (%w)", before, cmp.Or(err, x.Err()))
	case err == nil && !slices.Equal(x.Shape(), shape):
		err = shapeError("it gives shape %v, not %v", x.Shape(), shape)
	case err == nil:
		return x
	}
	return transformFailed(p, err)
}

func transformFailed(p Param, err error) tensor {
	return failed("Constraint", fmt.Errorf("the constraint of %q: %w", p.Name, err))
}
