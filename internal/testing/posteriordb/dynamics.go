package posteriordb

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/mcmc"
	"github.com/axle/axle/ode"
)

// Where the database's program sets tolerances, so does the model here. Otherwise each solver has its own defaults.

// lotkaVolterra has the numbers of prey and of predators, seen with lognormal errors.
func lotkaVolterra(in inputs) mcmc.Model {
	times := in.of(slices.Concat([]float64{0}, in.data["ts"])...)
	y := in.of(slices.Concat(in.data["y_init"], in.data["y"])...).Reshape(-1, 2)
	rates := dist.Normal(in.of(1, 0.05, 1, 0.05), in.of(0.5, 0.05, 0.5, 0.05))
	system := func(_, z tensor, theta ...tensor) tensor {
		prey, predators, rate := z.Index(0, 0), z.Index(0, 1), func(i int) tensor { return theta[0].Index(0, i) }
		return axle.Stack(0, rate(0).Sub(rate(1).Mul(predators)).Mul(prey), rate(3).Mul(prey).Sub(rate(2)).Mul(predators))
	}
	return mcmc.Model{
		Params: []mcmc.Param{positive("theta", 4), positive("z_init", 2), positive("sigma", 2)},
		LogDensity: func(v mcmc.Values) tensor {
			z := ode.Solve(system, v["z_init"], times, ode.Options{RelTol: 1e-5, AbsTol: 1e-3, MaxSteps: 500}, v["theta"]).Y
			return total(dist.LogNormal(z.Log(), v["sigma"]).LogProb(y), rates.LogProb(v["theta"]),
				dist.LogNormal(-1, 1).LogProb(v["sigma"]), dist.LogNormal(math.Ln10, 1).LogProb(v["z_init"]))
		},
	}
}

// observe integrates from time 0 by short midpoint steps, and returns the state at each whole time after it, with lognormal errors.
func observe(r *rand.Rand, slope func(t float64, z []float64) []float64, z []float64, count int, sigma float64) (times, seen []float64) {
	const steps = 500
	after := func(h float64, slopes []float64) []float64 {
		return floats.AddScaledTo(slopes, z, h, slopes)
	}
	for step := range count * steps {
		t := float64(step) / steps
		z = after(1.0/steps, slope(t+0.5/steps, after(0.5/steps, slope(t, z))))
		if (step+1)%steps == 0 {
			times = append(times, float64((step+1)/steps))
			for _, x := range z {
				seen = append(seen, x*math.Exp(sigma*r.NormFloat64()))
			}
		}
	}
	return times, seen
}

func simulateLotkaVolterra(r *rand.Rand) (data, truth Arrays) {
	const sigma = 0.25
	theta, start := []float64{0.55, 0.028, 0.8, 0.024}, []float64{34, 6}
	times, y := observe(r, func(_ float64, z []float64) []float64 {
		return []float64{(theta[0] - theta[1]*z[1]) * z[0], (theta[3]*z[0] - theta[2]) * z[1]}
	}, start, 20, sigma)
	first := []float64{start[0] * math.Exp(sigma*r.NormFloat64()), start[1] * math.Exp(sigma*r.NormFloat64())}
	return Arrays{"ts": times, "y_init": first, "y": y}, Arrays{"theta": theta, "z_init": start, "sigma": {sigma, sigma}}
}

// oneCompartment is the concentration of a drug with first-order absorption and Michaelis-Menten elimination.
// It is stiff where K_m is small. Where it is large, only V_m/K_m matters, so the density of each falls as its inverse cube.
func oneCompartment(in inputs) mcmc.Model {
	times, seen, empty := in.of(slices.Concat(in.data["t0"], in.data["times"])...), in.vector("C_hat"), in.scalar(0)
	dose, volume := in.number("D"), in.number("V")
	system := func(t, c tensor, p ...tensor) tensor {
		absorption, saturation, most := p[0], p[1], p[2]
		return absorption.Mul(t).Neg().Exp().Mul(absorption).Mul(dose).Sub(most.Mul(c).Div(saturation.Add(c))).Div(volume)
	}
	return mcmc.Model{
		Params: []mcmc.Param{positive("k_a"), positive("K_m"), positive("V_m"), positive("sigma")},
		LogDensity: func(v mcmc.Values) tensor {
			c := ode.Solve(system, empty, times, ode.Options{Method: ode.Radau}, v["k_a"], v["K_m"], v["V_m"]).Y
			return total(dist.LogNormal(c.Slice(0, 1, c.Dim(0)).Log(), v["sigma"]).LogProb(seen),
				dist.HalfCauchy(1).LogProb(axle.Stack(0, v["k_a"], v["K_m"], v["V_m"], v["sigma"])))
		},
	}
}

func simulateOneCompartment(r *rand.Rand) (data, truth Arrays) {
	const dose, volume, absorption, saturation, most, sigma = 30, 2, 0.7, 2, 3, 0.1
	times, seen := observe(r, func(t float64, c []float64) []float64 {
		return []float64{(dose*absorption*math.Exp(-absorption*t) - most*c[0]/(saturation+c[0])) / volume}
	}, []float64{0}, 10, sigma)
	return Arrays{"t0": {0}, "D": {dose}, "V": {volume}, "times": times, "C_hat": seen},
		Arrays{"k_a": {absorption}, "K_m": {saturation}, "V_m": {most}, "sigma": {sigma}}
}
