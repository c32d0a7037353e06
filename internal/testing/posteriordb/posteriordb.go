// Package posteriordb has models of many kinds from posteriordb, for tests and benchmarks. Their parameters have
// the database's names. Their data are not here: they are read from a copy of the database, or simulated.
package posteriordb

import (
	"math"
	"math/rand/v2"

	"github.com/axle/axle"
	"github.com/axle/axle/mcmc"
)

// Arrays holds numbers by name, each array row-major.
type Arrays map[string][]float64

// Posterior is a model, and a way to make up data for it.
type Posterior struct {
	Name string // in the database: the data's name, a hyphen, and the model's
	Long bool   // whether Stan takes minutes over its real data

	// Heavy says that a parameter has no finite variance, so that only the moments of logarithms can be compared. All are positive.
	Heavy bool

	program  []byte // in Stan, if the database lacks the posterior
	model    func(in inputs) mcmc.Model
	simulate func(r *rand.Rand) (data, truth Arrays)
}

// All lists the posteriors.
var All = []Posterior{
	{Name: "garch-garch11", model: garch, simulate: simulateGARCH},
	{Name: "arma-arma11", model: arma, simulate: simulateARMA},
	{Name: "hmm_example-hmm_example", model: hiddenMarkov, simulate: simulateHiddenMarkov},
	{Name: "gp_pois_regr-gp_pois_regr", model: gaussianProcess, simulate: simulateGaussianProcess},
	{Name: "wells_data-wells_dae_model", model: wells, simulate: simulateWells},
	{Name: "irt_2pl-irt_2pl", model: itemResponse, simulate: simulateItemResponse},
	{Name: "Mh_data-Mh_model", model: recapture, simulate: simulateRecapture},
	{Name: "trial-weibull_frailty", program: survivalProgram, model: survival, simulate: simulateSurvival},
	{Name: "hudson_lynx_hare-lotka_volterra", model: lotkaVolterra, simulate: simulateLotkaVolterra},
	{Name: "one_comp_mm_elim_abs-one_comp_mm_elim_abs", Heavy: true, model: oneCompartment, simulate: simulateOneCompartment},
	{Name: "radon_all-radon_variable_intercept_slope_noncentered", Long: true, model: radon, simulate: simulateRadon},
	{Name: "sat-hier_2pl", Long: true, model: correlatedItems, simulate: simulateCorrelatedItems},
	{Name: "traffic_accident_nyc-bym2_offset_only", Long: true, model: bym2, simulate: simulateBYM2},
}

// Model puts the data on d.
func (p Posterior) Model(d *axle.Device, data Arrays) mcmc.Model { return p.model(inputs{d, data}) }

// Summarize summarises one element's chains, which it may change, on the scale on which they can be compared.
func (p Posterior) Summarize(name string, chains [][]float64) mcmc.Stat {
	if p.Heavy {
		for _, chain := range chains {
			for i, x := range chain {
				chain[i] = math.Log(x)
			}
		}
	}
	return mcmc.Summarize(name, chains)
}

// Simulate returns a small data set, and the values behind it of some of the parameters.
func (p Posterior) Simulate(seed uint64) (data, truth Arrays) {
	return p.simulate(rand.New(rand.NewPCG(seed, 0)))
}

type tensor = *axle.Tensor

// inputs makes tensors of a model's data.
type inputs struct {
	d    *axle.Device
	data Arrays
}

func (in inputs) number(name string) float64 {
	if len(in.data[name]) == 0 {
		return 0
	}
	return in.data[name][0]
}

func (in inputs) count(name string) int       { return int(in.number(name)) }
func (in inputs) vector(name string) tensor   { return axle.FromSlice(in.d, in.data[name]) }
func (in inputs) of(values ...float64) tensor { return axle.FromSlice(in.d, values) }
func (in inputs) scalar(value float64) tensor { return axle.Full(in.d, axle.Float64, value) }

// indices makes Stan's count from 0.
func (in inputs) indices(name string) tensor { return in.vector(name).Cast(axle.Int32).Sub(1) }

func free(name string, shape ...int) mcmc.Param { return mcmc.Param{Name: name, Shape: shape} }

func within(c mcmc.Constraint, name string, shape ...int) mcmc.Param {
	return mcmc.Param{Name: name, Shape: shape, Constraint: c}
}

func positive(name string, shape ...int) mcmc.Param { return within(mcmc.Positive(), name, shape...) }

// total adds up all elements of some log densities.
func total(terms ...tensor) tensor {
	sum := terms[0].Sum()
	for _, t := range terms[1:] {
		sum = sum.Add(t.Sum())
	}
	return sum
}
