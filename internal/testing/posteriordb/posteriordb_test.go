package posteriordb_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/posteriordb"
	"github.com/axle/axle/mcmc"
)

func TestSimulatedParametersAreRecovered(t *testing.T) {
	for _, p := range posteriordb.All {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			d := devicetest.Open(t, "cpu")
			data, truth := p.Simulate(1)
			r := expect.Must(mcmc.Sample(t.Context(), d, p.Model(d, data), mcmc.Options{Chains: 2, Warmup: 150, Draws: 250, Metric: mcmc.Diagonal}))
			for name, values := range truth {
				for i, want := range values {
					label := name
					if len(r.Shape(name)) > 0 {
						label = fmt.Sprintf("%s[%d]", name, i+1)
					}
					if s := mcmc.Summarize(label, r.Series(label)); !(math.Abs(s.Mean-want) < 4.5*s.SD && s.RHat < 1.5) {
						t.Errorf("%s is %.3g ± %.2g with R-hat %.2f, and the data come from %.3g", label, s.Mean, s.SD, s.RHat, want)
					}
				}
			}
		})
	}
}

// Its other modes explain the oscillation as noise, with a sigma near 1.
func TestNoLotkaVolterraChainStartsStuck(t *testing.T) {
	t.Parallel()
	d := devicetest.Open(t, "cpu")
	p := posteriordb.All[slices.IndexFunc(posteriordb.All, func(p posteriordb.Posterior) bool { return p.Name == "hudson_lynx_hare-lotka_volterra" })]
	data, _ := p.Simulate(1)
	for seed := range uint64(4) {
		r := expect.Must(mcmc.Sample(t.Context(), d, p.Model(d, data), mcmc.Options{Seed: seed, Warmup: 1, Draws: 1, MaxDepth: 1}))
		if sigma := devicetest.Floats(t, r.Tensor(d, "sigma")); slices.Max(sigma) > 0.55 {
			t.Errorf("seed %d starts with %v", seed, sigma)
		}
	}
}

// A GPU lays out a chain's sums, scatters and recurrences in its own ways. With one seed, it must still take the CPU's steps.
func TestAGPUTakesTheSameSteps(t *testing.T) {
	for _, p := range posteriordb.All {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			data, truth := p.Simulate(1)
			run := func(d *axle.Device) (all []float64) {
				m, starts := p.Model(d, data), mcmc.Values{}
				for _, param := range m.Params {
					if values := truth[param.Name]; len(values) == 1 && len(param.Shape) == 0 || slices.Equal(param.Shape, []int{len(values)}) {
						starts[param.Name] = axle.FromSlice(d, values).Reshape(param.Shape...)
					}
				}
				// The second draw starts from a gradient that the chain's own kernel has computed.
				r := expect.Must(mcmc.Sample(t.Context(), d, m, mcmc.Options{Chains: 1, Warmup: -1, Draws: 2, MaxDepth: 1, StepSize: 2e-3, Init: starts}))
				for _, param := range m.Params {
					all = append(all, devicetest.Floats(t, r.Tensor(d, param.Name))...)
				}
				for _, step := range r.Transitions(0) {
					if all = append(all, step.Acceptance, step.Energy); step.Acceptance < 0.9 {
						t.Errorf("a step has an acceptance of %v, so the chain may not move", step.Acceptance)
					}
				}
				return all
			}
			want := run(devicetest.Open(t, "cpu"))
			for i, x := range run(devicetest.Simulate(t, kerneltest.Target("a large GPU"))) {
				if !(math.Abs(x-want[i]) <= 1e-9*(1+math.Abs(want[i]))) {
					t.Fatalf("number %d of %d is %v, and on a CPU %v", i, len(want), x, want[i])
				}
			}
		})
	}
}
