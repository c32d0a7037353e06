package ptx_test

import (
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/device/cuda/cudatest"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

func TestSortsAndScattersAssembleWithoutSpills(t *testing.T) {
	x, at := graph.NewParam(0, dtype.Float32, []int{1, 100_000, 1}), graph.NewParam(1, dtype.Int64, []int{1, 100_000, 1})
	g, _ := graph.New([]*graph.Node{x, at}, []*graph.Node{x.Sorted(), x.Order(40, true), x.ScatterAdd(at, x), x.Cumulate(graph.Max, 1, false)}).Lower()
	p, err := compile.Build(t.Context(), g, ptx.Target(ptx.Ampere, 108), compile.Options{})
	expect.OK(t, err)
	var kernels []*kernel.Kernel
	for _, step := range p.Steps {
		if step.Kernel != nil {
			kernels = append(kernels, step.Kernel)
		}
	}
	cudatest.AssembleKernels(t, kernels, ptx.Ampere, "--warn-on-spills")
}
