package conformance

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/testing/devicetest"
)

// tied adds an input in which some elements are the dtype's edges, so that there are ties, NaNs and both zeros.
func (p *program) tied(dt axle.DType, shape ...int) *value {
	pool := slices.DeleteFunc(edges(dt), func(v any) bool { // a device may flush these when it compares
		f, ok := v.(float64)
		return ok && f != 0 && math.Abs(f) <= twin(dt).SmallestNormal()
	})
	return p.input(dt, shape, func(int) any {
		if dt == axle.Bool || p.rng.IntN(3) == 0 {
			return pool[p.rng.IntN(len(pool))]
		}
		return p.number(dt)
	})
}

func sortings(x *value, k, axis int) {
	x.each("Sort ArgSort", axis)
	x.do("TopK", k, axis).out()
	x.do("TopK's indices", k, axis).out()
}

func scatters(p *program, dt axle.DType, places, count, columns int) {
	at := p.indices(axle.Int32, -places, places, count)
	p.tied(dt, places, columns).each("Scatter ScatterMax ScatterMin", at, p.random(dt, count, columns), 0)
	if dt != axle.Bool && dt.Bits() > 16 {
		p.small(dt, places, columns).do("ScatterAdd", at, p.small(dt, count, columns), 0).out()
		if dt.IsFloat() { // these sums round, so their order shows. If they cancelled, the reference could not bound them
			p.small(dt, places, columns).do("ScatterAdd", at, p.small(dt, count, columns).do("Abs").do("Mul", 0.1), 0).out()
		}
	}
}

func TestSortsOfEachShape(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, c := range []struct {
			shape   []int
			k, axis int
		}{
			{[]int{3, 0}, 0, 1}, {[]int{2, 1}, 1, 1}, {[]int{37, 3}, 2, 1}, {[]int{20, 35}, 20, 0}, {[]int{5, 100}, 1, 1},
			{[]int{3, 257}, 0, 1}, {[]int{2, 1024}, 5, 1}, {[]int{2, 700, 3}, 3, 1}, {[]int{40_001}, 40, 0},
		} {
			verify(t, d, fmt.Sprint(c), func(p *program) { sortings(p.tied(axle.Float32, c.shape...), c.k, c.axis) })
		}
		verify(t, d, "rows that are in order already", func(p *program) {
			const n = 1024
			sortings(p.input(axle.Float32, []int{3, n}, func(i int) any { return i % n * (i/n - 1) }), 5, 1)
		})
	})
}

func TestSortsOfEachType(t *testing.T) {
	dts := []axle.DType{axle.Bool, axle.Int8, axle.Uint16, axle.Uint32, axle.Int64, axle.Uint64, axle.Float16, axle.BFloat16, axle.Float64}
	verifyTypes(t, dts, func(p *program, dt axle.DType) { sortings(p.tied(dt, 2, 300), 3, 1) })
}

func TestSortKeepsEveryBit(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		const negativeNaN, nan, minusZero, least = 0xffc00123, 0x7f800001, 0x80000000, 0x80000001
		x := axle.FromSlice(d, []uint32{negativeNaN, 0, nan, 1, minusZero, least}).Bitcast(axle.Float32)
		expect[uint32](t, x.Sort(0).Bitcast(axle.Uint32), least, minusZero, 0, 1, nan, negativeNaN)
	})
}

func TestScattersOfEachKind(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, c := range []struct {
			dt                     axle.DType
			places, count, columns int
		}{
			{axle.Float32, 9, 0, 2}, {axle.Float32, 1, 5, 1}, {axle.Float32, 30, 40, 19}, {axle.Float32, 5, 40_000, 1}, {axle.Int64, 3000, 2000, 3},
			{axle.Bool, 900, 1100, 1}, {axle.Float16, 50, 1100, 2}, {axle.Int8, 30, 40, 3}, {axle.Float32, 21, 250, 130},
		} {
			verify(t, d, fmt.Sprint(c), func(p *program) { scatters(p, c.dt, c.places, c.count, c.columns) })
		}
	})
}

func TestALongScatterSkipsBadIndices(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		const count = 3000
		at := axle.FromSlice(d, tabulate(count, func(i int) int64 { return []int64{0, 1 << 32, 2, -4, 3}[i%5] }))
		base, turns := axle.Full(d, axle.Int32, -1, 3), axle.Arange(d, axle.Int32, count)
		expect[int32](t, base.Scatter(at, turns, 0).Salvage(), count-5, -1, count-3)
		expect[int32](t, base.ScatterAdd(at, integer(d, 1), 0).Salvage(), count/5-1, -1, count/5-1)
	})
}

func TestRunningProductsAndMaxima(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, shape := range [][]int{{3, 7}, {40, 70}, {1, 600}, {2, 300, 3}} {
			verify(t, d, fmt.Sprint(shape), func(p *program) {
				p.random(axle.Int32, shape...).do("Or", 1).do("CumProd", 1).out()
				p.between(axle.Float32, 0.9, 1.1, shape...).do("CumProd", 1).out()
				p.between(axle.Float32, -9, -1, shape...).do("CumMax", 1).out()
				p.tied(axle.Float16, shape...).do("CumMax", 1).out()
				p.indices(axle.Int32, 0, 50, shape...).do("Equal", 0).do("CumMax", 1).out()
			})
		}
	})
}

func TestSortsAndScattersUnderControlFlow(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		p := newProgram(d, 1)
		sortings(p.tied(axle.Float32, 2, 11), 3, 1)
		scatters(p, axle.Float32, 4, 6, 2)
		p.small(axle.Int32, 2, 5).each("CumProd CumMax", 1)
		p.check(t, jitted, mapped, scanned)
	})
}

// The interpreter runs the schedules of hardware that this machine may lack, and reports a race between lanes.
func TestSortsAndScattersOnOtherHardware(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a large GPU", "wide subgroups", "the least GPU", "AVX2", "NEON"} {
		target := kerneltest.Target(name)
		if name == "NEON" {
			target.Registers-- // the real one keeps some for itself
		}
		verify(t, devicetest.Simulate(t, target), name, func(p *program) {
			sortings(p.tied(axle.Float32, 3, 1100), 4, 1)
			sortings(p.tied(axle.Float32, 5, 12), 4, 1)
			scatters(p, axle.Float32, 40, 1500, 2)
		})
	}
}
