package mcmc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/mcmc"
)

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
