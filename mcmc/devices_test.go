package mcmc_test

import (
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/mcmc"
	"github.com/axle/axle/random"
)

// conjugate is three independent models whose posteriors, and a prediction from each of two, have closed forms.
// They are sampled as one, since a software driver takes seconds to compile a sampler.
func conjugate(d *axle.Device, dt axle.DType) (mcmc.Model, map[string]moments) {
	vector := func(values ...float32) *axle.Tensor { return axle.FromSlice(d, values).Cast(dt) }
	counts, x, y := vector(3, 0, 4, 2), vector(1, 2, 3), vector(2, 3, 7)
	m := mcmc.Model{
		Params: []mcmc.Param{
			{Name: "chance", Constraint: mcmc.Interval(0, 1)},
			{Name: "rate", Constraint: mcmc.Positive()},
			{Name: "line", Shape: []int{2}},
		},
		LogDensity: func(v mcmc.Values) *axle.Tensor {
			chance, rate, line := v["chance"], v["rate"], v["line"]
			return dist.Beta(2, 3).LogProb(chance).Add(dist.Binomial(10, chance).LogProb(axle.Full(d, dt, 7))).
				Add(dist.Gamma(2, 1).LogProb(rate)).Add(dist.Poisson(rate).LogProb(counts).Sum()).
				Add(dist.Normal(0, 1).LogProb(line).Sum()).
				Add(dist.Normal(x.Mul(line.Index(0, 1)).Add(line.Index(0, 0)), 1).LogProb(y).Sum())
		},
		Derived: func(v mcmc.Values) mcmc.Values { return mcmc.Values{"mean at 1": v["line"].Sum()} },
		Generate: func(v mcmc.Values, key *axle.Tensor) mcmc.Values {
			keys := random.Split(key, 2)
			return mcmc.Values{
				"y at 1":  dist.Normal(v["mean at 1"], 1).Sample(keys[0], dt),
				"success": dist.Bernoulli(v["chance"]).Sample(keys[1], axle.Bool),
			}
		},
	}
	// The line's precision is I + XᵀX = [4 6; 6 15], so its covariance is [15 -6; -6 4] / 24. Xᵀy is [12 29].
	return m, map[string]moments{
		"chance":    {Mean: 9.0 / 15, SD: math.Sqrt(9.0 * 6 / (15 * 15 * 16))}, // Beta(9, 6)
		"rate":      {Mean: 11.0 / 5, SD: math.Sqrt(11) / 5},                   // Gamma(11, 5)
		"line[1]":   {Mean: 6.0 / 24, SD: math.Sqrt(15.0 / 24)},
		"line[2]":   {Mean: 44.0 / 24, SD: math.Sqrt(4.0 / 24)},
		"mean at 1": {Mean: 50.0 / 24, SD: math.Sqrt(7.0 / 24)},
		"y at 1":    {Mean: 50.0 / 24, SD: math.Sqrt(7.0/24 + 1)},
		"success":   {Mean: 0.6, SD: math.Sqrt(0.6 * 0.4)},
	}
}

func TestClosedFormPosteriorsOnEveryDevice(t *testing.T) {
	t.Parallel()
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		t.Parallel()
		dt := axle.Float64
		if !slices.Contains(d.Info().DTypes, dt) {
			dt = axle.Float32
		}
		m, want := conjugate(d, dt)
		r := sample(t, d, m, mcmc.Options{Warmup: 300, DType: dt})
		t.Log(r.Metric, r.WarmupTime, r.SamplingTime)
		expectMoments(t, r, want)
		if warnings := r.Warnings(); len(warnings) > 0 {
			t.Errorf("the warnings are %q", warnings)
		}
	})
}
