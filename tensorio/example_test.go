package tensorio_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/axle/axle"
	"github.com/axle/axle/tensorio"
)

func Example() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	folder, err := os.MkdirTemp("", "weights")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	path := filepath.Join(folder, "layer.safetensors")
	err = tensorio.Save(path, map[string]*axle.Tensor{
		"weight": axle.FromSlice(dev, []float32{1, 2, 3, 4, 5, 6}, 3, 2),
		"bias":   axle.FromSlice(dev, []float32{0.5, -0.5}),
	})
	if err != nil {
		log.Fatal(err)
	}

	layer, err := tensorio.Load(dev, path)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(axle.Read[float32](layer["weight"].Sum(0).Add(layer["bias"])))
	// Output: [9.5 11.5] <nil>
}
