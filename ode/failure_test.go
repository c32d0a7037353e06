package ode_test

import (
	"math"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/ode"
)

func TestAFailureLeavesNaNs(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	growth := func(_, y tensor, _ ...tensor) tensor { return y }
	eachMethod(t, func(t *testing.T, d *axle.Device, o ode.Options) {
		for name, c := range map[string]struct {
			f           ode.System
			y0          float64
			maxSteps    int
			times, want []float64
			failure     error
			words       string
		}{
			"a pole":     {func(_, y tensor, _ ...tensor) tensor { return y.Square() }, 1, 0, []float64{0, 0.5, 2}, []float64{1, 2, nan}, ode.ErrStepTooSmall, "blow up"},
			"no domain":  {func(t, _ tensor, _ ...tensor) tensor { return t.Neg().Add(1).Sqrt() }, 0, 0, []float64{0, 0.75, 2}, []float64{0, 7.0 / 12, nan}, ode.ErrNotFinite, "stopped at t = "},
			"overflow":   {growth, 1, 0, []float64{0, 1, 800}, []float64{1, math.E, nan}, ode.ErrNotFinite, "stopped at t = 70"},
			"step limit": {growth, 1, 30, []float64{0, 1, 500}, []float64{1, math.E, nan}, ode.ErrTooManySteps, "ode.Solve at failure_test.go"},
			"NaN start":  {growth, nan, 0, []float64{0, 1, 2}, []float64{nan, nan, nan}, ode.ErrNotFinite, "t = 0"},
			"disorder":   {growth, 1, 0, []float64{0, 2, 1}, []float64{nan, nan, nan}, ode.ErrTimes, ""},
			"NaN time":   {growth, 1, 0, []float64{0, nan, 1}, []float64{nan, nan, nan}, ode.ErrTimes, ""},
			"no end":     {growth, 1, 0, []float64{0, 1, inf}, []float64{nan, nan, nan}, ode.ErrTimes, ""},
		} {
			t.Run(name, func(t *testing.T) {
				o.MaxSteps = c.maxSteps
				s := ode.Solve(c.f, scalar(d, c.y0), vector(d, c.times...), o)
				expect.Error(t, s.Err(), c.failure, c.words)
				near(t, s.Y, c.want, 1e-5, 0)
			})
		}
	})
}

// A tank that starts empty stays so, but its outflow k√y has no slope there.
func TestSensitivitiesThatFailAloneSayWhy(t *testing.T) {
	drain := func(_, y tensor, k ...tensor) tensor { return y.Sqrt().Mul(k[0]).Neg() }
	d := devicetest.Open(t, "cpu")
	times, k := vector(d, 0, 1), scalar(d, 1)
	for level, want := range map[float64]ode.Failure{0: ode.ErrNotFinite, 4: 0} {
		results, grads := axle.GradAux(func(in ...tensor) []tensor {
			s := ode.Solve(drain, in[0], times, ode.Options{}, k)
			return []tensor{s.Y.Sum(), s.Status, s.ForDerivatives().Status}
		}, scalar(d, level))
		expect.Same(t, []int32{expect.Must(axle.Item[int32](results[1])), expect.Must(axle.Item[int32](results[2]))}, []int32{0, int32(want)})
		expect.Same(t, math.IsNaN(expect.Must(axle.Item[float64](grads[0]))), want != 0)
	}
	s := ode.Solve(drain, scalar(d, 0), times, ode.Options{}, k)
	expect.OK(t, s.Err())
	expect.Error(t, s.ForDerivatives().Err(), ode.ErrNotFinite, "stopped at t = 0")
	near(t, ode.Solve(drain, scalar(d, 4), times, ode.Options{}, k).ForDerivatives().Y, []float64{4, 2.25}, 1e-5, 0)
	expect.Error(t, ode.Solve(nil, k, times, ode.Options{}).ForDerivatives().Err(), nil, "the system is nil")
	expect.Error(t, ode.Solve(func(_, _ tensor, _ ...tensor) tensor { return nil }, k, times, ode.Options{}).ForDerivatives().Err(), nil, "returns nil")
	expect.Error(t, ode.Solution{}.ForDerivatives().Err(), nil, "nil")
}

func TestBadArguments(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	y0, times, k := vector(d, 1, 2), vector(d, 0, 1), scalar(d, 1)
	refused := func(s ode.Solution, kind error, words ...string) {
		t.Helper()
		for _, x := range []tensor{s.Y, s.Status, s.Steps, s.Reached} {
			devicetest.Refused(t, x, kind, words...)
		}
		expect.Error(t, s.Err(), kind, words...)
	}
	var none ode.Options
	refused(ode.Solve(nil, y0, times, none), nil, "ode.Solve at failure_test.go", "the system is nil")
	refused(ode.Solve(decay, nil, times, none, k), nil, "nil")
	refused(ode.Solve(decay, y0, times, none, nil), nil, "nil")
	refused(ode.Solve(decay, y0.Cast(axle.Float16), times, none, k), axle.ErrDType, "float16")
	refused(ode.Solve(decay, y0, times.Cast(axle.Float32), none, k), axle.ErrDType, "the times are float32")
	refused(ode.Solve(decay, y0.Slice(0, 0, 0), times, none, k), axle.ErrShape, "no elements")
	refused(ode.Solve(decay, y0, k, none, k), axle.ErrShape, "want a vector")
	refused(ode.Solve(decay, y0, vector(devicetest.Open(t, "cpu"), 0, 1), none, k), axle.ErrUnsupported, "devices")
	for words, o := range map[string]ode.Options{
		"method 7": {Method: 7}, "RelTol is 1e-17": {RelTol: 1e-17}, "AbsTol is -1": {AbsTol: -1}, "MaxSteps is -1": {MaxSteps: -1}, "MaxStepSize is NaN": {MaxStepSize: math.NaN()},
	} {
		refused(ode.Solve(decay, y0, times, o, k), nil, words)
	}

	for _, method := range []ode.Method{ode.DormandPrince, ode.Radau} {
		for words, f := range map[string]ode.System{
			"returns nil":           func(_, _ tensor, _ ...tensor) tensor { return nil },
			"returns the shape [1]": func(_, y tensor, _ ...tensor) tensor { return y.Slice(0, 0, 1) },
			"returns float32":       func(_, y tensor, _ ...tensor) tensor { return y.Cast(axle.Float32) },
			"Index at failure_test": func(_, y tensor, _ ...tensor) tensor { return y.Index(0, 2) },
		} {
			refused(ode.Solve(f, y0, times, ode.Options{Method: method}), nil, words)
			_, grads := axle.Grad(func(in ...tensor) tensor { return ode.Solve(f, in[0], times, ode.Options{Method: method}).Y.Sum() }, y0)
			devicetest.Refused(t, grads[0], nil, words)
		}
	}
}

func TestACapturedTensorHasNoDerivative(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	_, grads := axle.Grad(func(in ...tensor) tensor {
		f := func(t, y tensor, _ ...tensor) tensor { return decay(t, y, in[1]) }
		return ode.Solve(f, in[0], vector(d, 0, 1), ode.Options{}).Y.Sum()
	}, scalar(d, 1), scalar(d, 2))
	devicetest.Refused(t, grads[1], axle.ErrUnsupported, "pass that one in params")
}
