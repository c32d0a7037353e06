package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/nn"
)

// scalar is one element's state in a plain optimiser.
type scalar struct{ p, m, v, steps float64 }

func plainAdam(rate, beta1, beta2, epsilon, decay float64) func(*scalar, float64) {
	return func(s *scalar, g float64) {
		s.steps++
		s.m, s.v = beta1*s.m+(1-beta1)*g, beta2*s.v+(1-beta2)*g*g
		m, v := s.m/(1-math.Pow(beta1, s.steps)), s.v/(1-math.Pow(beta2, s.steps))
		s.p = s.p*(1-rate*decay) - rate*m/(math.Sqrt(v)+epsilon)
	}
}

var optimizers = map[string]struct {
	nn.Optimizer
	plain func(s *scalar, g float64)
}{
	"SGD": {nn.SGD{}, func(s *scalar, g float64) { s.p -= 0.01 * g }},
	"momentum": {nn.SGD{Rate: 0.1, Momentum: 0.9, WeightDecay: 0.05}, func(s *scalar, g float64) {
		s.m = 0.9*s.m + g + 0.05*s.p
		s.p -= 0.1 * s.m
	}},
	"Adam":  {nn.Adam{}, plainAdam(0.001, 0.9, 0.999, 1e-8, 0)},
	"AdamW": {nn.Adam{Rate: 0.3, Beta1: 0.8, Beta2: 0.95, Epsilon: 0.01, WeightDecay: 0.1}, plainAdam(0.3, 0.8, 0.95, 0.01, 0.1)},
}

var paramShapes = [][]int{{3, 7}, {5}}

func TestOptimizersMatchPlainLoops(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		for name, o := range optimizers {
			for _, dt := range []axle.DType{axle.Float64, axle.Float32} {
				values, params := inputs(d, dt, paramShapes)
				state := o.Init(params...)
				step := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return o.Step(in[2:], in[:2]) })
				var want []scalar
				for _, p := range slices.Concat(values...) {
					want = append(want, scalar{p: p})
				}
				for i := range uint64(6) {
					g := sample(10+i, len(want))
					state = step(append([]*axle.Tensor{axle.FromSlice(d, g[:21], 3, 7).Cast(dt), axle.FromSlice(d, g[21:]).Cast(dt)}, state...)...)
					for j := range want {
						o.plain(&want[j], g[j])
					}
				}
				var final []float64
				for _, s := range want {
					final = append(final, s.p)
				}
				near(t, name, axle.Concat(0, state[0].Reshape(-1), state[1]), final, tolerances[dt])
			}
		}
	})
}

func TestHalfParametersHaveWideMoments(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	// In float16, this gradient's square and epsilon would both be zero.
	adam := nn.Adam{Rate: axle.Full(d, axle.Float64, 0.25)}
	state := adam.Step(adam.Init(axle.Full(d, axle.Float16, 1, 2)), []*axle.Tensor{axle.FromSlice(d, []float32{0x1p-14, 0}).Cast(axle.Float16)})
	if near(t, "Adam", state[0], []float64{0.75, 1}, 0); state[0].DType() != axle.Float16 {
		t.Errorf("the parameter became %v", state[0].DType())
	}
}

func TestOptimizersHoldNoMemory(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for name, o := range optimizers {
		_, params := inputs(d, axle.Float32, paramShapes)
		state := o.Init(params...)
		for range 3 {
			next := o.Step(state, params)
			axle.Close(state...)
			if state = next; axle.Eval(t.Context(), state...) != nil {
				t.Fatal(name, axle.Eval(t.Context(), state...))
			}
		}
		if axle.Close(append(params, state...)...); d.Stats().BuffersLive != 0 {
			t.Fatalf("%s left %d buffers", name, d.Stats().BuffersLive)
		}
	}
}

func TestBadOptimizerArguments(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	_, params := inputs(d, axle.Float32, paramShapes)
	refused := func(o nn.Optimizer, grads []*axle.Tensor, kind error, word string) {
		t.Helper()
		state := o.Init(params...)
		next := o.Step(state, grads)
		if len(next) != len(state) {
			t.Errorf("a state of %d became %d", len(state), len(next))
		}
		for _, x := range next {
			devicetest.Refused(t, x, kind, word)
		}
	}
	for _, o := range optimizers {
		refused(o, params[:1], axle.ErrShape, "1 gradients")
		refused(o, []*axle.Tensor{params[0], params[1].Unsqueeze(0)}, axle.ErrShape, "gradient 1 is [1 5]")
		refused(o, []*axle.Tensor{params[0].Cast(axle.Float64), params[1]}, axle.ErrDType, "gradient 0 is float64")
		refused(o, []*axle.Tensor{params[0], nil}, nil, "nil")
		devicetest.Refused(t, o.Init(axle.Arange(d, axle.Int32, 3))[0], axle.ErrDType, "int32")
		devicetest.Refused(t, o.Init(nil)[0], nil, "nil")
	}
	refused(nn.SGD{Momentum: 1}, params, nil, "Momentum")
	refused(nn.SGD{Rate: params[1]}, params, axle.ErrShape, "Rate")
	refused(nn.Adam{Beta2: math.NaN()}, params, nil, "betas")
	devicetest.Refused(t, nn.Adam{}.Init()[0], nil, "no parameters")
}
