package main

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/mcmc"
)

// standardise gives each column mean 0 and standard deviation 1, so that one set of weak priors suits any units.
func (t *table) standardise() error {
	if rows, least := len(t.columns[0].values), len(t.columns)+1; rows < least {
		return fmt.Errorf("%d coefficients and the noise need at least %d rows of data, and there are %d", len(t.columns), least, rows)
	}
	for i := range t.columns {
		c := &t.columns[i]
		if slices.Min(c.values) == slices.Max(c.values) {
			return fmt.Errorf("%q is %v in every row, so it says nothing; choose other columns with --y and --x", c.name, c.values[0])
		}
		if c.mean, c.sd = stat.MeanStdDev(c.values, nil); !(c.sd > 0 && c.sd < math.Inf(1)) {
			return fmt.Errorf("the values of %q are too large or too small to square; change their unit", c.name)
		}
		for row, v := range c.values {
			c.values[row] = (v - c.mean) / c.sd
		}
	}
	return nil
}

func params(t table) []mcmc.Param {
	return []mcmc.Param{
		{Name: "std_intercept"},
		{Name: "std_slope", Shape: []int{len(t.columns) - 1}},
		{Name: "std_sigma", Constraint: mcmc.Positive()},
	}
}

// model predicts the first column of a standardised table from the others, with normal errors.
func model(dev *axle.Device, t table) mcmc.Model {
	outcome, predictors := t.columns[0], t.columns[1:]
	var flat []float64
	for _, c := range predictors {
		flat = append(flat, c.values...)
	}
	x, y := axle.FromSlice(dev, flat, len(predictors), len(outcome.values)), axle.FromSlice(dev, outcome.values)
	return mcmc.Model{
		Params: params(t),
		LogDensity: func(v mcmc.Values) *axle.Tensor {
			intercept, slopes, sigma := v["std_intercept"], v["std_slope"], v["std_sigma"]
			return dist.Normal(slopes.MatMul(x).Add(intercept), sigma).LogProb(y).Sum().
				Add(dist.Normal(0, 2.5).LogProb(intercept)).
				Add(dist.Normal(0, 2.5).LogProb(slopes).Sum()).
				Add(dist.Exponential(1).LogProb(sigma))
		},
		Derived: func(v mcmc.Values) mcmc.Values {
			own := mcmc.Values{"intercept": v["std_intercept"].Mul(outcome.sd).Add(outcome.mean), "sigma": v["std_sigma"].Mul(outcome.sd)}
			for i, c := range predictors {
				slope := v["std_slope"].Slice(0, i, i+1).Reshape().Mul(outcome.sd / c.sd)
				own["per "+c.name], own["intercept"] = slope, own["intercept"].Sub(slope.Mul(c.mean))
			}
			return own
		},
	}
}
