package composite_test

import (
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

func TestAFormulaIsTracedOnceForEachKindOfCall(t *testing.T) {
	d, calls := devicetest.Open(t, "cpu"), 0
	affine := func(x, scale, shift *axle.Tensor, last int) *axle.Tensor {
		return composite.Formula("affine", []any{last}, func(in []*axle.Tensor) *axle.Tensor {
			calls++
			y := in[0]
			if in[1] != nil {
				y = y.Mul(in[1])
			}
			if in[2] != nil {
				y = y.Add(in[2])
			}
			return y.Add(last)
		}, x, scale, shift)
	}
	x, three := axle.FromSlice(d, []int32{1, 2}), axle.FromSlice(d, []int32{3})
	for range 2 {
		launches := d.Stats().Launches
		between := affine(x.Neg(), three, nil, 10)
		expect.Same(t, devicetest.Read[int32](t, between.Neg()), []int32{-7, -4})
		expect.Same(t, devicetest.Read[int32](t, between), []int32{7, 4})
		expect.Same(t, d.Stats().Launches, launches+2) // the first fused all three ops, and stored only the last
		expect.Same(t, devicetest.Read[int32](t, affine(x, nil, three, 10)), []int32{14, 15})
		expect.Same(t, devicetest.Read[int32](t, affine(x, nil, three, 20)), []int32{24, 25})
		expect.Same(t, devicetest.Read[int32](t, affine(three, nil, three, 20)), []int32{26})
		captures := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{affine(in[0], three, nil, 10)} })
		expect.Same(t, devicetest.Read[int32](t, captures(x)[0]), []int32{13, 16})
		expect.Same(t, calls, 4)
	}
	devicetest.Refused(t, affine(x, three.Cast(axle.Float32), nil, 10), axle.ErrDType, "Mul")
}
