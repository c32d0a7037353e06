package qnn

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/native/qnnapi"
	"github.com/axle/axle/internal/ops/composite"
)

// Run executes the graph on tensors of any devices, in the order of Info, and returns its outputs on d.
// A quantised input takes its own integers, or floats, which are rounded to the nearest step and saturate.
// A quantised output comes back as Float32. The outputs outlast the graph, and join the scope of the inputs.
// If ctx ends, Run returns at once, and an execution that has begun finishes alone.
func (g *Graph) Run(ctx context.Context, d *axle.Device, in ...*axle.Tensor) ([]*axle.Tensor, error) {
	err := g.ready(ctx)
	if err == nil {
		err = g.checkTensors(in)
	}
	if err != nil {
		return nil, g.failed(err)
	}
	scope := axle.NewScope()
	defer scope.Close()
	out := composite.Call("Run", in, func(in ...*axle.Tensor) (out []*axle.Tensor) {
		out, err = g.run(ctx, scope, d, in)
		return out
	})
	return out, g.failed(err)
}

func (g *Graph) checkTensors(in []*axle.Tensor) error {
	if err := checkCount("input", g.info.Inputs, len(in)); err != nil {
		return err
	}
	var problems []error
	for i, want := range g.info.Inputs {
		x := in[i]
		if err := x.Err(); err != nil {
			problems = append(problems, fmt.Errorf("input %q: %w", want.Name, err))
			continue
		}
		var kind error
		if x.DType() != axle.DType(want.DType) && (want.Quantization == nil || !x.DType().IsFloat()) {
			kind = fault.ErrDType
		}
		if !slices.Equal(x.Shape(), want.Shape) {
			kind = errors.Join(kind, fault.ErrShape)
		}
		if kind != nil {
			problems = append(problems, fault.New(kind, "input %q is %v%v; the graph takes %v%v", want.Name, x.DType(), x.Shape(), want.DType, want.Shape))
		}
	}
	for _, t := range g.info.Outputs {
		if t.Opaque {
			problems = append(problems, fault.New(fault.ErrUnsupported, "output %q is quantised neither per tensor nor per axis; use Execute", t.Name))
		}
	}
	return errors.Join(problems...)
}

// run leaves all that it makes in scope, or in that of its inputs.
func (g *Graph) run(ctx context.Context, scope *axle.Scope, d *axle.Device, in []*axle.Tensor) ([]*axle.Tensor, error) {
	stored := slices.Clone(in)
	for i, x := range in {
		if t := &g.info.Inputs[i]; t.Quantization != nil && x.DType().IsFloat() {
			stored[i] = quantize(scope, x, t)
		}
	}
	inputs, err := axle.Fetch(ctx, stored...)
	if err != nil {
		return nil, err
	}
	outputs, err := native.Abandonable(ctx, native.Detached, func() ([][]byte, error) { return g.execute(ctx, inputs, nil) }, func([][]byte) {})
	if err != nil {
		return nil, err
	}
	out := make([]*axle.Tensor, len(outputs))
	for i, data := range outputs {
		t := &g.info.Outputs[i]
		out[i] = scope.Track(axle.FromBytes(d, axle.DType(t.DType), data, graph.Size(t.Shape))).Reshape(t.Shape...)
		if t.Quantization != nil {
			out[i] = dequantize(scope, out[i], t)
		}
		if err := out[i].Err(); err != nil {
			return nil, fmt.Errorf("output %q: %w", t.Name, err)
		}
	}
	return out, nil
}

// quantize does what ONNX's QuantizeLinear does. NaN becomes the zero point.
func quantize(scope *axle.Scope, x *axle.Tensor, t *qnnapi.TensorInfo) *axle.Tensor {
	scale, zero := steps(scope, x.Device(), t)
	least, most := int64(0), int64(1)<<t.Quantization.Bits-1
	if t.DType.IsSigned() {
		least, most = -1-most/2, most/2
	}
	const far = 1 << 40 // beyond any range, but adding a zero point cannot overflow
	q := x.Cast(axle.Float32).Div(scale).Round().Cast(axle.Int64).Maximum(-int64(far)).Minimum(int64(far))
	return q.Add(zero).Maximum(least).Minimum(most).Cast(axle.DType(t.DType))
}

func dequantize(scope *axle.Scope, q *axle.Tensor, t *qnnapi.TensorInfo) *axle.Tensor {
	scale, zero := steps(scope, q.Device(), t)
	q = q.Cast(axle.Int64)
	switch bits := t.Quantization.Bits; {
	case bits == t.DType.Bits():
	case t.DType.IsSigned():
		q = q.ShiftLeft(64 - bits).ShiftRight(64 - bits)
	default:
		q = q.And(int64(1)<<bits - 1)
	}
	return q.Sub(zero).Cast(axle.Float32).Mul(scale)
}

// steps returns the scales and zero points, as operands that broadcast against the tensor.
func steps(scope *axle.Scope, d *axle.Device, t *qnnapi.TensorInfo) (scale, zero axle.Operand) {
	q := t.Quantization
	if len(q.Scales) == 1 {
		return q.Scales[0], q.ZeroPoints[0]
	}
	shape := slices.Repeat([]int{1}, len(t.Shape))
	shape[q.Axis] = len(q.Scales)
	scales := make([]float32, len(q.Scales))
	for i, s := range q.Scales {
		scales[i] = float32(s)
	}
	return scope.Track(axle.FromSlice(d, scales, shape...)), scope.Track(axle.FromSlice(d, q.ZeroPoints, shape...))
}
