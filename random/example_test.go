package random_test

import (
	"fmt"
	"log"

	"github.com/axle/axle"
	"github.com/axle/axle/random"
)

// A million points in the unit square estimate π. They are drawn and counted without being stored.
func Example() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	keys := random.Split(random.Key(dev, 42), 2)
	x := random.Uniform(keys[0], axle.Float32, 1_000_000)
	y := random.Uniform(keys[1], axle.Float32, 1_000_000)
	pi, err := axle.Item[float32](x.Square().Add(y.Square()).Less(1).Cast(axle.Float32).Mean().Mul(4))
	fmt.Printf("%.2f %v\n", pi, err)
	// Output: 3.14 <nil>
}
