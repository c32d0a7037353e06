package vulkan

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

// behaviour is what generated code depends on and Vulkan does not promise, so that only running a kernel can tell.
// Its zero value assumes nothing of the arithmetic.
type behaviour struct {
	// fusedFMA says that Fma rounds once. Mesa splits it on AMD's GPUs before RDNA2, for example.
	fusedFMA bool
	// keepsTiny64 says that float64 subnormals survive, as they do on most GPUs that do not say so.
	keepsTiny64 bool
	// subgroup is the number of lanes that ran as one, which may be fewer than the driver reports.
	subgroup int
}

// probeLanes is both the widest subgroup that Vulkan allows and the widest group that it guarantees.
const probeLanes = 128

// The rows of the probe's result. Each has a Uint32 for every lane.
const (
	rowFirstLane = iota // of the lane's subgroup
	rowFused
	rowKeepsTiny
	probeRows
)

// probeKernel takes its operands as parameters, so that the driver cannot work out the answers while it compiles.
func probeKernel(float64s bool) (*kernel.Kernel, []uint64) {
	b := kernel.NewBuilder("probe", probeLanes)
	var params []uint64
	operand := func(t dtype.T, v float64) kernel.Value {
		params = append(params, t.FromFloat(v))
		return b.Param(t)
	}
	// (1+e)(1-e) - 1 is -e², or zero if the product is rounded first.
	fuses := func(t dtype.T, e float64) kernel.Value {
		fma := b.Op(kernel.Fma, operand(t, 1+e), operand(t, 1-e), operand(t, -1))
		return b.Op(kernel.Lt, fma, b.Float(t, 0))
	}
	fused, keepsTiny := fuses(dtype.Float32, 0x1p-20), b.Bits(dtype.Bool, 1)
	if float64s {
		t := dtype.Float64
		fused = b.Op(kernel.And, fused, fuses(t, 0x1p-40))
		half := b.Op(kernel.Mul, operand(t, 2*math.SmallestNonzeroFloat64), operand(t, 0.5))
		keepsTiny = b.Op(kernel.Eq, b.Bitcast(dtype.Uint64, half), b.Int(dtype.Uint64, 1))
	}
	word := func(v kernel.Value) kernel.Value { return b.Select(v, b.Int(dtype.Uint32, 1), b.Int(dtype.Uint32, 0)) }
	out := b.Declare(kernel.Mem{Type: dtype.Uint32})
	rows := [probeRows]kernel.Value{
		rowFirstLane: b.Convert(dtype.Uint32, b.First(b.Lane())),
		rowFused:     word(fused),
		rowKeepsTiny: word(keepsTiny),
	}
	for row, v := range rows {
		b.Store(out, b.Op(kernel.Add, b.Lane(), b.Int(dtype.Int32, row*probeLanes)), kernel.None, v)
	}
	return b.Finish(), params
}

// adapt makes a new backend's target and code suit what the device is seen to do.
func (b *backend) adapt() error {
	b.options.WiderSubgroups = false // the probe must see whole subgroups
	seen, err := b.probe()
	if err != nil {
		return err
	}
	p := b.dev.PhysicalDevice
	b.target, b.options = targetOf(p, seen), optionsOf(p, seen)
	b.info.Features = features(b.instance, p, &b.target)
	b.Counters().Read(true)
	return nil
}

// probe finds how the device behaves.
func (b *backend) probe() (behaviour, error) {
	k, params := probeKernel(b.dev.Float64)
	data := make([]byte, 4*probeRows*probeLanes)
	if err := b.runOnce(plan.Step{Kernel: k, Groups: 1, Params: params, Buffers: []int{0}}, data); err != nil {
		return behaviour{}, err
	}
	var rows [probeRows][probeLanes]uint32
	if _, err := binary.Decode(data, binary.LittleEndian, &rows); err != nil {
		return behaviour{}, err
	}
	return behaviourOf(&rows)
}

func behaviourOf(rows *[probeRows][probeLanes]uint32) (behaviour, error) {
	subgroup := 1
	for subgroup < probeLanes && rows[rowFirstLane][subgroup] == 0 {
		subgroup *= 2
	}
	for lane, first := range rows[rowFirstLane] {
		if int(first) != lane/subgroup*subgroup {
			return behaviour{}, fault.New(fault.ErrUnavailable,
				"its subgroups are not aligned runs of lanes, which axle's kernels need")
		}
	}
	return behaviour{
		fusedFMA:    !slices.Contains(rows[rowFused][:], 0),
		keepsTiny64: !slices.Contains(rows[rowKeepsTiny][:], 0),
		subgroup:    subgroup,
	}, nil
}

// runOnce compiles and runs a step whose only buffer is its result.
func (b *backend) runOnce(step plan.Step, result []byte) error {
	code, err := b.Compile(step.Kernel)
	if err != nil {
		return err
	}
	defer code.Release()
	replay, err := b.Prepare([]plan.Step{step}, []device.Code{code}, []int{len(result)})
	if err != nil {
		return err
	}
	defer replay.Release()
	blk, err := b.Alloc(len(result))
	if err != nil {
		return err
	}
	defer b.Free(blk)
	ctx := context.Background()
	if err := b.Run(ctx, replay, []device.Block{blk}); err != nil {
		return err
	}
	return b.read(ctx, windows([]device.Read{{Src: blk, Dst: result}}))
}
