package mcmc_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/mcmc"
)

type method = func(context.Context, *axle.Device, mcmc.Model, mcmc.Options) (*mcmc.Result, error)

func TestMAPOnEveryDevice(t *testing.T) {
	t.Parallel()
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		m, _ := conjugate(d, axle.Float32)
		mode, _, err := mcmc.MAP(t.Context(), d, m, mcmc.Options{DType: axle.Float32})
		expect.OK(t, err)
		near(t, "the mode", axle.Concat(0, axle.Stack(0, mode["chance"], mode["rate"]), mode["line"]), []float64{8.0 / 13, 2, 6.0 / 24, 44.0 / 24}, 3e-3)
	})
}

func TestMAPOfACurvedValley(t *testing.T) {
	d := device(t)
	rosenbrock := model(func(v mcmc.Values) *axle.Tensor {
		x, next := v["x"].Slice(0, 0, 19), v["x"].Slice(0, 1, 20)
		return next.Sub(x.Square()).Square().Mul(100).Add(x.Sub(1).Square()).Sum().Neg().Add(7)
	}, mcmc.Param{Name: "x", Shape: []int{20}})
	mode, logp, err := mcmc.MAP(t.Context(), d, rosenbrock, mcmc.Options{})
	if err != nil || !(math.Abs(logp-7) < 1e-9) {
		t.Fatal(logp, err)
	}
	near(t, "the mode", mode["x"], slices.Repeat([]float64{1}, 20), 1e-5)
	sample(t, d, rosenbrock, mcmc.Options{Init: mode, Warmup: -1, Draws: 1})
}

func TestLaplace(t *testing.T) {
	t.Parallel()
	for _, dt := range []axle.DType{axle.Float64, axle.Float32} {
		d := device(t)
		m, exact := conjugate(d, dt)
		derived := m.Derived
		m.Derived = func(v mcmc.Values) mcmc.Values {
			more := derived(v)
			more["log rate"], more["logit"] = v["rate"].Log(), v["chance"].Log().Sub(v["chance"].Neg().Log1p())
			return more
		}
		r := expect.Must(mcmc.Laplace(t.Context(), d, m, mcmc.Options{Draws: 1030, DType: dt}))
		expectMoments(t, r, map[string]moments{
			"line[1]": exact["line[1]"], "line[2]": exact["line[2]"], "y at 1": exact["y at 1"],
			"log rate": {Mean: math.Log(11.0 / 5), SD: math.Sqrt(1.0 / 11)}, "logit": {Mean: math.Log(9.0 / 6), SD: math.Sqrt(1.0/9 + 1.0/6)},
		})
		if text := r.String(); r.Draws != 1030 || strings.Contains(text, "Warning") || strings.Contains(text, "r_hat") || !strings.Contains(text, "Pareto k") {
			t.Error(text)
		}
	}
}

func TestLaplaceIsExactForANormalOfAnyScale(t *testing.T) {
	d := device(t)
	scales := axle.FromSlice(d, []float64{1e-5, 1, 1e4})
	r := expect.Must(mcmc.Laplace(t.Context(), d, model(func(v mcmc.Values) *axle.Tensor {
		return dist.Normal(3, 1).LogProb(v["x"].Div(scales).CumSum(0)).Sum()
	}, mcmc.Param{Name: "x", Shape: []int{3}}), mcmc.Options{}))
	expectMoments(t, r, map[string]moments{"x[1]": {Mean: 3e-5, SD: 1e-5}, "x[2]": {SD: math.Sqrt2}, "x[3]": {SD: 1e4 * math.Sqrt2}})
	if !math.IsInf(r.ParetoK, -1) {
		t.Errorf("Pareto k is %v, though all ratios should be equal", r.ParetoK)
	}
}

// twoModes has one about -2 with the given log mass, and a narrower one about 2 with a mass of 1.
func twoModes(logMass float64) mcmc.Model {
	return model(func(v mcmc.Values) *axle.Tensor {
		return dist.Normal(-2, 0.2).LogProb(v["x"]).Add(logMass).LogAddExp(dist.Normal(2, 0.1).LogProb(v["x"]))
	}, mcmc.Param{Name: "x"})
}

func TestPathfinder(t *testing.T) {
	t.Parallel()
	d := device(t)
	m, want := conjugate(d, axle.Float64)
	r := expect.Must(mcmc.Pathfinder(t.Context(), d, m, mcmc.Options{}))
	for _, s := range r.Summary() {
		// Resampling leaves fewer distinct draws than the summary's own errors suppose.
		if w := want[s.Name]; !(math.Abs(s.Mean-w.Mean) < 0.15*w.SD && math.Abs(s.SD-w.SD) < 0.15*w.SD) {
			t.Errorf("%s has mean %v and sd %v, want %v", s.Name, s.Mean, s.SD, w)
		}
	}
	again := expect.Must(mcmc.Pathfinder(t.Context(), d, m, mcmc.Options{}))
	if len(r.Warnings()) > 0 || !slices.Equal(r.Values("line", 3), again.Values("line", 3)) {
		t.Errorf("it should repeat, with no warning:\n%v", r)
	}

	r = expect.Must(mcmc.Pathfinder(t.Context(), d, twoModes(-math.Log(3)), mcmc.Options{}))
	near(t, "the upper mode's share", r.Tensor(d, "x").Greater(0).Cast(axle.Float64).Mean(), []float64{0.75}, 0.04)
}

func TestDataFarFromTheStarts(t *testing.T) {
	t.Parallel()
	d := device(t)
	for _, c := range []float64{5000, 1e9} {
		y := axle.Arange(d, axle.Float64, 200).Sin().Mul(c / 20).Add(c)
		m := model(func(v mcmc.Values) *axle.Tensor { return dist.Normal(v["mu"], v["s"]).LogProb(y).Sum() },
			mcmc.Param{Name: "mu"}, mcmc.Param{Name: "s", Constraint: mcmc.Positive()})
		sd := c / 20 / math.Sqrt(2*200) // the sines have a mean near 0, and a variance near 1/2
		if mu := expect.Must(mcmc.Pathfinder(t.Context(), d, m, mcmc.Options{})).Summary()[0]; !(math.Abs(mu.Mean-c) < 0.3*sd && math.Abs(mu.SD-sd) < 0.15*sd) {
			t.Errorf("Pathfinder gives %v ± %v, want %v ± %v", mu.Mean, mu.SD, c, sd)
		}
		mode, _, err := mcmc.MAP(t.Context(), d, m, mcmc.Options{})
		expect.OK(t, err)
		near(t, "the mode", mode["mu"].Sub(c).Div(sd), []float64{0}, 0.3)
		starts := sample(t, d, m, mcmc.Options{Warmup: 1, Draws: 1, StepSize: 1e-3, MaxDepth: 1})
		near(t, "the starts", starts.Tensor(d, "mu").Sub(c).Div(sd), make([]float64, 4), 6)
	}
}

func TestAPoorApproximationIsReported(t *testing.T) {
	t.Parallel()
	heavy := model(func(v mcmc.Values) *axle.Tensor { return dist.Cauchy(0, 1).LogProb(v["x"]).Sum() }, mcmc.Param{Name: "x", Shape: []int{30}})
	r := expect.Must(mcmc.Laplace(t.Context(), device(t), heavy, mcmc.Options{}))
	if !strings.Contains(strings.Join(r.Warnings(), ""), "Pareto k") {
		t.Errorf("Pareto k is %v, with no warning", r.ParetoK)
	}
}

func TestChainsStartInTheModesThatMatter(t *testing.T) {
	t.Parallel()
	d := device(t)
	lower := func(m mcmc.Model, o mcmc.Options) (chains int) {
		o.Chains, o.Warmup, o.Draws, o.StepSize, o.MaxDepth = 16, 1, 1, 1e-3, 1
		return len(slices.DeleteFunc(devicetest.Floats(t, sample(t, d, m, o).Tensor(d, "x")), func(x float64) bool { return x > 0 }))
	}
	for seed := range uint64(5) {
		if stuck := lower(twoModes(-30), mcmc.Options{Seed: seed}); stuck > 0 {
			t.Errorf("seed %d starts %d chains in a mode of no mass", seed, stuck)
		}
	}
	if lower(twoModes(-30), mcmc.Options{RandomInit: true}) == 0 {
		t.Error("random starts all missed the lower mode")
	}
	if n := lower(twoModes(-1), mcmc.Options{}); n == 0 || n == 16 {
		t.Errorf("%d of 16 chains start in one of two modes that both matter", n)
	}
}

// The searches outnumber the chains, so the best few of them may all be in one mode.
func TestFewChainsStartInBothModes(t *testing.T) {
	t.Parallel()
	d := device(t)
	for seed := range uint64(4) {
		r := sample(t, d, twoModes(-1), mcmc.Options{Seed: seed, Warmup: 1, Draws: 1, StepSize: 1e-3, MaxDepth: 1})
		if x := devicetest.Floats(t, r.Tensor(d, "x")); slices.Min(x) > 0 || slices.Max(x) < 0 {
			t.Errorf("seed %d starts the chains at %v", seed, x)
		}
	}
}

func TestBadApproximations(t *testing.T) {
	d, ctx := device(t), t.Context()
	x, pair := mcmc.Param{Name: "x"}, mcmc.Param{Name: "x", Shape: []int{2}}
	findMode := func(ctx context.Context, d *axle.Device, m mcmc.Model, o mcmc.Options) (*mcmc.Result, error) {
		mode, _, err := mcmc.MAP(ctx, d, m, o)
		axle.Close(mode["x"])
		return nil, err
	}
	rising := model(func(v mcmc.Values) *axle.Tensor { return v["x"] }, x)
	funnel := model(func(v mcmc.Values) *axle.Tensor { return dist.Normal(0, v["s"]).LogProb(v["x"]).Sum() }, pair, mcmc.Param{Name: "s", Constraint: mcmc.Positive()})
	ridge := model(func(v mcmc.Values) *axle.Tensor { return v["x"].Sum().Square().Neg() }, pair)
	for _, c := range []struct {
		run   method
		model mcmc.Model
		draws int
		want  string
	}{
		{findMode, rising, 0, "found no mode"},
		{findMode, funnel, 0, "found no mode"},
		{mcmc.Laplace, ridge, 0, "does not curve down"},
		{mcmc.Laplace, model(standardNormal, mcmc.Param{Name: "x", Shape: []int{5000}}), 0, "limit is 4096"},
		{mcmc.Pathfinder, model(standardNormal, pair), 1e9, "too many"},
		{mcmc.Pathfinder, model(func(v mcmc.Values) *axle.Tensor { return v["x"].Mul(math.NaN()) }, x), 0, "found no start"},
	} {
		expect.Error(t, expect.Failure(c.run(ctx, d, c.model, mcmc.Options{Draws: c.draws})), nil, c.want)
	}

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for _, run := range []method{findMode, mcmc.Laplace, mcmc.Pathfinder} {
		d, good := device(t), model(standardNormal, pair)
		expect.Error(t, expect.Failure(run(cancelled, d, good, mcmc.Options{})), context.Canceled)
		expect.Error(t, expect.Failure(run(ctx, d, model(nil, x), mcmc.Options{})), nil, "no LogDensity")
		expect.OK(t, expect.Failure(run(ctx, d, good, mcmc.Options{Chains: 1, Draws: 1})))
		expect.OK(t, expect.Failure(run(ctx, d, good, mcmc.Options{Chains: 70, Draws: 3})))
		expect.Same(t, devicetest.BuffersLive(t, d), 0)
	}
}
