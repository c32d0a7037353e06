package model_test

import (
	"context"
	"fmt"
	"log"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
)

func ExampleLoad() {
	dev, err := axle.Open("auto")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	m, err := model.Load(dev, "testdata/scale.mlir")
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()

	out, err := m.Run(context.Background(), map[string]*axle.Tensor{
		"arg0": axle.FromSlice(dev, []float32{1, 2, 3, 4, 5, 6}, 2, 3),
		"arg1": axle.FromSlice(dev, []float32{10, -1}),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(axle.Item[float32](out["out1"]))
}

func ExampleInspect() {
	info, err := model.Inspect("testdata/scale.mlir")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.Format)
	for _, s := range append(info.Inputs, info.Outputs...) {
		fmt.Println(s.Name, s)
	}
	// Output:
	// StableHLO
	// arg0 float32[2 3]
	// arg1 float32[2]
	// out0 float32[2 3]
	// out1 float32[]
}
