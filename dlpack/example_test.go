package dlpack_test

import (
	"context"
	"fmt"
	"log"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
)

func Example() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	pixels, err := dlpack.Wrap([]float32{1, 2, 3, 4, 5, 6}, dlpack.Layout{Shape: []int{2, 3}})
	if err != nil {
		log.Fatal(err)
	}
	defer pixels.Close()

	sums, err := dlpack.FromTensor(context.Background(), dlpack.ToTensor(dev, pixels).Sum(1))
	if err != nil {
		log.Fatal(err)
	}
	defer sums.Close()
	fmt.Println(sums)
	fmt.Println(dlpack.Values[float32](sums))
	// Output:
	// float32[2] on cpu:0
	// [6 15] <nil>
}
