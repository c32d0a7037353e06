package mcmc_test

import (
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/mcmc"
)

func TestAnImpossibleValueIsNamed(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	labels, y := axle.FromSlice(d, []int32{1, 2, 3, 1}), axle.FromSlice(d, []float64{1, -2})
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
