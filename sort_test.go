package axle_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
)

func TestSortingMatchesAStableSort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	pool := []float32{float32(math.NaN()), -float32(math.NaN()), float32(math.Inf(1)), float32(math.Inf(-1)), 0, float32(math.Copysign(0, -1)), 1, -1, 2.5, -7, 100}
	same := func(x, y float32) bool { return cmp.Compare(x, y) == 0 }
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		lengths, dtypes := []int{37}, []axle.DType{axle.Float32}
		if d.Info().Spec == "cpu" {
			lengths, dtypes = []int{0, 1, 2, 3, 16, 37, 3000}, []axle.DType{axle.Float32, axle.Float64, axle.Float16, axle.Int8, axle.Uint64, axle.Bool}
		}
		for _, n := range lengths {
			for _, dt := range dtypes {
				values := make([]float32, 2*n)
				for i := range values {
					values[i] = pool[rng.IntN(len(pool))]
				}
				x := axle.FromSlice(d, values, 2, n).Cast(dt)
				values = devicetest.Read[float32](t, x.Cast(axle.Float32))
				check := func(name string, sorted, indices *axle.Tensor, sign, k int) {
					var want []float32
					var order []int64
					for r := range 2 {
						row, places := values[r*n:][:n], make([]int64, n)
						for i := range places {
							places[i] = int64(i)
						}
						// Compare puts NaNs first, so comparing negatives the other way round puts them last.
						slices.SortStableFunc(places, func(i, j int64) int { return sign * cmp.Compare(-row[j], -row[i]) })
						for _, at := range places[:k] {
							want, order = append(want, row[at]), append(order, at)
						}
					}
					if got := devicetest.Read[int64](t, indices); !slices.Equal(got, order) {
						t.Errorf("%s of %d %v: the order is %v, want %v", name, n, dt, got, order)
					}
					if got := devicetest.Read[float32](t, sorted.Cast(axle.Float32)); !slices.EqualFunc(got, want, same) {
						t.Errorf("%s of %d %v: got %v, want %v", name, n, dt, got, want)
					}
				}
				check("Sort", x.Transpose().Sort(0).Transpose(), x.ArgSort(-1), 1, n)
				top, at := x.TopK(n/2, 1)
				check("TopK", top, at, -1, n/2)
			}
		}
	})
}

func TestSortingGradientsAndErrors(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	x := axle.FromSlice(d, []float32{3, 1, 4, 2})
	_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
		top, _ := in[0].TopK(1, 0)
		return in[0].Sort(0).Mul(axle.Arange(d, axle.Float32, 4)).Sum().Add(top.Sum().Mul(10))
	}, x)
	if got, want := devicetest.Read[float32](t, grads[0]), []float32{2, 0, 13, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	values, indices := x.TopK(5, 0)
	devicetest.Refused(t, values, axle.ErrShape, "k is 5")
	devicetest.Refused(t, indices, axle.ErrShape, "k is 5")
	devicetest.Refused(t, x.Sort(1), axle.ErrShape, "axis 1")
}
