package mcmc_test

import (
	"math"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/mcmc"
)

func TestAnImproperPosteriorIsNamed(t *testing.T) {
	t.Parallel()
	d := device(t)
	x, y := axle.FromSlice(d, []float64{-1, -2, 1, 2}), axle.FromSlice(d, []float64{0, 0, 1, 1})
	a, b, positive := mcmc.Param{Name: "a"}, mcmc.Param{Name: "b"}, mcmc.Param{Name: "b", Constraint: mcmc.Positive()}
	separated := model(func(v mcmc.Values) *axle.Tensor { return dist.BernoulliLogit(x.Mul(v["a"])).LogProb(y).Sum() }, a)
	onlyA := func(v mcmc.Values) *axle.Tensor { return dist.Normal(3, 1).LogProb(v["a"]) }
	for i, c := range []struct {
		model mcmc.Model
		loose string
	}{
		{separated, "a"},
		{model(onlyA, a, b), "b"},
		{model(onlyA, a, positive), "b"},
		{model(func(v mcmc.Values) *axle.Tensor { return dist.Normal(v["a"].Add(v["b"]), 1).LogProb(y).Sum() }, a, b), "a, b"},
		{model(func(v mcmc.Values) *axle.Tensor {
			return dist.BernoulliLogit(x.Add(5).Mul(v["a"]).Add(v["b"])).LogProb(y).Sum()
		}, a, b), "a, b"},
	} {
		for seed := range uint64(3) {
			if mode, _, err := mcmc.MAP(t.Context(), d, c.model, mcmc.Options{Seed: seed}); err == nil || !strings.Contains(err.Error(), "however far "+c.loose+" may") {
				t.Errorf("model %d, seed %d: got %v, %v", i, seed, mode, err)
			}
		}
	}
	for _, m := range []mcmc.Model{separated, model(onlyA, a, b)} {
		warnings := strings.Join(expect.Must(mcmc.Sample(t.Context(), d, m, mcmc.Options{Draws: 200})).Warnings(), "\n")
		if !strings.Contains(warnings, "improper") || strings.Contains(warnings, "MaxDepth") {
			t.Error(warnings)
		}
	}
}

func TestMAPAcceptsAModeThatIsWideOrOnABound(t *testing.T) {
	t.Parallel()
	d := device(t)
	none := axle.FromSlice(d, []float64{0})
	for _, c := range []struct {
		constraint      mcmc.Constraint
		density         func(x *axle.Tensor) *axle.Tensor
		want, tolerance float64
	}{
		{mcmc.Interval(0, 1), func(x *axle.Tensor) *axle.Tensor { return dist.Binomial(10, x).LogProb(none).Sum() }, 0, 1e-6},
		{mcmc.Lower(5), func(x *axle.Tensor) *axle.Tensor { return x.Log().Neg() }, 5, 1e-6},
		{mcmc.Positive(), dist.HalfNormal(1).LogProb, 0, 1e-4},
		{mcmc.Constraint{}, dist.Normal(0, 1e6).LogProb, 0, 10},
		{mcmc.Constraint{}, func(x *axle.Tensor) *axle.Tensor { return x.Abs().Sub(math.Pi).Square().Neg() }, math.Pi, 1e-6},
	} {
		m := model(func(v mcmc.Values) *axle.Tensor { return c.density(v["x"]) }, mcmc.Param{Name: "x", Constraint: c.constraint})
		mode, _, err := mcmc.MAP(t.Context(), d, m, mcmc.Options{})
		expect.OK(t, err)
		near(t, "the mode", mode["x"].Abs(), []float64{c.want}, c.tolerance)
	}
}
