package posteriors

import (
	"math/rand/v2"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/mcmc"
)

// Schools is the non-centred hierarchical model of effects measured with known errors.
type Schools struct {
	J     int       `json:"J"`
	Y     []float64 `json:"y"`
	Sigma []float64 `json:"sigma"`
}

// EightSchools has the coaching effects of Rubin (1981).
var EightSchools = Schools{8, []float64{28, 8, -3, 7, -1, 1, 18, 12}, []float64{15, 10, 16, 11, 9, 11, 10, 18}}

// Family implements Posterior.
func (Schools) Family() string { return "schools" }

// Model implements Posterior.
func (s Schools) Model(d *axle.Device) mcmc.Model {
	y, sigma := axle.FromSlice(d, s.Y), axle.FromSlice(d, s.Sigma)
	theta := func(v mcmc.Values) *axle.Tensor { return v["z"].Mul(v["tau"]).Add(v["mu"]) }
	return mcmc.Model{
		Params: []mcmc.Param{{Name: "z", Shape: []int{s.J}}, {Name: "mu"}, {Name: "tau", Constraint: mcmc.Positive()}},
		LogDensity: func(v mcmc.Values) *axle.Tensor {
			return dist.Normal(0, 1).LogProb(v["z"]).Add(dist.Normal(theta(v), sigma).LogProb(y)).Sum().
				Add(dist.Normal(0, 5).LogProb(v["mu"])).Add(dist.HalfCauchy(5).LogProb(v["tau"]))
		},
		Derived: func(v mcmc.Values) mcmc.Values { return mcmc.Values{"theta": theta(v)} },
	}
}

// prior is the degrees of freedom (0: normal), location and scale (0: flat) of a Student t.
type prior [3]float64

func (p prior) add(logp, x *axle.Tensor) *axle.Tensor {
	switch {
	case p[2] == 0:
		return logp
	case p[0] == 0:
		return logp.Add(dist.Normal(p[1], p[2]).LogProb(x).Sum())
	}
	return logp.Add(dist.StudentT(p[0], p[1], p[2]).LogProb(x).Sum())
}

type regression struct {
	N              int         `json:"N"`
	K              int         `json:"K"`
	Intercepts     int         `json:"intercepts"`
	X              [][]float64 `json:"X"`
	Y              []float64   `json:"y"`
	SlopePrior     prior       `json:"slope_prior"`
	InterceptPrior prior       `json:"intercept_prior"`
	SigmaPrior     prior       `json:"sigma_prior"`

	slopes, intercept string // the parameters' names
}

func newRegression(x [][]float64, y []float64, slopes string, slopePrior, sigmaPrior prior) regression {
	r := regression{N: len(x), X: x, Y: y, SlopePrior: slopePrior, SigmaPrior: sigmaPrior, slopes: slopes}
	if len(x) > 0 {
		r.K = len(x[0])
	}
	return r
}

func (r regression) withIntercept(name string, p prior) regression {
	r.Intercepts, r.intercept, r.InterceptPrior = 1, name, p
	return r
}

// Simulated returns a linear regression on independent predictors, which is as easy for a diagonal metric as for any.
func Simulated(rows, predictors int) Posterior {
	r := rand.New(rand.NewPCG(1, 2))
	x, y := make([][]float64, rows), make([]float64, rows)
	for i := range x {
		y[i] = 1 + r.NormFloat64()
		for k := range predictors {
			x[i] = append(x[i], r.NormFloat64())
			y[i] += x[i][k] * float64(k%5-2) / 4
		}
	}
	return newRegression(x, y, "beta", prior{0, 0, 5}, prior{0, 0, 5}).withIntercept("alpha", prior{0, 0, 5})
}

func (regression) Family() string { return "regression" }

func (r regression) Model(d *axle.Device) mcmc.Model {
	x, y := axle.FromSlice(d, slices.Concat(r.X...), r.N, r.K), axle.FromSlice(d, r.Y)
	params := []mcmc.Param{{Name: r.slopes, Shape: []int{r.K}}, {Name: r.intercept}}[:1+r.Intercepts]
	return mcmc.Model{
		Params: append(params, mcmc.Param{Name: "sigma", Constraint: mcmc.Positive()}),
		LogDensity: func(v mcmc.Values) *axle.Tensor {
			mean := x.MatMul(v[r.slopes])
			if r.Intercepts > 0 {
				mean = mean.Add(v[r.intercept])
			}
			logp := dist.Normal(mean, v["sigma"]).LogProb(y).Sum()
			return r.SigmaPrior.add(r.InterceptPrior.add(r.SlopePrior.add(logp, v[r.slopes]), v[r.intercept]), v["sigma"])
		},
	}
}

// mixture is two normal components, the first with the lower mean.
type mixture struct {
	N int       `json:"N"`
	Y []float64 `json:"y"`
}

func (mixture) Family() string { return "mixture" }

func (m mixture) Model(d *axle.Device) mcmc.Model {
	y := axle.FromSlice(d, m.Y)
	return mcmc.Model{
		Params: []mcmc.Param{
			{Name: "mu", Shape: []int{2}, Constraint: mcmc.Ordered()},
			{Name: "sigma", Shape: []int{2}, Constraint: mcmc.Positive()},
			{Name: "theta", Constraint: mcmc.Interval(0, 1)},
		},
		LogDensity: func(v mcmc.Values) *axle.Tensor {
			mu, sigma, theta := v["mu"], v["sigma"], v["theta"]
			logWeights := axle.Stack(0, theta.Log(), theta.Neg().Log1p())
			each := dist.Normal(mu.Unsqueeze(1), sigma.Unsqueeze(1)).LogProb(y).Add(logWeights.Unsqueeze(1))
			return each.LogSumExp(0).Sum().Add(dist.Beta(5, 5).LogProb(theta)).
				Add(dist.Normal(0, 2).LogProb(mu).Add(dist.HalfNormal(2).LogProb(sigma)).Sum())
		},
	}
}
