package conformance

import (
	"testing"

	"github.com/axle/axle"
)

func TestPromise5CapturedTensorsAreConstants(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		weight, pending := floats(d, 10, 20), floats(d, 1, 2).Neg()
		f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Mul(weight).Add(pending)) })
		expect[float32](t, f(floats(d, 1, 1))[0], 9, 18)
		closeAll(t, weight, pending)
		weight = floats(d, 0, 0)
		expect[float32](t, f(floats(d, 2, 3))[0], 19, 58)
	})
}

func TestPromise5CapturedTracedTensorsAreInputs(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		// The inner function sees x only through its closure, and x is another tensor in each trace.
		var x *axle.Tensor
		inner := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Mul(x).Mul(x)) })
		outer := func(in *axle.Tensor) *axle.Tensor {
			x = in
			return inner(floats(d, 5))[0]
		}
		expect[float32](t, gradient(floats(d, 3), outer), 30)
		expect[float32](t, gradient(floats(d, 4), outer), 40)
		jitted := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(outer(in[0]), gradient(in[0], outer)) })
		for _, v := range []float32{2, 7} {
			expect(t, axle.Concat(0, jitted(floats(d, v))...), 5*v*v, 10*v)
		}
		// d/dx (x * d/dy (x + y)) is 1. It is 2 if the two derivatives are confused.
		expect[float32](t, gradient(floats(d, 1), func(x *axle.Tensor) *axle.Tensor {
			return x.Mul(gradient(x, func(y *axle.Tensor) *axle.Tensor { return x.Add(y) }))
		}), 1)
	})
}

func TestPromise5TracedTensorsCannotBeRead(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		x := floats(d, 1, 2)
		var leaked []*axle.Tensor
		body := func(in *axle.Tensor) *axle.Tensor {
			y := in.Neg()
			expectError(t, readError(t, y), axle.ErrTraced)
			expect[float32](t, x.Add(1), 2, 3) // what is not traced can be
			leaked = append(leaked, in, y)
			return y
		}
		expect[float32](t, axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(body(in[0])) })(x)[0], -1, -2)
		expect[float32](t, gradient(x, body), -1, -1)
		for _, y := range leaked {
			expectError(t, readError(t, y), axle.ErrTraced)
			expectError(t, x.Add(y).Err(), axle.ErrTraced)
			expectError(t, readError(t, gradient(x, func(x *axle.Tensor) *axle.Tensor { return x.Mul(y) })), axle.ErrTraced)
		}
	})
}

func TestPromise5JitTracesOncePerSignature(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		traces := 0
		f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
			traces++
			return list(in[0].Add(in[len(in)-1]))
		})
		other := open(t, "cpu:portable")
		for _, v := range []float32{1, 2} {
			x := floats(d, v, v)
			expect(t, f(x)[0], 2*v, 2*v)
			expect(t, f(x.Reshape(1, 2))[0], 2*v, 2*v)
			expect(t, f(x.Cast(axle.Int32))[0], 2*int32(v), 2*int32(v))
			expect(t, f(x.To(other))[0], 2*v, 2*v)
			second := x
			if v == 2 {
				second = x.Neg() // the first trace had one tensor in both places
			}
			expect(t, f(x, second)[0], 4-2*v, 4-2*v)
			if traces != 5 {
				t.Errorf("%d traces for five signatures", traces)
			}
		}
	})
}

func TestPromise5JitCacheIsBounded(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		const shapes = 3000
		traces, x := 0, ramp(t, d, 1)
		f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
			traces++
			return list(in[0].Add(1))
		})
		early := f(x)[0]
		for n := 2; n <= shapes; n++ {
			must(t, f(x.BroadcastTo(n))[0].Err())
		}
		expect[float32](t, early, 1)
		expect[float32](t, f(x)[0], 1)
		if traces != shapes+1 {
			t.Errorf("%d traces: the first of %d signatures should have been dropped, and traced again", traces, shapes)
		}
	})
}

func TestJitResultsAreIndependent(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
			sum := in[0].Add(in[1])
			return list(in[1], sum, sum, axle.Full(d, axle.Float32, 7, 1), sum.Slice(0, 0, 0))
		})
		// Each call feeds the next, and none is read until all are made.
		a, b := floats(d, 0), floats(d, 1)
		var calls [][]*axle.Tensor
		for range 20 {
			out := f(a, b)
			closeAll(t, a, b)
			a, b, calls = out[0], out[1], append(calls, out[2:])
		}
		expect[float32](t, b, 10946)
		for i, want := range []float32{1, 2, 3, 5, 8} {
			expect(t, axle.Concat(0, calls[i]...), want, 7)
		}
		constant := axle.Jit(func(...*axle.Tensor) []*axle.Tensor { return list(axle.Arange(d, axle.Int32, 2)) })
		expect[int32](t, constant()[0], 0, 1)
		if n := len(axle.Jit(func(...*axle.Tensor) []*axle.Tensor { return nil })(b)); n != 0 {
			t.Errorf("a function of no results gave %d", n)
		}
	})
}
