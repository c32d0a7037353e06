package plan_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/kernel"
	"github.com/axle/axle/internal/plan"
)

// A large GPU cuts rows into far more pieces than a software driver does, and the last of them may be empty.
func TestSumsOnALargeGPUInterpreted(t *testing.T) {
	target := kernel.Target{GPU: true, MaxLanes: 64, Subgroup: 32, SharedBytes: 48 << 10, Units: 132}
	encode := gpuCase{dtype: dtype.Int32}.encode
	for _, shape := range [][3]int{{1, 150_001, 1}, {1, 300_004, 1}, {3, 9_001, 1}, {1, 40_003, 7}, {2, 2_501, 101}, {1, 4_099, 132}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			length, inner := shape[1], shape[2]
			in, want := make([]float64, shape[0]*length*inner), make([]float64, shape[0]*inner)
			for i := range in {
				in[i] = float64(1 + i%13)
				want[i/(length*inner)*inner+i%inner] += in[i]
			}
			x := graph.NewParam(0, dtype.Int32, shape[:])
			p, err := plan.Build(graph.New([]*graph.Node{x}, []*graph.Node{x.Reduce(graph.Sum, 1)}), &target, plan.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if !bytes.Equal(interpret(t, p, &target, [][]byte{encode(in)}), encode(want)) {
				t.Errorf("the sums are wrong:\n%v", p)
			}
		})
	}
}
