package mcmc_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/mcmc"
)

// byQuadrature integrates a density of one parameter.
func byQuadrature(lo, hi float64, logp func(float64) float64) moments {
	const points = 2000
	at := func(i int) float64 { return lo + (hi-lo)*(float64(i)+0.5)/points }
	logs := make([]float64, points)
	for i := range logs {
		logs[i] = logp(at(i))
	}
	var total, first, second float64
	for i, l := range logs {
		w := math.Exp(l - slices.Max(logs))
		total, first, second = total+w, first+w*at(i), second+w*at(i)*at(i)
	}
	return moments{Mean: first / total, SD: math.Sqrt(second/total - first*first/total/total)}
}

func series(n int) []float64 {
	r, y := rand.New(rand.NewPCG(3, 4)), make([]float64, n)
	for i := range y {
		y[i] = 1.5*math.Sin(float64(i)/2) + 0.5*r.NormFloat64()
	}
	return y
}

var unit = mcmc.Param{Name: "x", Constraint: mcmc.Interval(0, 1)}

func TestRecurrenceOverTime(t *testing.T) {
	t.Parallel()
	d, y := device(t), series(150)
	ys := axle.FromSlice(d, y)
	r := sample(t, d, model(func(v mcmc.Values) *axle.Tensor { // exponential smoothing
		_, errs := axle.ScanRows(tensors{ys}, func(level, y tensors) (next, out tensors) {
			e := y[0].Sub(level[0])
			return tensors{level[0].Add(e.Mul(v["x"]))}, tensors{e}
		}, axle.Full(d, axle.Float64, 0))
		return errs[0].Square().Sum().Mul(-0.5)
	}, unit), mcmc.Options{})
	expectMoments(t, r, map[string]moments{"x": byQuadrature(0, 1, func(x float64) (logp float64) {
		level := 0.0
		for _, v := range y {
			logp, level = logp-(v-level)*(v-level)/2, level+(v-level)*x
		}
		return logp
	})})
}

func TestHiddenMarkovModel(t *testing.T) {
	t.Parallel()
	d, y := device(t), series(80)
	emitted := axle.FromSlice(d, y).Unsqueeze(1).Sub(axle.FromSlice(d, []float64{-1, 1})).Square().Neg()
	r := sample(t, d, model(func(v mcmc.Values) *axle.Tensor {
		stay, leave := v["x"].Log(), v["x"].Neg().Log1p()
		moves := axle.Stack(0, stay, leave, leave, stay).Reshape(2, 2)
		forward, _ := axle.ScanRows(tensors{emitted}, func(f, e tensors) (next, out tensors) {
			return tensors{moves.Add(f[0]).LogSumExp(1).Add(e[0])}, nil
		}, axle.Full(d, axle.Float64, 0, 2))
		return forward[0].LogSumExp()
	}, unit), mcmc.Options{})
	expectMoments(t, r, map[string]moments{"x": byQuadrature(0, 1, func(x float64) float64 {
		a, b := 1.0, 1.0
		for _, v := range y {
			a, b = (a*x+b*(1-x))*math.Exp(-(v+1)*(v+1)), (b*x+a*(1-x))*math.Exp(-(v-1)*(v-1))
		}
		return math.Log(a + b)
	})})
}

func TestGaussianProcess(t *testing.T) {
	t.Parallel()
	const n, noise = 14, 0.25
	d, y := device(t), series(n)
	at, ys := axle.Arange(d, axle.Float64, n), axle.FromSlice(d, y)
	gaps := at.Unsqueeze(1).Sub(at).Square()
	diagonal := gaps.Equal(0).Cast(axle.Float64)
	r := sample(t, d, model(func(v mcmc.Values) *axle.Tensor {
		l := gaps.Mul(v["x"].Neg()).Exp().Add(diagonal.Mul(noise)).Cholesky()
		return l.SolveTriangular(ys, true).Square().Sum().Mul(-0.5).Sub(l.Mul(diagonal).Sum(1).Log().Sum())
	}, unit), mcmc.Options{})
	expectMoments(t, r, map[string]moments{"x": byQuadrature(0, 1, func(x float64) (logp float64) {
		var k [n][n + 1]float64 // Gaussian elimination, with y as a last column
		for i := range n {
			for j := range n {
				k[i][j] = math.Exp(-x * float64((i-j)*(i-j)))
			}
			k[i][i], k[i][n] = 1+noise, y[i]
		}
		for i := range n {
			logp -= (k[i][n]*k[i][n]/k[i][i] + math.Log(k[i][i])) / 2
			for below := i + 1; below < n; below++ {
				for j, ratio := i, k[below][i]/k[i][i]; j <= n; j++ {
					k[below][j] -= ratio * k[i][j]
				}
			}
		}
		return logp
	})})
}

// TestLargeModel has too much data for one kernel, so its chains run masked, as a series of kernels.
func TestLargeModel(t *testing.T) {
	t.Parallel()
	const n = 300_000
	d := device(t)
	y := axle.Arange(d, axle.Float32, n).Mod(3).Sub(1)
	r := sample(t, d, model(func(v mcmc.Values) *axle.Tensor { return y.Sub(v["x"]).Square().Mean().Mul(-8) }, mcmc.Param{Name: "x"}),
		mcmc.Options{Chains: 2, Warmup: 100, Draws: 1200, DType: axle.Float32})
	expectMoments(t, r, map[string]moments{"x": {SD: 0.25}})
}
