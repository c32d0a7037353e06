package conformance

import (
	"fmt"
	"math"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/mathlib/mathtest"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/devicetest"
)

type unaryFunc = func(*axle.Tensor) *axle.Tensor

// derivativeOf differentiates an elementwise function.
func derivativeOf(f unaryFunc) unaryFunc {
	return func(x *axle.Tensor) *axle.Tensor {
		_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return f(in[0]).Sum() }, x)
		return grads[0]
	}
}

// applyMath reaches an operation of the math library through the public API.
func applyMath(op kernel.Op, x, y *axle.Tensor) *axle.Tensor {
	type T = *axle.Tensor
	if mathtest.Binary(op) {
		return map[kernel.Op]func(T, axle.Operand) T{kernel.Div: T.Div, kernel.Mod: T.Mod, kernel.Pow: T.Pow}[op](x, y)
	}
	return map[kernel.Op]unaryFunc{
		kernel.Sqrt: T.Sqrt, kernel.Rsqrt: T.Rsqrt, kernel.Exp: T.Exp, kernel.Expm1: T.Expm1, kernel.Log: T.Log,
		kernel.Log1p: T.Log1p, kernel.Sin: T.Sin, kernel.Cos: T.Cos, kernel.Tanh: T.Tanh, kernel.Sigmoid: T.Sigmoid,
		kernel.Softplus: T.Softplus, kernel.Erf: T.Erf, kernel.Lgamma: T.Lgamma,
		kernel.Digamma: derivativeOf(T.Lgamma), kernel.Trigamma: derivativeOf(derivativeOf(T.Lgamma)),
	}[op](x)
}

// The bounds are those of docs/numerics.md. XLA has its own functions, whose bounds package pjrt tests.
func TestAccuracy(t *testing.T) {
	types := map[axle.DType]dtype.T{axle.Float32: dtype.Float32, axle.Float64: dtype.Float64}
	type table struct {
		dt     axle.DType
		op     kernel.Op
		sample func() *mathtest.Sample // shared by the devices, since true values are slow to find
	}
	var tables []table
	for dt, inner := range types {
		for _, op := range mathtest.Ops() {
			tables = append(tables, table{dt, op, sync.OnceValue(func() *mathtest.Sample {
				return mathtest.NewSample(op, inner, 2000, 3)
			})})
		}
	}
	onDevices(t, func(t *testing.T, d *axle.Device) {
		if isXLA(d.Info().Spec) {
			t.Skip("XLA does not use axle's math library")
		}
		for _, c := range tables {
			sampled(t, fmt.Sprint(c.dt, "/", c.op), func(t *testing.T) {
				needDTypes(t, d, c.dt)
				s := c.sample()
				got := readExactly(t, applyMath(c.op, uploadExactly(d, c.dt, s.X), uploadExactly(d, c.dt, s.Y)))
				if worst := s.Worst(got, flushes(t, d, c.dt)); worst.ULPs > mathtest.Bound(c.op) {
					t.Error(worst)
				} else {
					t.Logf("%.2f ulp", worst.ULPs)
				}
			})
		}
	})
}

// uploadExactly uploads numbers of the given float dtype, with no conversion on the device that might flush them.
func uploadExactly(d *axle.Device, dt axle.DType, values []float64) *axle.Tensor {
	if dt == axle.Float64 {
		return axle.FromSlice(d, values)
	}
	narrow := make([]float32, len(values))
	for i, v := range values {
		narrow[i] = float32(v)
	}
	return axle.FromSlice(d, narrow)
}

func readExactly(t *testing.T, x *axle.Tensor) (values []float64) {
	if x.DType() == axle.Float64 {
		return devicetest.Read[float64](t, x)
	}
	for _, v := range devicetest.Read[float32](t, x) {
		values = append(values, float64(v))
	}
	return values
}

// flushes reports whether the device may lose a dtype's subnormals. Few of those that say so lose float64's.
func flushes(t *testing.T, d *axle.Device, dt axle.DType) bool {
	if !d.Info().FlushesSubnormals || dt == axle.Float32 {
		return d.Info().FlushesSubnormals
	}
	tiny := axle.FromSlice(d, []float64{math.SmallestNonzeroFloat64})
	return devicetest.Read[float64](t, tiny.Mul(3))[0] == 0
}
