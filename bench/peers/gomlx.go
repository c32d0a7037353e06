package peers

import (
	"errors"
	"fmt"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"

	"github.com/axle/axle/bench/harness"
)

// gomlx compiles a workload for GoMLX's pure-Go back end, with its fused operations where it has them.
func gomlx[T float](w *harness.Workload, inputs [][]T) (call goCall[T], err error) {
	backend := gobackend.GetBackend()
	builder := backend.Builder(w.Kind)
	g := &mlxGraph[T]{Function: builder.Main()}
	values, buffers := make([]compute.Value, len(inputs)), make([]compute.Buffer, len(inputs))
	for i, data := range inputs {
		shape := shapes.Make(dtypes.FromGenericsType[T](), w.Inputs[i].Shape...)
		values[i] = g.keep(g.Parameter(fmt.Sprint("in", i), shape, nil))
		if buffers[i], err = backend.BufferFromFlatData(0, data, shape); err != nil {
			return call, err
		}
	}
	result := g.apply(w, values)
	if g.err != nil {
		return call, g.err
	}
	if err := g.Return([]compute.Value{result}, nil); err != nil {
		return call, err
	}
	program, err := builder.Compile()
	var outputs []compute.Buffer
	call.run = func() (err error) {
		if outputs != nil {
			if err := outputs[0].Finalize(); err != nil {
				return err
			}
		}
		outputs, err = program.Execute(buffers, nil, 0)
		return err
	}
	call.output = func() ([]T, error) {
		shape, err := outputs[0].Shape()
		data := make([]T, shape.Size())
		return data, errors.Join(err, outputs[0].ToFlatData(data))
	}
	return call, err
}

// mlxGraph gathers the errors of the operations that build it.
type mlxGraph[T float] struct {
	compute.Function
	err error
}

func (g *mlxGraph[T]) keep(v compute.Value, err error) compute.Value {
	g.err = errors.Join(g.err, err)
	return v
}

func (g *mlxGraph[T]) apply(w *harness.Workload, in []compute.Value) compute.Value {
	x, k := in[0], g.keep
	dot := func(left, right int, batch ...int) compute.Value {
		return k(g.DotGeneral(x, []int{left}, batch, in[1], []int{right}, batch, compute.DotGeneralConfig{}))
	}
	switch w.Kind {
	case "copy":
		return k(g.Neg(x))
	case "add":
		return k(g.Add(x, in[1]))
	case "chain":
		v := k(g.Tanh(k(g.Add(k(g.Mul(x, in[1])), k(g.Constant([]T{0.5}))))))
		v = k(g.Abs(k(g.Sub(k(g.Mul(v, x)), in[1]))))
		return k(g.Sqrt(k(g.Add(v, k(g.Constant([]T{1}))))))
	case "exp":
		return k(g.Exp(x))
	case "tanh":
		return k(g.Tanh(x))
	case "row_sum":
		return k(g.ReduceSum(x, 1))
	case "column_sum":
		return k(g.ReduceSum(x, 0))
	case "softmax":
		return k(g.FusedSoftmax(x, 1))
	case "layer_norm":
		return k(g.FusedLayerNorm(x, in[1], in[2], compute.FusedLayerNormConfig{Axes: []int{1}, Epsilon: 1e-5}))
	case "transpose":
		return k(g.Transpose(x, 1, 0))
	case "matmul":
		if len(w.Inputs[0].Shape) == 3 {
			return dot(2, 1, 0)
		}
		return dot(1, 0)
	case "matmul_tn":
		return dot(0, 0)
	case "matmul_nt":
		return dot(1, 1)
	}
	return k(nil, errors.ErrUnsupported)
}
