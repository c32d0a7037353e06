package mcmc_test

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/mcmc"
	"github.com/axle/axle/random"
)

// narrow has x ~ Normal(0, 0.1), so that x plus a standard normal shows at once whether the noise is fresh.
func narrow() mcmc.Model {
	return model(func(v mcmc.Values) *axle.Tensor { return v["x"].Square().Mul(-50) }, mcmc.Param{Name: "x"})
}

var brief = mcmc.Options{Chains: 2, Warmup: -1, Draws: 5}

func TestGenerateDrawsFreshNoise(t *testing.T) {
	t.Parallel()
	d, m := device(t), narrow()
	inner := axle.Jit(func(in ...*axle.Tensor) tensors { return tensors{random.Normal(in[0], axle.Float64)} })
	m.Derived = func(v mcmc.Values) mcmc.Values { return mcmc.Values{"twice": v["x"].Mul(2)} }
	m.Generate = func(v mcmc.Values, key *axle.Tensor) mcmc.Values {
		keys := random.Split(key, 4)
		v["y"] = dist.Normal(v["x"], 1).Sample(keys[0], axle.Float64)
		v["count"] = dist.Poisson(v["twice"].Exp().Mul(30)).Sample(keys[1], axle.Int32)
		v["gamma"] = dist.Gamma(4, 2).Sample(keys[2], axle.Float64, 2)
		walk, _ := axle.ScanRows(tensors{axle.Arange(d, axle.Int32, 9)}, func(sum, i tensors) (next, out tensors) {
			return tensors{sum[0].Add(inner(random.Fold(keys[3], i[0]))[0])}, nil
		}, axle.Full(d, axle.Float64, 0))
		v["walk"] = walk[0]
		return v
	}
	r := sample(t, d, m, mcmc.Options{})
	rate := 30 * math.Exp(0.02) // the mean of a log-normal
	expectMoments(t, r, map[string]moments{
		"x": {SD: 0.1}, "y": {SD: math.Sqrt(1.01)}, "walk": {SD: 3}, "gamma[1]": {Mean: 2, SD: 1}, "gamma[2]": {Mean: 2, SD: 1},
		"count": {Mean: rate, SD: math.Sqrt(rate + rate*rate*math.Expm1(0.04))},
	})
	expect.Same(t, r.Names(), []string{"x", "twice", "count", "gamma", "walk", "y"})
	expect.Same(t, r.Tensor(d, "gamma").Shape(), []int{4000, 2})
	paths := expect.Must(r.SaveStanCSV(filepath.Join(t.TempDir(), "run")))
	if csv := string(expect.Must(os.ReadFile(paths[0]))); !strings.Contains(csv, ",x,twice,count,gamma.1,gamma.2,walk,y\n") {
		t.Errorf("the CSV starts:\n%.600s", csv)
	}
}

func TestGenerateKeys(t *testing.T) {
	t.Parallel()
	d, plain, m := device(t), narrow(), narrow()
	m.Generate = func(_ mcmc.Values, key *axle.Tensor) mcmc.Values { return mcmc.Values{"key": key} }
	o := mcmc.Options{Chains: 3, Warmup: 30, Draws: 250} // several blocks, the last one short
	r, again, without := sample(t, d, m, o), sample(t, d, m, o), sample(t, d, plain, o)
	expect.Same(t, again.Series("key[1]"), r.Series("key[1]"))
	expect.Same(t, without.Series("x"), r.Series("x"))

	o.Seed = 1
	seen := map[[2]float64]bool{}
	for _, r := range []*mcmc.Result{r, sample(t, d, m, o)} {
		for key := range slices.Chunk(devicetest.Floats(t, r.Tensor(d, "key")), 2) {
			seen[[2]float64(key)] = true
		}
	}
	expect.Same(t, len(seen), 2*3*250)
}

// waysToDraw are functions that add random numbers to a scalar, from a key that they capture or make.
func waysToDraw(t *testing.T, d *axle.Device) map[string]func(x *axle.Tensor) *axle.Tensor {
	key, f64 := random.Key(d, 1), axle.Float64
	zero, other := axle.Full(d, f64, 0), devicetest.Open(t, "cpu")
	normal := func(key *axle.Tensor) *axle.Tensor { return random.Normal(key, f64) }
	captures := func(in ...*axle.Tensor) tensors { return tensors{in[0].Add(normal(key))} }
	takes := func(in ...*axle.Tensor) tensors { return tensors{in[0].Add(normal(in[1]))} }
	tracedCaptures, tracedTakes := axle.Jit(captures), axle.Jit(takes)
	nested := axle.Jit(func(in ...*axle.Tensor) tensors { return tracedCaptures(in...) })
	expect.OK(t, axle.Eval(t.Context(), tracedCaptures(zero)[0], tracedTakes(zero, key)[0], nested(zero)[0]))

	ways := map[string]func(x *axle.Tensor) *axle.Tensor{
		"dist":                 func(x *axle.Tensor) *axle.Tensor { return dist.Normal(x, 1).Sample(key, f64) },
		"dist, by rejection":   func(x *axle.Tensor) *axle.Tensor { return dist.Poisson(x.Exp()).Sample(key, f64) },
		"Jit":                  func(x *axle.Tensor) *axle.Tensor { return axle.Jit(captures)(x)[0] },
		"Jit, traced before":   func(x *axle.Tensor) *axle.Tensor { return tracedCaptures(x)[0] },
		"Jit, given the key":   func(x *axle.Tensor) *axle.Tensor { return tracedTakes(x, key)[0] },
		"Jit that calls a Jit": func(x *axle.Tensor) *axle.Tensor { return nested(x)[0] },
		"Map": func(x *axle.Tensor) *axle.Tensor {
			return axle.Map(takes)(x.Reshape(1), key.Reshape(1, 2))[0].Sum()
		},
		"Scan": func(x *axle.Tensor) *axle.Tensor {
			final, _ := axle.Scan(2, func(c tensors) (next, out tensors) {
				return append(takes(c...), random.Fold(c[1], 1)), nil
			}, x, key)
			return final[0]
		},
		"Cond": func(x *axle.Tensor) *axle.Tensor {
			return axle.Cond(x.Less(0), func(in ...*axle.Tensor) tensors { return in }, captures, x)[0]
		},
		"Grad": func(x *axle.Tensor) *axle.Tensor {
			_, slope := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return in[0].Mul(normal(key)) }, x)
			return slope[0]
		},
	}
	for name, noise := range map[string]func() *axle.Tensor{
		"Normal":            func() *axle.Tensor { return normal(key) },
		"Uniform":           func() *axle.Tensor { return random.Uniform(key, f64) },
		"Bits":              func() *axle.Tensor { return random.Bits(key, axle.Uint8) },
		"Integers":          func() *axle.Tensor { return random.Integers(key, axle.Int32, 0, 9) },
		"Bernoulli":         func() *axle.Tensor { return random.Bernoulli(key, 0.5) },
		"certain Bernoulli": func() *axle.Tensor { return random.Bernoulli(key, 1) },
		"Permutation":       func() *axle.Tensor { return random.Permutation(key, 3).Index(0, 0) },
		"a new key":         func() *axle.Tensor { return normal(random.Split(random.Key(d, 2), 2)[1]) },
		"another device":    func() *axle.Tensor { return normal(random.Key(other, 2)).To(d) },
		"evaluated": func() *axle.Tensor {
			noise := normal(key)
			expect.OK(t, axle.Eval(t.Context(), noise))
			return noise
		},
		"another goroutine": func() *axle.Tensor {
			noise := make(chan *axle.Tensor)
			go func() { noise <- normal(key) }()
			return <-noise
		},
	} {
		ways[name] = func(x *axle.Tensor) *axle.Tensor { return x.Add(noise().Cast(f64)) }
	}
	return ways
}

func TestRepeatedNoiseIsRefused(t *testing.T) {
	t.Parallel()
	d := device(t)
	ways := waysToDraw(t, d)
	for _, name := range slices.Sorted(maps.Keys(ways)) {
		t.Run(name, func(t *testing.T) {
			refused := func(m mcmc.Model, words ...string) {
				t.Helper()
				expect.Error(t, expect.Failure(mcmc.Sample(t.Context(), d, m, brief)), nil, words...)
			}
			noisy := func(v mcmc.Values) mcmc.Values { return mcmc.Values{"y": ways[name](v["x"])} }
			m := narrow()
			m.Derived = noisy
			refused(m, "Derived at generate_test.go", `"y"`, "Model.Generate")

			m = narrow()
			m.Generate = func(v mcmc.Values, _ *axle.Tensor) mcmc.Values { return noisy(v) }
			refused(m, `"y"`, "the key that Model.Generate is given")

			m.Generate = nil
			m.LogDensity = func(v mcmc.Values) *axle.Tensor { return noisy(v)["y"].Square().Neg() }
			refused(m, "LogDensity", "random draw", "Param")
		})
	}
}

func TestBadGenerate(t *testing.T) {
	t.Parallel()
	d, m := device(t), narrow()
	captured := random.Key(d, 1)
	m.Derived = func(v mcmc.Values) mcmc.Values { return mcmc.Values{"twice": v["x"].Mul(2)} }
	for _, c := range []struct {
		name  string
		value func(v mcmc.Values, noise *axle.Tensor) *axle.Tensor
		word  string
	}{
		{"x", func(_ mcmc.Values, noise *axle.Tensor) *axle.Tensor { return noise }, "already"},
		{"twice", func(_ mcmc.Values, noise *axle.Tensor) *axle.Tensor { return noise }, "already"},
		{"y", func(v mcmc.Values, noise *axle.Tensor) *axle.Tensor { return noise.Add(v["typo"]) }, "unknown parameter"},
		{"y", func(mcmc.Values, *axle.Tensor) *axle.Tensor { return nil }, "nil"},
		{"y", func(_ mcmc.Values, noise *axle.Tensor) *axle.Tensor {
			return noise.Add(random.Normal(captured, axle.Float64))
		}, "the same in every draw"},
	} {
		m.Generate = func(v mcmc.Values, key *axle.Tensor) mcmc.Values {
			return mcmc.Values{c.name: c.value(v, random.Normal(key, axle.Float64))}
		}
		expect.Error(t, expect.Failure(mcmc.Sample(t.Context(), d, m, brief)), nil, "Generate", c.word)
	}
}

// Simulated data are constants like any other, whoever else is drawing at the time.
func TestDataDrawnBeforehandBesideConcurrentDraws(t *testing.T) {
	t.Parallel()
	d := device(t)
	key := random.Key(d, 1)
	simulate := axle.Jit(func(in ...*axle.Tensor) tensors { return tensors{random.Normal(in[0], axle.Float64)} })
	pending, evaluated, jitted := random.Normal(key, axle.Float64), random.Normal(key, axle.Float64), simulate(key)[0]
	datum := devicetest.Floats(t, evaluated)[0]
	shift := axle.Jit(func(in ...*axle.Tensor) tensors { return tensors{in[0].Add(pending)} })
	shifted := func(x *axle.Tensor) *axle.Tensor {
		var other sync.WaitGroup
		other.Go(func() { axle.Close(random.Normal(key, axle.Float64), simulate(key)[0]) })
		other.Wait()
		return shift(x)[0].Add(evaluated).Add(jitted)
	}
	m := model(func(v mcmc.Values) *axle.Tensor { return shifted(v["x"]).Square().Neg() }, mcmc.Param{Name: "x"})
	m.Derived = func(v mcmc.Values) mcmc.Values { return mcmc.Values{"y": shifted(v["x"])} }
	m.Generate = func(v mcmc.Values, _ *axle.Tensor) mcmc.Values { return mcmc.Values{"z": shifted(v["x"])} }
	r := sample(t, d, m, brief)
	for i, x := range r.Values("x", 0) {
		y, z := r.Values("y", 0)[i], r.Values("z", 0)[i]
		if !(math.Abs(y-x-3*datum) < 1e-12) || z != y {
			t.Errorf("x is %v and the datum %v, but y is %v and z %v", x, datum, y, z)
		}
	}
}
