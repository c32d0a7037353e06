package mcmc_test

import (
	"math"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/mcmc"
	"github.com/axle/axle/ode"
)

func TestAnImpossibleValueIsNamed(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	labels, y := axle.FromSlice(d, []int32{1, 2, 3, 1}), axle.FromSlice(d, []float64{1, -2})
	vector := func(values ...float64) *axle.Tensor { return axle.FromSlice(d, values) }
	inflated, missing := vector(0, 1.5, 2, 0, -3), vector(1, math.NaN())
	solved := func(y0 float64, times *axle.Tensor, slope func(y *axle.Tensor) *axle.Tensor) func(x *axle.Tensor) *axle.Tensor {
		return func(x *axle.Tensor) *axle.Tensor {
			f := func(_, y *axle.Tensor, k ...*axle.Tensor) *axle.Tensor { return slope(y).Mul(k[0]).Neg() }
			return dist.Normal(ode.Solve(f, vector(y0), times, ode.Options{MaxSteps: 100}, x.Index(0, 0).Exp()).Y, 1).LogProb(y).Sum()
		}
	}
	for want, density := range map[string]func(x *axle.Tensor) *axle.Tensor{
		"the value 3 at index [2] has probability 0 under dist.CategoricalLogit, whose labels range from 0 to 2": func(x *axle.Tensor) *axle.Tensor {
			discarded := axle.Where(y.Less(0), 0, dist.Exponential(1).LogProb(y))
			return discarded.Sum().Add(dist.CategoricalLogit(x).LogProb(labels).Sum())
		},
		"dist.OrderedLogistic, whose labels range from 0 to 1": func(x *axle.Tensor) *axle.Tensor {
			return dist.OrderedLogistic(0, x.Slice(0, 0, 1)).LogProb(labels).Sum()
		},
		"the value -2 at index [1] has probability 0 under dist.LogNormal": func(x *axle.Tensor) *axle.Tensor {
			return dist.LogNormal(x.Sum(), 1).LogProb(y).Sum()
		},
		"the value -3 at index [4] has probability 0": func(x *axle.Tensor) *axle.Tensor {
			return axle.Where(inflated.Equal(0), -1.0, dist.LogNormal(x.Sum(), 1).LogProb(inflated)).Sum()
		},
		"the value -2 at index [1] has probability 0 under dist.Exponential.LogCDF": func(x *axle.Tensor) *axle.Tensor {
			return dist.Exponential(x.Sum().Exp()).LogCDF(y).Sum()
		},
		"the log density is NaN: the value at index [1] of dist.Normal is NaN": func(x *axle.Tensor) *axle.Tensor {
			return dist.Normal(x.Sum(), 1).LogProb(missing).Sum()
		},
		"mu of dist.Normal is NaN at index [1]": func(x *axle.Tensor) *axle.Tensor { return dist.Normal(missing.Mul(x.Sum()), 1).LogProb(y).Sum() },
		"sigma of dist.Normal is 0 at index [1]; it must be positive": func(x *axle.Tensor) *axle.Tensor {
			return dist.Normal(x.Sum(), y.Maximum(0)).LogProb(y).Sum()
		},
		"the value 0 at index [0] has an infinite density under dist.Gamma": func(x *axle.Tensor) *axle.Tensor {
			return dist.Gamma(0.5, x.Sum().Exp()).LogProb(inflated).Sum()
		},
		`its gradient is not, in "x": look for an infinite slope`: func(x *axle.Tensor) *axle.Tensor { return x.Mul(0).Sqrt().Sum() },

		"if the system is stiff use Radau":         solved(1, vector(0, 1e6), (*axle.Tensor).Sin),
		"all rise or all fall":                     solved(1, vector(0, 2, 1), (*axle.Tensor).Sin),
		`gradient is not, in "x": axle: ode.Solve`: solved(0, vector(0, 1), (*axle.Tensor).Sqrt),

		"found no start": func(x *axle.Tensor) *axle.Tensor { return x.Abs().Neg().Log().Sum() },
		"index":          func(x *axle.Tensor) *axle.Tensor { return dist.Normal(0, 1).LogProb(x.Take(labels, 0)).Sum() },
	} {
		_, err := mcmc.Sample(t.Context(), d, mcmc.Model{
			Params:     []mcmc.Param{{Name: "x", Shape: []int{3}}},
			LogDensity: func(v mcmc.Values) *axle.Tensor { return density(v["x"]) },
		}, mcmc.Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
