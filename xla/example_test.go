package xla_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/xla"
)

func ExampleCompile() {
	dev, err := axle.Open("xla:cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	exe, err := xla.Compile(dev, []byte(`
		func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
			%y = stablehlo.multiply %x, %x : tensor<3xf32>
			return %y : tensor<3xf32>
		}`))
	if err != nil {
		log.Fatal(err)
	}
	defer exe.Close()

	out, err := exe.Run(context.Background(), axle.FromSlice(dev, []float32{1, 2, 3}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(axle.Read[float32](out[0]))
}

func ExampleExport() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	weights := axle.FromSlice(dev, []float32{1, 2, 3, 4, 5, 6}, 3, 2)
	layer := func(in ...*axle.Tensor) []*axle.Tensor { return []*axle.Tensor{in[0].MatMul(weights).Relu()} }
	module, err := xla.Export(layer, axle.Full(dev, axle.Float32, 0, 8, 3))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.TrimSpace(strings.Split(string(module), "\n")[1]))
	// Output: func.func public @main(%p0: tensor<8x3xf32>) -> (tensor<8x2xf32>) {
}
