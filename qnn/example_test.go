package qnn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/axle/axle/qnn"
)

// A loop over frames, which reuses its buffers.
func ExampleGraph_Execute() {
	rt, err := qnn.Open(qnn.WithPerformance(qnn.Sustained))
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	c, err := rt.LoadFile("detector.bin")
	if err != nil {
		log.Fatal(err)
	}
	g, err := c.Graph("")
	if err != nil {
		log.Fatal(err)
	}
	in := [][]byte{make([]byte, g.Info().Inputs[0].Bytes)}
	var out [][]byte // the first call allocates them
	for range 100 {
		// The camera fills in[0] here.
		if out, err = g.Execute(context.Background(), in, out); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(qnn.ReadStats().LastTime)
}

func ExamplePerformance_Check() {
	fmt.Println(qnn.Performance("turbo").Check())
	// Output: there is no performance mode "turbo"; use burst, sustained, balanced or power-saver
}
