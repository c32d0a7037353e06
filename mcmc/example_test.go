package mcmc_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/mcmc"
	"github.com/axle/axle/random"
)

// The rate of a Poisson process, whose posterior is Gamma(32, 4), and a prediction of the next count.
func ExampleSample() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	counts := axle.FromSlice(dev, []int32{9, 12, 10})
	result, err := mcmc.Sample(context.Background(), dev, mcmc.Model{
		Params: []mcmc.Param{{Name: "rate", Constraint: mcmc.Positive()}},
		LogDensity: func(v mcmc.Values) *axle.Tensor {
			return dist.Exponential(1).LogProb(v["rate"]).Add(dist.Poisson(v["rate"]).LogProb(counts).Sum())
		},
	}, mcmc.Options{Seed: 1})
	if err != nil {
		log.Fatal(err)
	}
	rate := result.Summary()[0] // or print the result, for a table of them all
	fmt.Printf("%s: mean %.0f, variance %.0f\n", rate.Name, rate.Mean, rate.SD*rate.SD)

	next := dist.Poisson(result.Tensor(dev, "rate")).Sample(random.Key(dev, 2), axle.Float64) // one for each draw
	fmt.Println("next count:", next.Mean().Round())
	// Output:
	// rate: mean 8, variance 2
	// next count: float64[] 8
}

// A harmonic oscillator gets to the far side in half its period.
func ExampleLeapfrog() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	logp := func(q *axle.Tensor) *axle.Tensor { return q.Square().Sum().Mul(-0.5) }
	q, p := axle.FromSlice(dev, []float64{1, 2}), axle.Full(dev, axle.Float64, 0, 2)
	path := mcmc.Leapfrog(logp, q, p, nil, math.Pi/100, 100)
	last, err := axle.Read[float64](path.Q.Index(0, -1))
	fmt.Printf("%.2f %v\n", last, err)
	// Output: [-1.00 -2.00] <nil>
}

// 1,024 chains of five draws each, in four groups that start far apart.
func ExampleResult_NestedRHat() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	starts := axle.FromSlice(dev, []float64{-20, -5, 5, 20}, 4, 1).BroadcastTo(4, 256).Reshape(1024)
	result, err := mcmc.Sample(context.Background(), dev, mcmc.Model{
		Params:     []mcmc.Param{{Name: "x"}},
		LogDensity: func(v mcmc.Values) *axle.Tensor { return dist.Normal(3, 1).LogProb(v["x"]) },
	}, mcmc.Options{Chains: 1024, Warmup: 100, Draws: 5, Init: mcmc.Values{"x": starts}})
	if err != nil {
		log.Fatal(err)
	}
	nested, err := result.NestedRHat(4)
	if err != nil {
		log.Fatal(err)
	}
	x := result.Summary()[0]
	fmt.Printf("mean of %s: %.0f, R-hat is fine: %v, nested R-hat is fine: %v\n", x.Name, x.Mean, x.RHat < 1.01, nested[0] < 1.01)
	// Output: mean of x: 3, R-hat is fine: false, nested R-hat is fine: true
}
