package mcmc_test

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/mcmc"
)

// location has a standard normal prior on the centre x of the observations.
func location(y *axle.Tensor, noise func(x *axle.Tensor) dist.Distribution) mcmc.Model {
	m := model(standardNormal, mcmc.Param{Name: "x"})
	m.LogLikelihood = func(v mcmc.Values) *axle.Tensor { return noise(v["x"]).LogProb(y) }
	return m
}

func unitNoise(x *axle.Tensor) dist.Distribution { return dist.Normal(x, 1) }

func TestLOOAgreesWithArviZ(t *testing.T) {
	t.Parallel()
	python, d := need.Python(t, "arviz"), device(t)
	y := axle.FromSlice(d, append(series(19), 7))
	estimates, folders := make(map[string]*mcmc.ELPD), []string{"testdata/loo.py"}
	for name, noise := range map[string]func(*axle.Tensor) dist.Distribution{
		"normal": unitNoise,
		"narrow": func(x *axle.Tensor) dist.Distribution { return dist.Normal(x, 0.2) },
		"cauchy": func(x *axle.Tensor) dist.Distribution { return dist.Cauchy(x, 1) },
	} {
		m := location(y, noise)
		m.Derived = func(v mcmc.Values) mcmc.Values { return mcmc.Values{"log_lik": m.LogLikelihood(v)} }
		r, folder := sample(t, d, m, mcmc.Options{Draws: 500}), filepath.Join(t.TempDir(), name)
		expect.OK(t, os.Mkdir(folder, 0o700))
		expect.Must(r.SaveStanCSV(filepath.Join(folder, "fit")))
		estimates[name], folders = expect.Must(mcmc.LOO(t.Context(), d, m, r)), append(folders, folder)
	}
	cmd := exec.CommandContext(t.Context(), python, folders...)
	cmd.Stderr = os.Stderr
	var want []struct {
		Name                        string
		Figures, Pointwise, ParetoK []float64
		Weight                      float64
	}
	expect.OK(t, json.Unmarshal(expect.Must(cmd.Output()), &want))
	ranking := expect.Must(mcmc.Compare(estimates))
	for i, w := range want {
		got, e := ranking[i], ranking[i].ELPD
		// ArviZ stops its search for the weights early.
		if got.Name != w.Name || !(math.Abs(got.Weight-w.Weight) < 2e-3) || !floats.EqualApprox(e.Pointwise, w.Pointwise, 1e-9) ||
			!floats.EqualApprox(e.ParetoK, w.ParetoK, 1e-9) || !floats.EqualApprox([]float64{e.Estimate, e.SE, e.Parameters, got.Behind, got.BehindSE}, w.Figures, 1e-9) {
			t.Errorf("got %+v with %v and %v, want %+v", got, e.Pointwise, e.ParetoK, w)
		}
	}
	if e := estimates["narrow"]; !slices.Contains(e.Unreliable, 19) || !strings.Contains(e.String(), "unreliable") || estimates["cauchy"].Unreliable != nil {
		t.Errorf("the outlier should trouble only the narrow model:\n%v", ranking)
	}
}

// With so many observations, the draws come in several blocks.
func TestLOOAgreesWithRefitting(t *testing.T) {
	t.Parallel()
	const n = 1200
	d, y := device(t), series(n)
	m := location(axle.FromSlice(d, y, 2, n/2), unitNoise)
	e := expect.Must(mcmc.LOO(t.Context(), d, m, sample(t, d, m, mcmc.Options{Chains: 2})))
	for i, v := range y {
		mean, variance := (floats.Sum(y)-v)/n, 1+1.0/n
		if want := -(v-mean)*(v-mean)/variance/2 - math.Log(2*math.Pi*variance)/2; !(math.Abs(e.Pointwise[i]-want) < 0.015) {
			t.Fatalf("observation %d has %v, want %v", i, e.Pointwise[i], want)
		}
	}
}

func TestStackingWeights(t *testing.T) {
	// Each of the first two models explains only its own observations, and the third none.
	const never = -800
	ranking := expect.Must(mcmc.Compare(map[string]*mcmc.ELPD{
		"most": {Estimate: never, Pointwise: []float64{0, 0, 0, never}},
		"some": {Estimate: 3 * never, Pointwise: []float64{never, never, never, 0}},
		"none": {Estimate: 4 * never, Pointwise: []float64{never, never, never, never}},
	}))
	if got := []float64{ranking[0].Weight, ranking[1].Weight, ranking[2].Weight}; !floats.EqualApprox(got, []float64{0.75, 0.25, 0}, 1e-6) {
		t.Errorf("the weights are %v:\n%v", got, ranking)
	}
}

func TestPriorAndPosteriorPredictions(t *testing.T) {
	t.Parallel()
	d := device(t)
	m := location(axle.FromSlice(d, []float64{2, 4, 6}), unitNoise)
	m.Generate = func(v mcmc.Values, key *axle.Tensor) mcmc.Values {
		return mcmc.Values{"y": unitNoise(v["x"]).Sample(key, axle.Float64)}
	}
	expectMoments(t, sample(t, d, m, mcmc.Options{PriorOnly: true}), map[string]moments{"x": {SD: 1}, "y": {SD: math.Sqrt2}})
	expectMoments(t, sample(t, d, m, mcmc.Options{}), map[string]moments{"x": {Mean: 3, SD: 0.5}, "y": {Mean: 3, SD: math.Sqrt(1.25)}})
	m.LogDensity = nil
	expectMoments(t, sample(t, d, m, mcmc.Options{}), map[string]moments{"x": {Mean: 4, SD: math.Sqrt(1.0 / 3)}})
	expect.Error(t, expect.Failure(mcmc.Sample(t.Context(), d, m, mcmc.Options{PriorOnly: true})), nil, "PriorOnly needs")
}

func TestBadLOO(t *testing.T) {
	d, ctx := device(t), t.Context()
	y := axle.FromSlice(d, []float64{1, -1})
	good := location(y, unitNoise)
	r := sample(t, d, good, mcmc.Options{Warmup: -1, Draws: 20})
	with := func(f func(mcmc.Values) *axle.Tensor) mcmc.Model {
		return mcmc.Model{Params: good.Params, LogLikelihood: f}
	}
	for want, m := range map[string]mcmc.Model{
		"no LogLikelihood":  with(nil),
		"do not Sum":        with(standardNormal),
		"unknown parameter": with(func(v mcmc.Values) *axle.Tensor { return v["typo"] }),
		"observation 1,":    with(func(v mcmc.Values) *axle.Tensor { return y.Log().Add(v["x"]) }),
		"another model":     {Params: []mcmc.Param{{Name: "x", Shape: []int{2}}}, LogLikelihood: good.LogLikelihood},
	} {
		expect.Error(t, expect.Failure(mcmc.LOO(ctx, d, m, r)), nil, want)
	}
	expect.Error(t, expect.Failure(mcmc.LOO(ctx, d, good, nil)), nil, "too few draws")
	expect.Error(t, expect.Failure(mcmc.LOO(ctx, nil, good, r)), nil, "device")
	expect.Error(t, expect.Failure(mcmc.LOO(ctx, d, good, sample(t, d, good, mcmc.Options{Warmup: -1, Draws: 5, PriorOnly: true}))), nil, "prior")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	expect.Error(t, expect.Failure(mcmc.LOO(cancelled, d, good, r)), context.Canceled)
	if e := expect.Must(mcmc.LOO(ctx, d, good, sample(t, d, good, mcmc.Options{Chains: 1, Warmup: -1, Draws: 2}))); len(e.Unreliable) != 2 {
		t.Errorf("two draws give %v", e)
	}

	e := expect.Must(mcmc.LOO(ctx, d, good, r))
	expect.Error(t, expect.Failure(mcmc.Compare(nil)), nil, "no models")
	expect.Error(t, expect.Failure(mcmc.Compare(map[string]*mcmc.ELPD{"a": e, "b": nil})), nil, `"b" has no estimate`)
	expect.Error(t, expect.Failure(mcmc.Compare(map[string]*mcmc.ELPD{"a": e, "b": {Pointwise: []float64{0}}})), axle.ErrShape, "same data")
}

func TestLOONeedsObservationsAndTheModelsOwnDraws(t *testing.T) {
	d := device(t)
	normal := func(y []float64, params ...mcmc.Param) mcmc.Model {
		data := axle.FromSlice(d, y)
		return mcmc.Model{Params: params, LogLikelihood: func(v mcmc.Values) *axle.Tensor { return dist.Normal(v["a"], 1).LogProb(data) }}
	}
	a, b, y := mcmc.Param{Name: "a"}, mcmc.Param{Name: "b"}, []float64{1, 2}
	r := sample(t, d, normal(y, a, b), mcmc.Options{Warmup: -1, Draws: 10})
	expect.Error(t, expect.Failure(mcmc.LOO(t.Context(), d, normal(y, a), r)), axle.ErrShape, `"b", which the model lacks`)
	expect.Error(t, expect.Failure(mcmc.LOO(t.Context(), d, normal(nil, a, b), r)), axle.ErrShape, "no observations")
}
