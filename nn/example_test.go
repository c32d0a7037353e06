package nn_test

import (
	"fmt"
	"log"

	"github.com/axle/axle"
	"github.com/axle/axle/nn"
	"github.com/axle/axle/random"
)

// A network of two layers learns exclusive or.
func Example() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	x := axle.FromSlice(dev, []float32{0, 0, 0, 1, 1, 0, 1, 1}, 4, 2)
	labels := axle.FromSlice(dev, []int32{0, 1, 1, 0})

	model := func(p []*axle.Tensor) *axle.Tensor {
		return nn.Linear(nn.GELU(nn.Linear(x, p[0], p[1])), p[2], p[3])
	}
	keys := random.Split(random.Key(dev, 1), 2)
	w1, b1 := nn.InitLinear(keys[0], axle.Float32, 2, 16)
	w2, b2 := nn.InitLinear(keys[1], axle.Float32, 16, 2)

	adam := nn.Adam{Rate: 0.05}
	state := adam.Init(w1, b1, w2, b2)
	step := axle.Jit(func(state ...*axle.Tensor) []*axle.Tensor {
		_, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor { return nn.CrossEntropy(model(p), labels) }, state[:4]...)
		return adam.Step(state, grads)
	})
	for range 100 {
		next := step(state...)
		axle.Close(state...) // which lets the step overwrite it
		state = next
	}
	fmt.Println(axle.Read[int64](model(state).ArgMax(-1)))
	// Output: [0 1 1 0] <nil>
}

// A filter finds the vertical edges of an image, and a pool keeps the strongest in each half.
func ExampleConv() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	image := axle.FromSlice(dev, []float32{0, 0, 1, 1, 1, 0, 0, 1, 1, 4}, 1, 1, 2, 5)
	filter := axle.FromSlice(dev, []float32{-1, 1}, 1, 1, 1, 2)

	edges := nn.Conv(image, filter, nil, 1, nn.Sliding{})
	fmt.Println(axle.Read[float32](nn.MaxPool(edges, []int{2, 2}, nn.Sliding{Stride: []int{2}})))
	// Output: [1 3] <nil>
}
