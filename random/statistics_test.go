package random_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/random"
)

// evenlySpread checks counts of equally likely outcomes: their chi-squared is within five standard deviations of its mean.
func evenlySpread[K comparable](t *testing.T, name string, counts map[K]int, outcomes int) {
	t.Helper()
	var total, squares float64
	for _, c := range counts {
		total, squares = total+float64(c), squares+float64(c)*float64(c)
	}
	chi2, freedom := squares*float64(outcomes)/total-total, float64(outcomes-1)
	if len(counts) > outcomes || !(math.Abs(chi2-freedom) <= 5*math.Sqrt(2*freedom)) {
		t.Errorf("%s: chi-squared is %.1f with %v degrees of freedom, and %d outcomes were seen", name, chi2, freedom, len(counts))
	}
}

func TestNormalDistribution(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for _, dt := range []axle.DType{axle.Float32, axle.Float64} {
		z := devicetest.Floats(t, random.Normal(random.Key(d, 1), dt, 1<<19))
		bin := func(z float64, bins int) int { return int(math.Erfc(-z/math.Sqrt2) / 2 * float64(bins)) }
		singles, pairs := map[int]int{}, map[[2]int]int{}
		for pair := range slices.Chunk(z, 2) {
			singles[bin(pair[0], 2000)]++
			pairs[[2]int{bin(pair[0], 30), bin(pair[1], 30)}]++
		}
		evenlySpread(t, dt.String()+" quantiles", singles, 2000)
		evenlySpread(t, dt.String()+" neighbours", pairs, 900)
	}
}

func TestIntegersHaveNoModuloBias(t *testing.T) {
	// The remainder of a 64-bit number would favour the first two thirds of this range by half.
	counts := map[int64]int{}
	for _, v := range devicetest.Read[int64](t, random.Integers(random.Key(devicetest.Open(t, "cpu"), 1), axle.Int64, 0, 3<<61, 1<<16)) {
		counts[v>>57]++
	}
	evenlySpread(t, "Integers", counts, 48)
}

func permutation(t *testing.T, key *axle.Tensor, n int) []int64 {
	t.Helper()
	p := devicetest.Read[int64](t, random.Permutation(key, n))
	if len(p) != n {
		t.Fatalf("a permutation of %d has %d elements", n, len(p))
	}
	seen := make([]bool, n)
	for _, v := range p {
		if v < 0 || v >= int64(n) || seen[v] {
			t.Fatalf("a permutation of %d repeats or should not have %d", n, v)
		}
		seen[v] = true
	}
	return p
}

func TestPermutationIsTheSameEverywhere(t *testing.T) {
	want := map[int][]int64{}
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for _, n := range []int{0, 1, 1437} {
			got := permutation(t, random.Key(d, 1), n)
			if want[n] == nil {
				want[n] = got
			}
			if !slices.Equal(got, want[n]) {
				t.Errorf("the permutation of %d differs from the first device's", n)
			}
		}
	})
}

func TestEveryOrderIsEquallyLikely(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	key := random.Key(d, 1)
	for n, orders := range map[int]int{2: 2, 5: 120} {
		shuffle := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor {
			return []*axle.Tensor{random.Permutation(random.Fold(key, in[0]), n)}
		})
		counts := map[string]int{}
		for i := range int32(6000) {
			counts[fmt.Sprint(devicetest.Read[int64](t, shuffle(axle.FromSlice(d, []int32{i}).Reshape())[0]))]++
		}
		evenlySpread(t, fmt.Sprint("orders of ", n), counts, orders)
	}
}

func TestLargePermutationHasNoPattern(t *testing.T) {
	const n = 2_000_003
	p := permutation(t, random.Key(devicetest.Open(t, "cpu"), 1), n)
	places, digits, gaps := map[[2]int64]int{}, map[[2]int64]int{}, map[int64]int{}
	kept := 0
	for i := int64(1); i < n; i += 2 {
		places[[2]int64{i * 32 / n, p[i] * 32 / n}]++
		digits[[2]int64{i / 2 % 32, p[i] % 32}]++
		gap := (p[i] - p[i-1] + n) % n
		gaps[gap*1000/n]++
		if gap == 1 || gap == n-1 {
			kept++
		}
	}
	evenlySpread(t, "place against value", places, 1024)
	evenlySpread(t, "low digits", digits, 1024)
	evenlySpread(t, "gaps between neighbours", gaps, 1000)
	// Their number is Poisson with mean 1. Too few rounds would show here first.
	if kept > 8 {
		t.Errorf("%d pairs are still neighbours", kept)
	}
}
