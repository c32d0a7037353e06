package dist_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
)

// A censored or missing observation is evaluated and then discarded, so its gradient must be 0, and not 0 times infinity.
func TestDiscardedValuesAddNothingToGradients(t *testing.T) {
	t.Parallel()
	d := devicetest.Open(t, "cpu")
	type operand = axle.Operand
	compounds := []family{
		{name: "Truncated", params: shapes, make: func(a, b operand) dist.Distribution { return dist.Truncated(dist.Weibull(a, b), 0, 9) }},
		{name: "Truncated above 0", params: locations, make: func(a, b operand) dist.Distribution { return dist.Truncated(dist.Normal(a, b), 0, inf) }},
		{name: "Mixture", params: shapes, make: func(a, b operand) dist.Distribution {
			return dist.Mixture(vector(d, 1, 2), dist.Weibull(a, b), dist.LogNormal(a, b))
		}},
		{name: "OrderedProbit", params: allScales, make: func(eta operand) dist.Distribution { return dist.OrderedProbit(eta, vector(d, 0, 1)) }},
	}
	for _, f := range slices.Concat(families, compounds) {
		values := slices.Concat(f.edges, f.outside, floats{-1, 0, 1, 2, 7, 9, inf, -inf, nan})
		x, keep := vector(d, values...), axle.FromSlice(d, make([]bool, len(values)))
		// Each set of parameters and each value has a gradient of its own.
		columns := make([]*axle.Tensor, len(f.params[0]))
		for i := range columns {
			var column floats
			for _, params := range f.params {
				column = append(column, slices.Repeat(params[i:i+1], len(values))...)
			}
			columns[i] = vector(d, column...).Reshape(-1, len(values))
		}
		for name, method := range map[string]func(dist.Distribution, *axle.Tensor) *axle.Tensor{
			"LogProb": dist.Distribution.LogProb, "LogCDF": dist.Distribution.LogCDF, "LogCCDF": dist.Distribution.LogCCDF,
		} {
			_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
				operands := make([]operand, len(in))
				for i := range in {
					operands[i] = in[i]
				}
				if strings.Contains(f.name, "Binomial") && len(in) > 1 && !strings.HasPrefix(f.name, "Negative") {
					operands[0] = columns[0].StopGrad()
				}
				return axle.Where(keep, method(f.of(operands...), x), 0).Sum()
			}, columns...)
			for i, slope := range devicetest.Floats(t, axle.Stack(0, grads...).Abs().Sum(0)) {
				if slope != 0 {
					t.Errorf("%v%v.%s(%v) has a gradient of %v", f, f.params[i/len(values)], name, values[i%len(values)], slope)
				}
			}
		}
	}
}

func TestAnInfiniteDensityOnTheEdgeHasNoGradient(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for i, of := range []func(a, b axle.Operand) dist.Distribution{dist.Weibull, dist.Gamma, dist.Beta} {
		for shape, want := range map[float64]float64{0.7: inf, 1.5: -inf} {
			density := func(q *axle.Tensor) *axle.Tensor { return of(q.Index(0, 0), q.Index(0, 1)).LogProb(vector(d, 0)).Sum() }
			agree(t, label(i, shape), density(vector(d, shape, 3)), floats{want}, 0)
			agree(t, label(i, shape), gradient(density, vector(d, shape, 3)), floats{0, 0}, 0)
			agree(t, label(i, shape, "invalid"), density(vector(d, shape, -3)), floats{nan}, 0)
		}
	}
}
