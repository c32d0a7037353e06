package dist_test

import (
	"fmt"
	"log"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/random"
)

// The log likelihood of some counts, and its slope in the rate.
func Example() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	counts := axle.FromSlice(dev, []int32{2, 0, 3, 5})
	logp, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
		return dist.Poisson(in[0]).LogProb(counts).Sum()
	}, axle.Full(dev, axle.Float64, 2))
	both, err := axle.Read[float64](axle.Stack(0, logp, grads[0]))
	fmt.Printf("%.3f %v\n", both, err)
	// Output: [-8.341 1.000] <nil>
}

func ExampleDistribution_Sample() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	shapes := axle.FromSlice(dev, []float32{1, 4, 10})
	draws := dist.Gamma(shapes, 2).Sample(random.Key(dev, 42), axle.Float32, 100_000, 3)
	means, err := axle.Read[float32](draws.Mean(0))
	fmt.Printf("%.1f %v\n", means, err)
	// Output: [0.5 2.0 5.0] <nil>
}
