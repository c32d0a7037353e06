package vulkan

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device/cpu/portable"
	"github.com/axle/axle/internal/device/vulkan/vk"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// The interpreter stands in for devices that behave in each way.
func TestProbeTellsDevicesApart(t *testing.T) {
	for _, want := range []behaviour{
		{fusedFMA: true, keepsTiny64: true, subgroup: 32},
		{fusedFMA: false, keepsTiny64: true, subgroup: 64},
		{fusedFMA: true, keepsTiny64: true, subgroup: 8},
		{fusedFMA: false, keepsTiny64: true, subgroup: 128},
	} {
		k, params := probeKernel(true)
		code, err := portable.Compile(k, &hardware.Target{Subgroup: want.subgroup, FusedFMA: want.fusedFMA})
		if err != nil {
			t.Fatal(err)
		}
		var rows [probeRows][probeLanes]uint32
		data := make([]byte, binary.Size(rows))
		err = code.Run(0, 1, [][]byte{data}, params)
		_, decoding := binary.Decode(data, binary.LittleEndian, &rows)
		got, probing := behaviourOf(&rows)
		if err = errors.Join(err, decoding, probing); err != nil || got != want {
			t.Errorf("got %+v (%v), want %+v", got, err, want)
		}
		rows[rowFirstLane][77]++
		if _, err := behaviourOf(&rows); !errors.Is(err, fault.ErrUnavailable) {
			t.Errorf("with scattered subgroups, got %v", err)
		}
	}
}

func TestTargetFollowsTheProbe(t *testing.T) {
	var p vk.PhysicalDevice
	p.Properties.DeviceType, p.Properties11.SubgroupSize = vk.PhysicalDeviceTypeDiscreteGPU, 64
	p.Properties.Limits.MaxComputeWorkGroupInvocations, p.Properties.Limits.MaxComputeWorkGroupSize[0] = 1024, 1024
	if got := targetOf(&p, behaviour{subgroup: 32}); got.FusedFMA || got.Subgroup != 32 || !got.FlushesTiny64 {
		t.Errorf("for a device that does less than it says, got %+v", got)
	}
	seen := behaviour{fusedFMA: true, keepsTiny64: true, subgroup: 64}
	if got := targetOf(&p, seen); !got.FusedFMA || got.Subgroup != 64 || got.FlushesTiny64 {
		t.Errorf("for one that does all, got %+v", got)
	}
	p.Subgroups.MinSubgroupSize, p.Subgroups.MaxSubgroupSize = 8, 64
	if got := optionsOf(&p, seen); got.Subgroup != 8 || !got.WiderSubgroups {
		t.Errorf("for one that picks a size for each pipeline, got %+v", got)
	}
}

func TestSubgroupsNarrowerThanTheDevices(t *testing.T) {
	r := newRig(t, quiet, nil)
	r.options.Subgroup, r.options.WiderSubgroups = 2, true
	seen, err := r.probe()
	r.must(err)
	if seen.subgroup != 2 {
		t.Errorf("kernels see subgroups of %d, want 2", seen.subgroup)
	}
}

func TestFloat64LaunchesAreCutShorter(t *testing.T) {
	var p vk.PhysicalDevice
	p.Properties.DeviceType, p.Units = vk.PhysicalDeviceTypeDiscreteGPU, 20
	parts := func(dt dtype.T) int {
		b := kernel.NewBuilder("square", lanes)
		x := b.Param(dt)
		b.Op(kernel.Mul, x, x)
		step := &plan.Step{Kernel: b.Finish(), Groups: 60_000, Flops: 1 << 41}
		return len(task{step: step, cost: speedOf(&p).LaunchCost(step)}.slice(speedOf(&p)))
	}
	if single, double := parts(dtype.Float32), parts(dtype.Float64); double < 50*single {
		t.Errorf("%d parts in float64 and %d in float32", double, single)
	}
}
