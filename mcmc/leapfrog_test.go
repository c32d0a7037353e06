package mcmc_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/mcmc"
)

// target is a log density, as tensor code and as plain Go that also fills in the gradient.
type target struct {
	name  string
	logp  func(q *axle.Tensor) *axle.Tensor
	plain func(q, grad []float64) float64
}

func separable(name string, logp func(*axle.Tensor) *axle.Tensor, each func(x float64) (logp, slope float64)) target {
	return target{name, func(q *axle.Tensor) *axle.Tensor { return logp(q).Sum() }, func(q, grad []float64) (sum float64) {
		for i, x := range q {
			var l float64
			l, grad[i] = each(x)
			sum += l
		}
		return sum
	}}
}

func onLogScale(logProb func(*axle.Tensor) *axle.Tensor) func(*axle.Tensor) *axle.Tensor {
	return func(q *axle.Tensor) *axle.Tensor { return logProb(q.Exp()).Add(q) }
}

var targets = []target{
	separable("normal", dist.Normal(1, 2).LogProb, func(x float64) (_, _ float64) {
		return -(x-1)*(x-1)/8 - math.Log(8*math.Pi)/2, (1 - x) / 4
	}),
	separable("exponential", onLogScale(dist.Exponential(2).LogProb), func(x float64) (_, _ float64) {
		return math.Ln2 - 2*math.Exp(x) + x, 1 - 2*math.Exp(x)
	}),
	separable("student t", dist.StudentT(4, 0, 1).LogProb, func(x float64) (_, _ float64) {
		return math.Log(3.0/8) - 2.5*math.Log1p(x*x/4), -5 * x / (4 + x*x)
	}),
	separable("cauchy", dist.Cauchy(0, 1).LogProb, func(x float64) (_, _ float64) {
		return -math.Log(math.Pi * (1 + x*x)), -2 * x / (1 + x*x)
	}),
	separable("half-normal", onLogScale(dist.HalfNormal(1).LogProb), func(x float64) (_, _ float64) {
		return math.Log(2/math.Pi)/2 - math.Exp(2*x)/2 + x, 1 - math.Exp(2*x)
	}),
	separable("weibull", onLogScale(dist.Weibull(1.5, 1).LogProb), func(x float64) (_, _ float64) {
		return math.Log(1.5) + 1.5*x - math.Exp(1.5*x), 1.5 - 1.5*math.Exp(1.5*x)
	}),
	{"composite", func(q *axle.Tensor) *axle.Tensor { // normals with an unknown, exponential scale
		space, _ := mcmc.Model{
			Params: []mcmc.Param{{Name: "scale", Constraint: mcmc.Positive()}, {Name: "x", Shape: []int{q.Size() - 1}}},
			LogDensity: func(v mcmc.Values) *axle.Tensor {
				return v["x"].Div(v["scale"]).Square().Sum().Div(-2 * q.Size()).Sub(v["scale"])
			},
		}.Unconstrained()
		return space.LogDensity(q)
	}, func(q, grad []float64) float64 {
		precision, squares := math.Exp(-2*q[0])/float64(len(q)), 0.0
		for i, x := range q[1:] {
			squares, grad[1+i] = squares+x*x*precision, -x*precision
		}
		grad[0] = squares - math.Exp(q[0]) + 1
		return -squares/2 - math.Exp(q[0]) + q[0]
	}},
}

func wave(n int, phase, offset float64) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = float64(float32(offset + math.Sin(float64(i)+phase)/2))
	}
	return values
}

func near(t *testing.T, what string, got *axle.Tensor, want []float64, tolerance float64) {
	t.Helper()
	values := devicetest.Floats(t, got)
	if !slices.EqualFunc(values, want, func(g, w float64) bool { return math.Abs(g-w) <= tolerance*max(1, math.Abs(w)) }) {
		t.Errorf("%s begins %v, want %v", what, values[:min(4, len(values))], want[:min(4, len(want))])
	}
}

// checkLeapfrog compares with a plain integrator, runs back again, and returns the launches of the way out.
func checkLeapfrog(t *testing.T, d *axle.Device, c target, dt axle.DType, n int) int64 {
	const steps, eps = 8, 0.1
	tolerance := map[axle.DType]float64{axle.Float32: 2e-5, axle.Float64: 1e-11}[dt]
	q, p, invMass, grad := wave(n, 0, 0), wave(n, 1, 0), wave(n, 2, 1), make([]float64, n)
	in := tensors{axle.FromSlice(d, q).Cast(dt), axle.FromSlice(d, p).Cast(dt), axle.FromSlice(d, invMass).Cast(dt)}
	if err := axle.Eval(t.Context(), in...); err != nil {
		t.Fatal(err)
	}
	d.ResetStats()
	got := mcmc.Leapfrog(c.logp, in[0], in[1], in[2], eps, steps)
	if err := axle.Eval(t.Context(), got.Q, got.P, got.Grad, got.LogP); err != nil {
		t.Fatal(err)
	}
	launches := d.Stats().Launches

	var qs, ps, grads, logps, energies []float64
	c.plain(q, grad)
	for range steps {
		for i := range q {
			p[i] += eps / 2 * grad[i]
			q[i] += eps * invMass[i] * p[i]
		}
		logp, energy := c.plain(q, grad), 0.0
		for i := range q {
			p[i] += eps / 2 * grad[i]
			energy += invMass[i] * p[i] * p[i] / 2
		}
		qs, ps, grads, logps, energies = append(qs, q...), append(ps, p...), append(grads, grad...), append(logps, logp), append(energies, energy)
	}
	near(t, "Q", got.Q, qs, tolerance)
	near(t, "P", got.P, ps, tolerance)
	near(t, "Grad", got.Grad, grads, tolerance)
	near(t, "LogP", got.LogP, logps, tolerance)
	near(t, "the kinetic energy", mcmc.KineticEnergy(got.P, in[2]), energies, tolerance)

	last := func(rows *axle.Tensor) *axle.Tensor {
		return axle.FromSlice(d, devicetest.Floats(t, rows)[(steps-1)*n:]).Cast(dt)
	}
	in[0], in[1] = last(got.Q), last(got.P).Neg()
	if err := axle.Eval(t.Context(), in...); err != nil {
		t.Fatal(err)
	}
	near(t, "the way back", last(mcmc.Leapfrog(c.logp, in[0], in[1], in[2], eps, steps).Q), wave(n, 0, 0), tolerance)
	return launches
}

func TestLeapfrog(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for i, c := range targets {
			dt, n := []axle.DType{axle.Float64, axle.Float32}[i%2], []int{5, 1, 33}[i%3]
			if launches := checkLeapfrog(t, d, c, dt, n); launches != 1 {
				t.Errorf("%s takes %d launches", c.name, launches)
			}
		}
	})
}

func TestLeapfrogInManyDimensions(t *testing.T) {
	for i, c := range targets {
		t.Run(c.name, func(t *testing.T) {
			n := 50_001
			if i == 0 {
				n = 1_000_003
			}
			if launches := checkLeapfrog(t, device(t), c, axle.Float64, n); c.name != "composite" && launches != 2 {
				t.Errorf("%d launches, want 2", launches)
			}
		})
	}
}

func TestSpaceRoundTrip(t *testing.T) {
	var params []mcmc.Param
	for i, c := range []mcmc.Constraint{{}, mcmc.Lower(1), mcmc.Upper(1), mcmc.Interval(-3, 1), mcmc.Ordered(), mcmc.Simplex()} {
		params = append(params, mcmc.Param{Name: fmt.Sprint("p", i), Shape: []int{2, 3}, Constraint: c})
	}
	space, err := model(standardNormal, params...).Unconstrained()
	if err != nil || space.Dim() != 5*6+4 {
		t.Fatal(space, err)
	}
	q := wave(space.Dim(), 0, 0)
	near(t, "the position", space.Position(space.Constrain(axle.FromSlice(device(t), q))), q, 1e-13)
}

func TestBadLeapfrog(t *testing.T) {
	d := device(t)
	two, three := axle.Arange(d, axle.Float64, 2), axle.Arange(d, axle.Float64, 3)
	logp := targets[0].logp
	for word, got := range map[string]mcmc.Trajectory{
		"at least one":       mcmc.Leapfrog(logp, two, two, nil, 0.1, 0),
		"[2], [3] and [2]":   mcmc.Leapfrog(logp, two, three, two, 0.1, 1),
		"[2], [2] and [3]":   mcmc.Leapfrog(logp, two, two, three, 0.1, 1),
		"one float dtype":    mcmc.Leapfrog(logp, two, two.Cast(axle.Float32), nil, 0.1, 1),
		"not a scalar":       mcmc.Leapfrog((*axle.Tensor).Square, two, two, nil, 0.1, 1),
		"step size is NaN":   mcmc.Leapfrog(logp, two, two, nil, math.NaN(), 1),
		"tensor is nil":      mcmc.Leapfrog(logp, nil, two, nil, 0.1, 1),
		"log density is nil": mcmc.Leapfrog(nil, two, two, nil, 0.1, 1),
	} {
		for _, x := range (tensors{got.Q, got.P, got.Grad, got.LogP}) {
			if err := x.Err(); err == nil || !strings.Contains(err.Error(), word) {
				t.Errorf("got error %v, want one with %q", err, word)
			}
		}
	}
}

func TestSummarizeTakesAnyChains(t *testing.T) {
	s := mcmc.Summarize("x", [][]float64{{1, 2, 3, 4}, {5, 6, 7, 8, 100}})
	if s.Name != "x" || s.Mean != 4.5 || s.SD != math.Sqrt(6) || !(s.RHat > 1.5) {
		t.Errorf("got %+v", s)
	}
	if s := mcmc.Summarize("none", nil); !math.IsNaN(s.Mean) {
		t.Errorf("no chains have the mean %v", s.Mean)
	}
}
