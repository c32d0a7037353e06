package posteriordb

import (
	_ "embed"
	"math"
	"math/rand/v2"

	"github.com/axle/axle/dist"
	"github.com/axle/axle/mcmc"
)

// The database has no survival model, so this one brings its own Stan program, and always has simulated data.
//
//go:embed weibull_frailty.stan
var survivalProgram []byte

// survival is a Weibull regression of right-censored times, with a frailty for each centre of a trial.
func survival(in inputs) mcmc.Model {
	arm := func(suffix string) (times tensor, law func(mcmc.Values) dist.Distribution) {
		x, centre := in.vector("x"+suffix).Reshape(-1, in.count("K")), in.indices("centre"+suffix)
		return in.vector("t" + suffix), func(v mcmc.Values) dist.Distribution {
			logHazard := x.MatMul(v["beta"]).Add(v["z"].Mul(v["tau"]).Add(v["mu"]).Take(centre, 0))
			return dist.Weibull(v["shape"], logHazard.Mul(v["shape"].Reciprocal().Neg()).Exp())
		}
	}
	deaths, ofDeaths := arm("_seen")
	exits, ofExits := arm("_censored")
	return mcmc.Model{
		Params: []mcmc.Param{positive("shape"), free("mu"), free("beta", in.count("K")), positive("tau"), free("z", in.count("J"))},
		LogDensity: func(v mcmc.Values) tensor {
			unit := dist.Normal(0, 1)
			return total(ofDeaths(v).LogProb(deaths), ofExits(v).LogCCDF(exits), dist.LogNormal(0, 1).LogProb(v["shape"]),
				dist.Normal(0, 5).LogProb(v["mu"]), unit.LogProb(v["beta"]), unit.LogProb(v["tau"]), unit.LogProb(v["z"]))
		},
	}
}

func simulateSurvival(r *rand.Rand) (data, truth Arrays) {
	const centres, patients, shape, mu, tau = 20, 30, 1.4, -1, 0.5
	beta := []float64{-0.6, 0.3, 0}
	data = Arrays{"J": {centres}, "K": {float64(len(beta))}}
	for centre := range centres {
		frailty := tau * r.NormFloat64()
		for range patients {
			x := []float64{coin(r, 0), r.NormFloat64(), r.NormFloat64()}
			t, suffix := math.Pow(r.ExpFloat64()/math.Exp(mu+frailty+beta[0]*x[0]+beta[1]*x[1]+beta[2]*x[2]), 1/shape), "_seen"
			if followed := 1 + 4*r.Float64(); followed < t {
				t, suffix = followed, "_censored"
			}
			data.add(Arrays{"t" + suffix: {t}, "x" + suffix: x, "centre" + suffix: {float64(centre + 1)}})
		}
	}
	data["N_seen"], data["N_censored"] = []float64{float64(len(data["t_seen"]))}, []float64{float64(len(data["t_censored"]))}
	return data, Arrays{"shape": {shape}, "mu": {mu}, "beta": beta, "tau": {tau}}
}
