package compile_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/testing/plantest"
)

var models = flag.Int("models", 70, "the number of random models for each target")

func TestRandomModelsOnOtherTargets(t *testing.T) {
	for i, named := range slices.Concat(kerneltest.Targets, kerneltest.PipelineTargets) {
		target := named.Target
		memo := schedule.NewMemo()
		for seed := range *models {
			t.Run(fmt.Sprint(named.Name, "/", seed), func(t *testing.T) {
				m := randomModel(rand.New(rand.NewPCG(uint64(i), uint64(seed))), 1<<(10+seed%7))
				p, err := compile.Build(t.Context(), m.graph(), &target, compile.Options{Options: schedule.Options{Memo: memo}})
				if err != nil {
					t.Fatal(err)
				}
				m.check(t, p, &target)
			})
		}
	}
}

// check runs p twice, the second time without its Const steps and with its outputs in the place of their donors.
func (m *model) check(t *testing.T, p *plan.Plan, target *hardware.Target) {
	slots := make([][]byte, len(p.Slots))
	for _, again := range []bool{false, true} {
		for i, s := range p.Slots {
			switch {
			case i < p.Inputs:
				slots[i] = gpuCase{dtype: m.params[i].DType}.encode(m.params[i].values)
			case again && s.Donor >= 0:
				slots[i] = slots[s.Donor]
			case !again || !s.Const:
				slots[i] = bytes.Repeat([]byte{0xff}, s.Bytes)
			}
		}
		for _, s := range p.Steps {
			if !again || !s.Const {
				plantest.RunStep(t, s, slots, target)
			}
		}
		if err := m.compare(slots[p.Inputs:]); err != nil {
			t.Fatalf("%v, by\n%v", err, p)
		}
	}
}

func (m *model) compare(results [][]byte) error {
	for i, out := range m.outputs {
		for j, want := range out.values {
			var bits [8]byte
			copy(bits[:out.DType.Size()], results[i][j*out.DType.Size():])
			got, slack := out.DType.Float(binary.LittleEndian.Uint64(bits[:])), 0.0
			if want != math.Round(want) { // a softmax
				slack = 4e-6 * want
			}
			if !(math.Abs(got-want) <= slack) {
				return fmt.Errorf("element %d of output %d is %v, want %v", j, i, got, want)
			}
		}
	}
	return nil
}

func TestWideGroupsFitSharedMemory(t *testing.T) {
	target := hardware.New(hardware.Target{GPU: true, MaxLanes: 1024, Subgroup: 8, SharedBytes: 32 << 10, Units: 4, Float64: true})
	x, w := graph.NewParam(0, dtype.Float32, []int{4, 4100}), graph.NewParam(1, dtype.Float32, []int{4100, 200})
	y := graph.NewParam(2, dtype.Float64, []int{8, 8192, 8})
	for _, outputs := range [][]*graph.Node{
		{x.MatMul(w)},
		{y.Reduce(graph.Max, 1), y.Cast(dtype.Int32).Reduce(graph.Sum, 1), y.Cast(dtype.Int64).Reduce(graph.Max, 1)},
	} {
		p, err := compile.Build(t.Context(), graph.New([]*graph.Node{x, w, y}, outputs), target, compile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range p.Steps {
			plantest.CheckFits(t, s.Kernel, target)
		}
	}
}
