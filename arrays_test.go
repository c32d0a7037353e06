package axle_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

func vector(d *axle.Device, values ...float32) tensor { return axle.FromSlice(d, values) }

// sizesFor is all the sizes on the CPU, and only the last on devices that compile slowly.
func sizesFor(d *axle.Device, sizes ...int) []int {
	if d.Info().Spec == "cpu" {
		return sizes
	}
	return sizes[len(sizes)-1:]
}

func TestMasksAndMoves(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		x := axle.FromSlice(d, []float64{1, nan, 3, -inf, 5, 6}, 2, 3)
		expectValues(t, "Eye", axle.Eye(d, axle.Int8, 2, 3), 0, 1, 0, 0, 0, 1, 0)
		expectValues(t, "Tril", x.Tril(0), 0, 1, 0, 0, -inf, 5, 0)
		expectValues(t, "Triu", x.Triu(1), 0, 0, nan, 3, 0, 0, 6)
		expectValues(t, "Tril by a tensor", x.Tril(axle.FromSlice(d, []int8{-1})), 0, 0, 0, 0, -inf, 0, 0)
		expectValues(t, "Triu far below", x.Triu(math.MinInt), 0, 1, nan, 3, -inf, 5, 6)
		expectValues(t, "Triu far above", x.Triu(1<<32), 0, 0, 0, 0, 0, 0, 0)
		expectValues(t, "Roll", x.Roll(1, 4), 0, 3, 1, nan, 6, -inf, 5)
		expectValues(t, "Roll back", x.Roll(-1, -1), 0, nan, 3, 1, 5, 6, -inf)
		expectValues(t, "Roll of nothing", x.Slice(1, 0, 0).Roll(1, 1), 0)
		expectValues(t, "IsInf", x.IsInf(), 0, 0, 0, 0, 1, 0, 0)
		expectValues(t, "IsInf of integers", x.Cast(axle.Int32).IsInf(), 0, 0, 0, 0, 0, 0, 0)
		expectValues(t, "Clip", x.Clip(2, axle.FromSlice(d, []float64{1, 4, 4})), 0, 1, nan, 3, 1, 4, 4)
	})
}

func TestVarianceMatchesGonum(t *testing.T) {
	rows := [][]float64{{1e6 + 1, 1e6 + 2, 1e6 + 5, 1e6 + 8}, {3, 3, 3, 3}}
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		x, v := axle.FromSlice(d, slices.Concat(rows...), 2, 4).Cast(axle.Float32), stat.PopVariance(rows[0], nil)
		expectValues(t, "Var", x.Var(1), 1e-6, v, 0)
		expectValues(t, "Std", x.Std(), 1e-6, stat.PopStdDev(slices.Concat(rows...), nil))
		expectValues(t, "Std of squares past Float16", vector(d, -1000, 1000).Cast(axle.Float16).Std(), 0, 1000)
		s := 4 * math.Sqrt(v)
		expectValues(t, "Std's slope", slopes(func(in ...tensor) tensor { return in[0].Std(1) }, x)[0], 1e-6, -3/s, -2/s, 1/s, 4/s, 0, 0, 0, 0)
	})
}

func TestRunningReductionsMatchLoops(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, n := range sizesFor(d, 0, 1, 2, 1001, 7) {
			values := make([]float64, 2*n*3)
			for i := range values {
				values[i] = 0.5 + 1.1*rng.Float64()
			}
			if n > 4 {
				values[4*3] = nan
			}
			running := func(f func(x, y float64) float64) []float64 {
				out := slices.Clone(values)
				for i := range out {
					if i/3%n > 0 {
						out[i] = f(out[i-3], out[i])
					}
				}
				return out
			}
			x := axle.FromSlice(d, values, 2, n, 3)
			expectValues(t, "CumProd", x.CumProd(1), 1e-13, running(func(x, y float64) float64 { return x * y })...)
			expectValues(t, "CumMax", x.CumMax(-2), 0, running(math.Max)...)
			expectValues(t, "LogCumSumExp", x.LogCumSumExp(1), 1e-13, running(func(x, y float64) float64 { return math.Log(math.Exp(x) + math.Exp(y)) })...)
		}
		// The sum is a + ab + abc + abcd.
		expectValues(t, "CumProd's slope", slopes(func(in ...tensor) tensor { return in[0].CumProd(0) }, vector(d, 2, 0, 3, 5))[0], 0, 1, 38, 0, 0)
		expectValues(t, "CumMax's slope", slopes(func(in ...tensor) tensor { return in[0].CumMax(0) }, vector(d, 2, 0, 3, 1, 2))[0], 0, 2, 0, 3, 0, 0)
	})
}

func TestQuantile(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		x := axle.FromSlice(d, []float64{7, 1, 3, 15 /**/, 1, nan, 2, 3 /**/, inf, 1, inf, 2 /**/, -1e308, 1e308, -1e308, 1e308}, 4, 4)
		expectValues(t, "the median", x.Quantile(0.5, 1), 0, 5, nan, inf, 0)
		expectValues(t, "the last quartile", x.Quantile(0.75, 1), 0, 9, nan, inf, 1e308)
		expectValues(t, "the least", x.Quantile(0, 0), 0, -1e308, nan, -1e308, 2)
		expectValues(t, "the slope", slopes(func(in ...tensor) tensor { return in[0].Quantile(0.25, 0) }, x.Index(0, 0))[0], 0, 0, 0.25, 0.75, 0)
	})
}

func TestSearchSortedMatchesGo(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, n := range sizesFor(d, 0, 1, 2, 8, 1000, 13) {
			rows, values := [][]int{make([]int, n), make([]int, n)}, axle.Arange(d, axle.Int32, n+3).Sub(1)
			var table []int32
			var want []float64
			for _, row := range rows {
				for i := range row {
					row[i] = rng.IntN(n + 1)
				}
				slices.Sort(row)
				for _, v := range row {
					table = append(table, int32(v))
				}
				for v := range n + 3 {
					want = append(want, float64(sort.SearchInts(row, v-1)))
				}
			}
			expectValues(t, "the places", axle.FromSlice(d, table, 2, n).SearchSorted(values), 0, want...)
		}
		found := axle.FromSlice(d, []float64{-inf, 0, 1, inf, nan}).SearchSorted(axle.FromSlice(d, []float64{nan, minusZero, inf, -inf}, 2, 2))
		expectValues(t, "the places of special values", found, 0, 4, 1, 3, 0)
		expect.Same(t, found.Shape(), []int{2, 2})
	})
}

func TestScatterKeepsTheLastWrite(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		const n = 20
		for _, count := range sizesFor(d, 0, 1, 2, 20000, 16) {
			at, updates, want := make([]int64, count), make([]float64, 2*count), slices.Repeat([]float64{nan}, 2*n)
			for k := range at {
				at[k], updates[k], updates[count+k] = rng.Int64N(2*n)-n, rng.Float64(), inf
				want[(at[k]+n)%n], want[n+(at[k]+n)%n] = updates[k], inf
			}
			expectValues(t, "Scatter", axle.Full(d, axle.Float64, nan, 2, n).Scatter(axle.FromSlice(d, at), axle.FromSlice(d, updates, 2, count), 1), 0, want...)
		}
		x, at, updates := vector(d, 1, 2, 3), axle.FromSlice(d, []int32{2, 2, 1, 0}, 2, 2), vector(d, 8, 9)
		each := axle.Map(func(in ...tensor) []tensor { return []tensor{x.Scatter(in[0], updates, 0)} })
		expectValues(t, "under Map", each(at)[0], 0, 1, 2, 9, 9, 8, 3)
		grads := slopes(func(in ...tensor) tensor { return in[0].Scatter(at.Index(0, 0), in[1], 0).Mul(x) }, x, updates)
		expectValues(t, "the slopes", axle.Concat(0, grads...), 0, 1, 2, 0, 0, 3)
		bad := x.Scatter(axle.FromSlice(d, []int32{0, 7}), updates, 0)
		expect.Error(t, expect.Failure(axle.Read[float32](bad)), axle.ErrIndex, "Scatter", "index 7")
		expectValues(t, "what is salvaged", bad.Salvage(), 0, 8, 2, 3)
	})
}

func TestNonZeroAndUnique(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		scope, before := axle.NewScope(), devicetest.BuffersLive(t, d)
		x := scope.Track(axle.FromSlice(d, []float64{2, 0, nan, minusZero, -nan, -1}, 2, 3))
		found := x.NonZero()
		expectValues(t, "NonZero", found, 0, 0, 0, 1, 1 /**/, 0, 2, 1, 2)
		values, inverse, counts := x.Unique()
		expectValues(t, "the values", values, 0, -1, 0, 2, nan)
		expectValues(t, "the inverse", inverse, 0, 2, 1, 3, 1, 3, 0)
		expectValues(t, "the counts", counts, 0, 1, 2, 1, 2)
		none, _, _ := x.Slice(0, 0, 0).Unique()
		expect.Same(t, [][]int{found.Shape(), inverse.Shape(), none.Shape(), none.NonZero().Shape()}, [][]int{{2, 4}, {2, 3}, {0}, {1, 0}})
		values, _, _ = scope.Track(axle.FromSlice(d, []uint64{1 << 63, 1, 1 << 63})).Unique()
		expect.Same(t, devicetest.Read[uint64](t, values), []uint64{1, 1 << 63})
		expect.OK(t, scope.Close())
		expect.Same(t, devicetest.BuffersLive(t, d), before)
	})
}

func TestUniqueOfIntegersOfEachSpan(t *testing.T) {
	const n = 3000 // a place takes 12 bits of a key
	d, r := devicetest.Open(t, "cpu"), rand.New(rand.NewPCG(3, 4))
	for _, span := range []uint64{0, 1<<19 - 1, 1 << 19, 1<<51 - 1, 1 << 51, math.MaxUint64} {
		least := -int64(span/2) - 1
		x := make([]int64, n)
		for i := range x {
			x[i] = least + int64([]uint64{0, span, r.Uint64() & span, r.Uint64N(9) & span}[i%4])
		}
		values, inverse, _ := axle.FromSlice(d, x).Unique()
		expect.Same(t, devicetest.Read[int64](t, values), slices.Compact(slices.Sorted(slices.Values(x))))
		expect.Same(t, devicetest.Read[int64](t, values.Take(inverse, 0)), x)
	}
}

func TestArrayFunctionsRefuseBadInput(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	v, m := vector(d, 1, 2), axle.Eye(d, axle.Float32, 2, 2)
	devicetest.Refused(t, axle.Eye(d, axle.Float32, -1, 2), axle.ErrShape, "Eye")
	devicetest.Refused(t, v.Tril(0), axle.ErrShape, "Tril", "no matrices")
	devicetest.Refused(t, m.Triu(0.5), axle.ErrDType, "Triu")
	devicetest.Refused(t, m.Triu(v), axle.ErrDType, "signed integer")
	devicetest.Refused(t, m.Triu(v.Cast(axle.Int32)), axle.ErrShape, "one integer")
	devicetest.Refused(t, v.Quantile(nan, 0), nil, "Quantile", "from 0 to 1")
	devicetest.Refused(t, v.Slice(0, 0, 0).Quantile(0.5, 0), axle.ErrShape, "size 0")
	devicetest.Refused(t, v.Sum().SearchSorted(v), axle.ErrShape, "scalar")
	devicetest.Refused(t, m.SearchSorted(axle.Eye(d, axle.Float32, 3, 3)), axle.ErrShape, "broadcast")
	devicetest.Refused(t, v.SearchSorted(v.Cast(axle.Int8)), axle.ErrDType, "differ")
	devicetest.Refused(t, v.Cast(axle.Int32).Atan(), axle.ErrDType, "Atan", "arrays_test.go")
	devicetest.Refused(t, axle.Jit(func(in ...tensor) []tensor { return []tensor{in[0].NonZero()} })(v)[0], axle.ErrTraced, "NonZero")
}
