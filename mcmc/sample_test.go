package mcmc_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/posteriors"
	"github.com/axle/axle/mcmc"
)

type tensors = []*axle.Tensor

func model(logp func(mcmc.Values) *axle.Tensor, params ...mcmc.Param) mcmc.Model {
	return mcmc.Model{Params: params, LogDensity: logp}
}

func standardNormal(v mcmc.Values) *axle.Tensor { return v["x"].Square().Sum().Mul(-0.5) }

func meanSteps(r *mcmc.Result) (steps float64) {
	for chain := range r.Chains {
		for _, t := range r.Transitions(chain) {
			steps += float64(t.Steps) / float64(r.Chains*r.Draws)
		}
	}
	return steps
}

func TestConstraints(t *testing.T) {
	t.Parallel()
	d := device(t)
	alpha := axle.FromSlice(d, []float64{1, 2, 5})
	r := sample(t, d, model(func(v mcmc.Values) *axle.Tensor {
		return v["above"].Neg().Add(v["below"]).Add(v["rising"].Square().Sum().Mul(-0.5)).Add(v["shares"].Log().Mul(alpha.Sub(1)).Sum())
	},
		mcmc.Param{Name: "above", Constraint: mcmc.Lower(3)}, mcmc.Param{Name: "below", Constraint: mcmc.Upper(-1)},
		mcmc.Param{Name: "between", Constraint: mcmc.Interval(2, 8)}, mcmc.Param{Name: "rising", Shape: []int{2}, Constraint: mcmc.Ordered()},
		mcmc.Param{Name: "shares", Shape: []int{3}, Constraint: mcmc.Simplex()},
	), mcmc.Options{})
	want := map[string]moments{
		"above": {Mean: 4, SD: 1}, "below": {Mean: -2, SD: 1}, "between": {Mean: 5, SD: math.Sqrt(3)},
		"rising[1]": {Mean: -1 / math.SqrtPi, SD: math.Sqrt(1 - 1/math.Pi)}, "rising[2]": {Mean: 1 / math.SqrtPi, SD: math.Sqrt(1 - 1/math.Pi)},
	}
	for i, a := range []float64{1, 2, 5} {
		want[fmt.Sprintf("shares[%d]", i+1)] = moments{Mean: a / 8, SD: math.Sqrt(a * (8 - a) / (64 * 9))}
	}
	expectMoments(t, r, want)
}

// TestMetrics samples x = scale (z + 30 shared), in which all the elements are close to one line.
func TestMetrics(t *testing.T) {
	for _, c := range []struct {
		dim        int
		asked, got mcmc.Metric
		dtype      axle.DType
	}{
		{12, mcmc.Auto, mcmc.Dense, axle.Float64}, {12, mcmc.Dense, mcmc.Dense, axle.Float32},
		{12, mcmc.LowRank, mcmc.LowRank, axle.Float64}, {200, mcmc.Auto, mcmc.LowRank, axle.Float64},
	} {
		t.Run(fmt.Sprint(c.dim, c.asked, c.dtype), func(t *testing.T) {
			t.Parallel()
			const shared = 30
			d, n := device(t), float64(c.dim)
			scales, want := make([]float64, c.dim), make(map[string]moments)
			for i := range scales {
				scales[i] = math.Pow(10, float64(i%5-2))
				want[fmt.Sprintf("x[%d]", i+1)] = moments{SD: scales[i] * math.Sqrt(1+shared*shared)}
			}
			scale := axle.FromSlice(d, scales).Cast(c.dtype)
			r := sample(t, d, model(func(v mcmc.Values) *axle.Tensor {
				u := v["x"].Div(scale)
				return u.Sub(u.Mean()).Square().Sum().Add(u.Mean().Square().Mul(n / (1 + n*shared*shared))).Mul(-0.5)
			}, mcmc.Param{Name: "x", Shape: []int{c.dim}}), mcmc.Options{Metric: c.asked, DType: c.dtype})
			expectMoments(t, r, want)
			// With the scales alone, a trajectory needs some hundreds of steps.
			if r.Metric != c.got || meanSteps(r) > 32 {
				t.Errorf("the metric is %v and takes %.1f steps a draw, want %v and few", r.Metric, meanSteps(r), c.got)
			}
		})
	}
}

func TestAutoKeepsTheDiagonalForARoundPosterior(t *testing.T) {
	t.Parallel()
	m := model(standardNormal, mcmc.Param{Name: "x", Shape: []int{1000}})
	if r := sample(t, device(t), m, mcmc.Options{Warmup: 400, Draws: 1}); r.Metric != mcmc.Diagonal {
		t.Errorf("the metric is %v", r.Metric)
	}
}

// Many independent elements end each trajectory long before the correlated ones have crossed their ridge.
func TestSlowElementsGetLongerTrajectories(t *testing.T) {
	t.Parallel()
	const ridge = 3
	d, m := device(t), model(func(v mcmc.Values) *axle.Tensor {
		return standardNormal(v).Add(dist.Normal(v["y"].Mean(), 1).LogProb(v["y"]).Sum()).Add(dist.Normal(0, ridge).LogProb(v["y"].Mean()))
	}, mcmc.Param{Name: "y", Shape: []int{30}}, mcmc.Param{Name: "x", Shape: []int{200}})
	with := mcmc.Summarize("", sample(t, d, m, mcmc.Options{Metric: mcmc.Diagonal, Warmup: 600}).Series("y[1]"))
	without := mcmc.Summarize("", sample(t, d, m, mcmc.Options{Metric: mcmc.Diagonal, Warmup: 599}).Series("y[1]"))
	if !(with.ESSBulk > 1.5*without.ESSBulk && math.Abs(with.SD-math.Sqrt(ridge*ridge+29.0/30)) < 4.5*with.MCSESD) {
		t.Errorf("the trials give %+v, against %+v", with, without)
	}
}

func TestEightSchoolsLaunchesRarely(t *testing.T) {
	t.Parallel()
	d := device(t)
	var before, after int64
	r := sample(t, d, posteriors.EightSchools.Model(d), mcmc.Options{Progress: func(done, _ int) {
		after = d.Stats().Launches
		if done <= 1000 {
			before = after
		}
	}})
	// A block of 100 iterations is one launch, with a few around it for its random numbers and results.
	if after-before > 10*16 || meanSteps(r) < 3 {
		t.Errorf("%d launches for 1,000 draws of %.1f steps", after-before, meanSteps(r))
	}
}

func TestLongDataLaunchesRarely(t *testing.T) {
	t.Parallel()
	d := devicetest.Open(t, "cpu")
	sample(t, d, posteriors.Simulated(300_000, 1).Model(d), mcmc.Options{Chains: 2, Warmup: -1, Draws: 50, MaxDepth: 2, StepSize: 1e-6})
	if launches := d.Stats().Launches; launches > 200 { // in lockstep, each step would take a dozen
		t.Errorf("%d launches for 150 steps", launches)
	}
}

func TestCentredEightSchoolsDiverges(t *testing.T) {
	t.Parallel()
	d := device(t)
	y, sigma := axle.FromSlice(d, posteriors.EightSchools.Y), axle.FromSlice(d, posteriors.EightSchools.Sigma)
	r := sample(t, d, model(func(v mcmc.Values) *axle.Tensor {
		return dist.Normal(v["mu"], v["tau"]).LogProb(v["theta"]).Add(dist.Normal(v["theta"], sigma).LogProb(y)).Sum().
			Add(dist.Normal(0, 5).LogProb(v["mu"])).Add(dist.HalfCauchy(5).LogProb(v["tau"]))
	}, mcmc.Param{Name: "theta", Shape: []int{8}}, mcmc.Param{Name: "mu"}, mcmc.Param{Name: "tau", Constraint: mcmc.Positive()}), mcmc.Options{})
	if warnings := strings.Join(r.Warnings(), "\n"); !strings.Contains(warnings, "diverge") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestSeedsAndRecords(t *testing.T) {
	t.Parallel()
	d := device(t)
	m := model(standardNormal, mcmc.Param{Name: "x", Shape: []int{3}})
	run := func(seed uint64) *mcmc.Result {
		return sample(t, d, m, mcmc.Options{Chains: 2, Warmup: -1, Draws: 130, Seed: seed, StepSize: 0.25, MaxDepth: 3})
	}
	r := run(0)
	x := r.Values("x", 1)
	if len(x) != 3*130 || !slices.Equal(x, run(0).Values("x", 1)) || slices.Equal(x, run(1).Values("x", 1)) || slices.Equal(x, r.Values("x", 0)) {
		t.Fatal("draws should depend on the seed and the chain, and on nothing else")
	}
	for i, got := range r.Transitions(1) {
		logp := -(x[3*i]*x[3*i] + x[3*i+1]*x[3*i+1] + x[3*i+2]*x[3*i+2]) / 2
		if !(math.Abs(got.LogDensity-logp) <= 1e-12) || got.Energy < -logp || !(math.Abs(got.StepSize-0.25) <= 1e-12) ||
			got.Acceptance < 0.8 || got.Acceptance > 1 || got.Depth > 3 || got.Steps < 1<<got.Depth-1 || got.Steps > 7 || got.Divergent {
			t.Fatalf("draw %d with log density %v has the record %+v", i, logp, got)
		}
	}
}

func TestDrawsAsATensor(t *testing.T) {
	t.Parallel()
	d := device(t)
	for _, dt := range []axle.DType{axle.Float64, axle.Float32} {
		r := sample(t, d, model(standardNormal, mcmc.Param{Name: "x", Shape: []int{2}}), mcmc.Options{Chains: 2, Warmup: -1, Draws: 3, DType: dt})
		x := r.Tensor(d, "x")
		if x.DType() != dt || !slices.Equal(x.Shape(), []int{6, 2}) || !slices.Equal(devicetest.Floats(t, x), append(r.Values("x", 0), r.Values("x", 1)...)) {
			t.Errorf("got %v from %v and %v", x, r.Values("x", 0), r.Values("x", 1))
		}
		devicetest.Refused(t, r.Tensor(d, "x[1]"), nil, `"x[1]"`, `["x"]`)
	}
}

func TestInitialValues(t *testing.T) {
	t.Parallel()
	d := device(t)
	m := model(func(v mcmc.Values) *axle.Tensor { // not finite where x is below 50, or y below 1.5
		return standardNormal(v).Add(v["x"].Sub(50).Log()).Add(v["y"].Sub(1.5).Log())
	}, mcmc.Param{Name: "x", Constraint: mcmc.Positive()}, mcmc.Param{Name: "y"})
	r := sample(t, d, m, mcmc.Options{Chains: 2, Warmup: -1, Draws: 1, StepSize: 1e-9, MaxDepth: 1, Init: mcmc.Values{"x": axle.FromSlice(d, []float64{60, 70})}})
	for chain, want := range []float64{60, 70} {
		if x, y := r.Values("x", chain)[0], r.Values("y", chain)[0]; !(math.Abs(x-want) <= 1e-4) || y < 1.5 || y > 2 {
			t.Errorf("chain %d began at %v, %v", chain, x, y)
		}
	}
}

func TestCancellingKeepsTheDraws(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var reported []int
	r, err := mcmc.Sample(ctx, device(t), model(standardNormal, mcmc.Param{Name: "x"}), mcmc.Options{Warmup: 50, Draws: 1e9, Progress: func(done, total int) {
		reported = append(reported, done)
		if done >= 250 && total == 1e9+50 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || r == nil {
		t.Fatalf("got %v and error %v", r, err)
	}
	if r.Draws != 200 || len(r.Values("x", 3)) != 200 || !slices.IsSorted(reported) {
		t.Errorf("%d draws after progress %v", r.Draws, reported)
	}
}

func TestBadModels(t *testing.T) {
	d := device(t)
	x, pair := mcmc.Param{Name: "x"}, mcmc.Param{Name: "x", Shape: []int{2}}
	scale := mcmc.Param{Name: "s", Constraint: mcmc.Positive()}
	good := model(standardNormal, x)
	derived := func(f func(mcmc.Values) mcmc.Values) mcmc.Model {
		return mcmc.Model{Params: good.Params, LogDensity: standardNormal, Derived: f}
	}
	for _, c := range []struct {
		model   mcmc.Model
		options mcmc.Options
		word    string
	}{
		{model(func(v mcmc.Values) *axle.Tensor { return v["x"].Mul(math.NaN()) }, x), mcmc.Options{}, "NaN"},
		{model(func(v mcmc.Values) *axle.Tensor { return v["x"].Square() }, pair), mcmc.Options{}, "not a scalar"},
		{model(func(v mcmc.Values) *axle.Tensor { return v["x"].Add(v["typo"]) }, x), mcmc.Options{}, "unknown parameter"},
		{model(func(v mcmc.Values) *axle.Tensor { return dist.Normal(v["typo"], 1).LogProb(v["x"]) }, x), mcmc.Options{}, "unknown parameter"},
		{model(func(v mcmc.Values) *axle.Tensor { return v["x"].Reshape(3) }, x), mcmc.Options{}, "Reshape at sample_test.go"},
		{model(nil, x), mcmc.Options{}, "no LogDensity"},
		{model(standardNormal), mcmc.Options{}, "no parameters"},
		{model(standardNormal, x, x), mcmc.Options{}, "name of its own"},
		{model(standardNormal, mcmc.Param{Name: "x", Shape: []int{-1}}), mcmc.Options{}, "negative"},
		{model(standardNormal, mcmc.Param{Name: "x", Constraint: mcmc.Simplex()}), mcmc.Options{}, "last axis"},
		{model(standardNormal, mcmc.Param{Name: "x", Constraint: mcmc.Interval(1, 1)}), mcmc.Options{}, "empty"},
		{derived(func(v mcmc.Values) mcmc.Values { return mcmc.Values{"y": v["typo"]} }), mcmc.Options{}, "unknown parameter"},
		{derived(func(v mcmc.Values) mcmc.Values { return mcmc.Values{"x": v["x"].Neg()} }), mcmc.Options{}, "already"},
		{good, mcmc.Options{Chains: -1}, "chains"},
		{good, mcmc.Options{TargetAccept: 1}, "TargetAccept"},
		{good, mcmc.Options{MaxDepth: 99}, "MaxDepth"},
		{good, mcmc.Options{DType: axle.Int32}, "DType"},
		{good, mcmc.Options{Init: mcmc.Values{"y": nil}}, "unknown parameter"},
		{good, mcmc.Options{Init: mcmc.Values{"x": axle.Arange(d, axle.Float64, 3)}}, "initial value"},
		{model(standardNormal, unit), mcmc.Options{Init: mcmc.Values{"x": axle.Full(d, axle.Float64, 2)}}, "outside its constraint"},
		{model(standardNormal, x, scale), mcmc.Options{Init: mcmc.Values{"s": axle.FromSlice(d, []float64{1, 1, 0, 1})}}, `"s" for chain 3`},
		{good, mcmc.Options{Init: mcmc.Values{"x": axle.Full(d, axle.Float64, math.NaN())}}, `"x" for chain 1`},
		{good, mcmc.Options{Init: mcmc.Values{"x": axle.Full(d, axle.Float64, 1e200)}}, "its initial values. There, the log density is -Inf"},
		{good, mcmc.Options{Init: mcmc.Values{"x": nil}}, `"x" is nil`},
	} {
		if r, err := mcmc.Sample(t.Context(), d, c.model, c.options); r != nil || err == nil || !strings.Contains(err.Error(), c.word) {
			t.Errorf("got error %v, want one with %q", err, c.word)
		}
	}
	if _, err := mcmc.Sample(t.Context(), nil, good, mcmc.Options{}); err == nil {
		t.Error("a nil device gave no error")
	}
}
