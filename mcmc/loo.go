package mcmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/multicore"
	"github.com/axle/axle/internal/ops/composite"
	"github.com/axle/axle/mcmc/internal/psis"
)

// ELPD estimates how well a model predicts new data: its expected log pointwise predictive density. Higher is better.
type ELPD struct {
	Estimate, SE float64
	Parameters   float64 // their effective number, p_loo

	// These have an element for each observation: each of LogLikelihood's, row-major.
	Pointwise []float64
	ParetoK   []float64

	Unreliable []int // the observations, counted from 0, whose ParetoK is too high: above 0.7, or less with few draws

	_ struct{}
}

// String gives the estimate, and a warning if it is unreliable.
func (e *ELPD) String() string {
	if e == nil {
		return "<nil>"
	}
	text := fmt.Sprintf("elpd_loo %.1f ± %.1f, p_loo %.1f, from %d observations", e.Estimate, e.SE, e.Parameters, len(e.Pointwise))
	if len(e.Unreliable) > 0 {
		text += fmt.Sprintf("\nWarning: Pareto k is too high for %d of them, so the estimate is unreliable. "+
			"Refit without each of those, or use a more robust model.", len(e.Unreliable))
	}
	return text
}

// LOO estimates leave-one-out cross-validation by Pareto smoothed importance sampling (Vehtari, Gelman and Gabry 2017).
// It evaluates m.LogLikelihood, on d, at each of r's draws, which must be from m's posterior.
func LOO(ctx context.Context, d *axle.Device, m Model, r *Result) (*ELPD, error) {
	e, err := loo(ctx, d, m, r)
	return e, bridge.Describe("mcmc.LOO", err)
}

func loo(ctx context.Context, d *axle.Device, m Model, r *Result) (*ELPD, error) {
	switch {
	case ctx == nil:
		return nil, errNilContext
	case m.LogLikelihood == nil:
		return nil, errors.New("the model has no LogLikelihood; move the observations' terms there from LogDensity, and do not Sum them")
	case r == nil || r.Chains*r.Draws < 2:
		return nil, errors.New("the result has too few draws")
	case r.options.PriorOnly:
		return nil, errors.New("the draws are from the prior")
	}
	draws := r.Chains * r.Draws
	tail := psis.TailLength(draws, r.efficiency(m)) + 1
	var all []leftOut
	err := r.eachLogLikelihood(ctx, d, m, func(block []float64, observations int) (err error) {
		if all == nil {
			if all, err = newLeftOut(observations, min(2*tail, draws)); err != nil {
				return err
			}
		}
		if at := slices.IndexFunc(block, func(l float64) bool { return !isFinite(l) }); at >= 0 {
			return fmt.Errorf("the log likelihood of observation %d, counted from 0, is %v at some draw", at%observations, block[at])
		}
		multicore.Each(observations, func(i int) {
			for at := i; at < len(block); at += observations {
				all[i].add(block[at], tail)
			}
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	e := &ELPD{Pointwise: make([]float64, len(all)), ParetoK: make([]float64, len(all))}
	multicore.Each(len(all), func(i int) { e.Pointwise[i], e.ParetoK[i] = all[i].estimate(draws, tail) })
	e.Estimate, e.SE = sumAndError(e.Pointwise)
	for i, o := range all {
		e.Parameters += o.likelihood.log() - math.Log(float64(draws)) - e.Pointwise[i]
		if e.ParetoK[i] > psis.HighestK(draws) {
			e.Unreliable = append(e.Unreliable, i)
		}
	}
	return e, nil
}

// efficiency is the mean effective sample size of m's parameters, as a share of the draws.
func (r *Result) efficiency(m Model) float64 {
	sum, count, summary := 0.0, 0, r.Summary()
	for i, c := range r.columns() {
		root := summary[i].SD / summary[i].MCSE
		ess := root * root
		if isFinite(ess) && slices.ContainsFunc(m.Params, func(p Param) bool { return p.Name == c.name }) {
			sum, count = sum+ess, count+1
		}
	}
	if count == 0 {
		return 1
	}
	return sum / float64(count*r.Chains*r.Draws)
}

// eachLogLikelihood calls use with blocks of the log likelihood, which have a row of observations for each draw.
func (r *Result) eachLogLikelihood(ctx context.Context, d *axle.Device, m Model, use func(block []float64, observations int) error) error {
	const mostElements = 1 << 20
	space, err := m.Unconstrained()
	if err != nil {
		return err
	}
	for _, p := range m.Params {
		if v := r.variable(p.Name); v.values == nil || !slices.Equal(v.shape, p.Shape) {
			return shapeError("the result has no draws of %q with shape %v; is it from another model?", p.Name, p.Shape)
		}
	}
	for _, v := range r.variables[:r.parameters] {
		if !slices.ContainsFunc(m.Params, func(p Param) bool { return p.Name == v.name }) {
			return shapeError("the result has draws of a parameter %q, which the model lacks; is it from another model?", v.name)
		}
	}
	evaluate := axle.Jit(axle.Map(func(row ...tensor) tensors {
		values := make(Values)
		for i, p := range m.Params {
			values[p.Name] = row[i]
		}
		return tensors{space.call("LogLikelihood", m.LogLikelihood, values).Cast(r.options.DType)}
	}))
	scope := axle.NewScope()
	defer func() { _ = scope.Close() }()
	at := func(chain, first, count int) tensor {
		in := make(tensors, len(m.Params))
		for i, p := range m.Params {
			v := r.variable(p.Name)
			in[i] = scope.Track(fromFloats(d, r.options.DType, v.values[chain][first*v.size():][:count*v.size()], append([]int{count}, v.shape...)...))
		}
		defer axle.Close(in...)
		return evaluate(in...)[0]
	}
	one := at(0, 0, 1)
	if err := composite.Unusable(one); err != nil {
		return err
	}
	if one.Size() == 0 {
		return shapeError("the log likelihood has shape %v, so there are no observations to leave out", one.Shape()[1:])
	}
	if one.Size() == 1 {
		return shapeError("the log likelihood has shape %v; it needs an element for each observation, so do not Sum it", one.Shape()[1:])
	}
	var block []float64
	rows := max(mostElements/one.Size(), 1)
	for chain := range r.Chains {
		for first := 0; first < r.Draws; first += rows {
			x := at(chain, first, min(rows, r.Draws-first))
			if err = axle.Eval(ctx, x); err == nil {
				block, err = readFloats(block, x)
			}
			if err = cmp.Or(err, x.Close()); err == nil {
				err = use(block, one.Size())
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// leftOut is what PSIS needs of one observation's log likelihoods. Only the largest ratios are smoothed, so the others
// are summed as they come, and memory grows only with the square root of the draws.
type leftOut struct {
	largest          []float64 // log ratios; once it is full, the lower half is dropped
	cutoff           float64
	rest, likelihood logSum
}

func newLeftOut(observations, room int) ([]leftOut, error) {
	all, buffers := make([]leftOut, observations), make([][]float64, observations)
	err := makeRoom(buffers, room)
	for i := range all {
		all[i] = leftOut{largest: buffers[i], cutoff: math.Inf(-1)}
	}
	return all, err
}

func (o *leftOut) add(logLikelihood float64, tail int) {
	o.likelihood.add(logLikelihood)
	if -logLikelihood <= o.cutoff {
		o.rest.add(-logLikelihood)
		return
	}
	if o.largest = append(o.largest, -logLikelihood); len(o.largest) == 2*tail {
		o.trim(tail)
	}
}

// trim keeps the given number of ratios, in rising order.
func (o *leftOut) trim(tail int) {
	slices.Sort(o.largest)
	dropped := len(o.largest) - tail
	for _, ratio := range o.largest[:dropped] {
		o.rest.add(ratio)
	}
	o.largest = slices.Delete(o.largest, 0, dropped)
	o.cutoff = o.largest[0]
}

// estimate is the log of the likelihood's weighted mean. A weight that is not smoothed is the likelihood's reciprocal.
func (o *leftOut) estimate(draws, tail int) (elpd, k float64) {
	o.trim(tail)
	weights := slices.Clone(o.largest)
	k = psis.SmoothTail(weights)
	weighted, total := logSum{sum: float64(draws - tail)}, o.rest
	for i, w := range weights {
		weighted.add(w - o.largest[i])
		total.add(w)
	}
	return weighted.log() - total.log(), k
}

// logSum is sum·exp(shift).
type logSum struct{ sum, shift float64 }

// add adds exp(x).
func (l *logSum) add(x float64) {
	switch {
	case l.sum == 0:
		l.sum, l.shift = 1, x
	case x > l.shift:
		l.sum, l.shift = l.sum*math.Exp(l.shift-x)+1, x
	default:
		l.sum += math.Exp(x - l.shift)
	}
}

func (l logSum) log() float64 { return math.Log(l.sum) + l.shift }

// sumAndError returns the sum of independent terms, and its standard error.
func sumAndError(terms []float64) (sum, se float64) {
	_, variance := moments(terms)
	return floats.Sum(terms), math.Sqrt(float64(len(terms)-1) * variance)
}
