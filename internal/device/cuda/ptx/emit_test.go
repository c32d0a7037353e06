package ptx_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/device/cpu/portable"
	"github.com/axle/axle/internal/device/cuda/cudatest"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/expect"
)

// collect returns the kernels of a suite, which the interpreter runs.
func collect(t *testing.T, suite func(*testing.T, *hardware.Target, kerneltest.Runner), arch ptx.Arch) (kernels []*kernel.Kernel) {
	cudatest.Toolkit(t, "cuda_nvcc", "bin/ptxas")
	target := ptx.Target(arch, 1)
	var mu sync.Mutex
	t.Run("collect", func(t *testing.T) {
		suite(t, target, func(k *kernel.Kernel, groups int, buffers [][]byte, params []uint64) error {
			mu.Lock()
			kernels = append(kernels, k)
			mu.Unlock()
			program, err := portable.Compile(k, target)
			if err != nil {
				return err
			}
			return program.Run(0, groups, buffers, params)
		})
	})
	return kernels
}

func TestEveryInstructionAssembles(t *testing.T) {
	for _, arch := range []ptx.Arch{ptx.Volta, ptx.Ampere, ptx.HopperAlone} {
		cudatest.AssembleKernels(t, collect(t, kerneltest.Run, arch), arch, "-O0")
	}
	cudatest.AssembleKernels(t, collect(t, kerneltest.RunPipelines, ptx.Hopper), ptx.Hopper, "-O0")
}

// kernelsOf plans a function of some tensors of one type.
func kernelsOf(t *testing.T, arch ptx.Arch, like *graph.Node, f func(x, y, z *graph.Node) *graph.Node) (kernels []*kernel.Kernel) {
	g := graph.Function([]*graph.Node{like, like, like}, func(p []*graph.Node) []*graph.Node { return []*graph.Node{f(p[0], p[1], p[2])} })
	g, _ = g.Lower()
	p, err := compile.Build(t.Context(), g, ptx.Target(arch, 132), compile.Options{})
	expect.OK(t, err)
	for _, step := range p.Steps {
		kernels = append(kernels, step.Kernel)
	}
	return kernels
}

// checkTuned fails if a kernel spills registers, or if the assembler cannot let its products overlap other work.
func checkTuned(t *testing.T, arch ptx.Arch, like *graph.Node, f func(x, y, z *graph.Node) *graph.Node) {
	t.Helper()
	kernels := kernelsOf(t, arch, like, f)
	said := cudatest.AssembleKernels(t, kernels, arch, "-v")
	if strings.Count(said, " 0 bytes spill stores") != len(kernels) || strings.Contains(said, "Performance Loss") {
		t.Errorf("%v %v on %v:\n%s", like.DType, like.Shape, arch, said)
	}
}

var tunedArchitectures = []ptx.Arch{ptx.Ampere, ptx.HopperAlone}

func TestMatMulDoesNotSpill(t *testing.T) {
	for _, arch := range tunedArchitectures {
		for _, dt := range []dtype.T{dtype.Float32, dtype.Float16, dtype.BFloat16, dtype.Float64} {
			checkTuned(t, arch, graph.NewParam(0, dt, []int{4096, 4096}), func(x, w, bias *graph.Node) *graph.Node {
				return x.MatMul(w).Add(bias).Apply(graph.Tanh)
			})
		}
		for _, dt := range []dtype.T{dtype.BFloat16, dtype.Int8} {
			checkTuned(t, arch, graph.NewParam(0, dt, []int{8192, 8192}), func(x, w, _ *graph.Node) *graph.Node { return x.MatMul(w) })
		}
	}
}

func causalAttention(q, k, v *graph.Node) *graph.Node {
	return graph.NewAttention(graph.Scoring{Scale: 0.125, Causal: true}, q.Widen(), k.Widen(), v.Widen(), nil).Cast(q.DType)
}

func TestAttentionDoesNotSpill(t *testing.T) {
	withGradient := func(q, k, v *graph.Node) *graph.Node {
		loss := graph.Function([]*graph.Node{q, k, v}, func(p []*graph.Node) []*graph.Node {
			return []*graph.Node{causalAttention(p[0], p[1], p[2]).Apply(graph.Sin).Reduce(graph.Sum, 0, 1, 2).Reshape()}
		})
		results, err := loss.Gradients(3)
		expect.OK(t, err)
		grads := graph.New(loss.Params, results[1:]).Inline([]*graph.Node{q, k, v})
		return grads[0].Add(grads[1]).Add(grads[2])
	}
	for _, arch := range tunedArchitectures {
		checkTuned(t, arch, graph.NewParam(0, dtype.Float16, []int{64, 4096, 64}), withGradient)
		checkTuned(t, arch, graph.NewParam(0, dtype.BFloat16, []int{64, 4096, 128}), withGradient)
		checkTuned(t, arch, graph.NewParam(0, dtype.BFloat16, []int{64, 4096, 256}), withGradient)
	}
}

func TestAttentionWithoutPipelinesAssembles(t *testing.T) {
	for dt, arch := range map[dtype.T]ptx.Arch{dtype.Float16: ptx.Turing, dtype.BFloat16: ptx.Turing, dtype.Float32: ptx.Ampere} {
		cudatest.AssembleKernels(t, kernelsOf(t, arch, graph.NewParam(0, dt, []int{32, 2048, 64}), causalAttention), arch, "-O0")
	}
}

func TestAKernelOfManyArraysAssembles(t *testing.T) {
	cudatest.AssembleKernels(t, []*kernel.Kernel{cudatest.Sum(600)}, ptx.Ampere, "-O0")
}
