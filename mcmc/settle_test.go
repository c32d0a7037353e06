package mcmc_test

import (
	"math"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/mcmc"
)

// About one trajectory in 200 reaches the cliff, which a trial alone would often miss.
func TestRareDivergencesShortenTheSteps(t *testing.T) {
	d := device(t)
	step := func(cliff float64, seed uint64) float64 {
		edge := axle.FromSlice(d, []float64{cliff})
		return sample(t, d, model(func(v mcmc.Values) *axle.Tensor {
			return axle.Where(v["x"].Slice(0, 0, 1).Less(edge), v["x"].Square().Sum().Mul(-0.5), math.NaN()).Sum()
		}, mcmc.Param{Name: "x", Shape: []int{20}}), mcmc.Options{Seed: seed, Draws: 1}).Transitions(0)[0].StepSize
	}
	usual := step(100, 0)
	for seed := range uint64(6) {
		if got := step(3.1, seed); got > 0.68*usual {
			t.Errorf("with seed %d the step is %.3f, and without the cliff %.3f", seed, got, usual)
		}
	}
}
