package main

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/examples/regression/spreadsheet"
	"github.com/axle/axle/mcmc"
)

// variable is a column with mean 0 and standard deviation 1.
type variable struct {
	name     string
	values   []float64
	mean, sd float64 // in the column's own units
}

// standardise rescales each column, so that one set of weak priors suits any units.
func standardise(columns []spreadsheet.Column) ([]variable, error) {
	if rows, least := len(columns[0].Values), len(columns)+1; rows < least {
		return nil, fmt.Errorf("%d coefficients and the noise need at least %d rows of data, and there are %d", len(columns), least, rows)
	}
	var data []variable
	for _, c := range columns {
		if slices.Min(c.Values) == slices.Max(c.Values) {
			return nil, fmt.Errorf("%q is %v in every row, so it says nothing; choose other columns with --y and --x", c.Name, c.Values[0])
		}
		v := variable{name: c.Name}
		v.mean, v.sd = stat.MeanStdDev(c.Values, nil)
		if !(v.sd > 0 && v.sd < math.Inf(1)) {
			return nil, fmt.Errorf("the values of %q are too large or too small to square; change their unit", c.Name)
		}
		for _, x := range c.Values {
			v.values = append(v.values, (x-v.mean)/v.sd)
		}
		data = append(data, v)
	}
	return data, nil
}

func params(data []variable) []mcmc.Param {
	return []mcmc.Param{
		{Name: "std_intercept"},
		{Name: "std_slope", Shape: []int{len(data) - 1}},
		{Name: "std_sigma", Constraint: mcmc.Positive()},
	}
}

// model predicts the first variable from the others, with normal errors.
func model(dev *axle.Device, data []variable) mcmc.Model {
	outcome, predictors := data[0], data[1:]
	var flat []float64
	for _, c := range predictors {
		flat = append(flat, c.values...)
	}
	x, y := axle.FromSlice(dev, flat, len(predictors), len(outcome.values)), axle.FromSlice(dev, outcome.values)
	return mcmc.Model{
		Params: params(data),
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
