// Package harness times axle beside other libraries, on the same inputs and by the same method, and checks that their
// results agree. The workloads are in the package suites, and the other libraries in peers.
package harness

import (
	"context"
	"errors"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/results"
)

// Workload is one row of a comparison. Peers get it as JSON.
type Workload struct {
	Name   string  `json:"name"`
	Kind   string  `json:"kind"`  // the function: a key of Kinds, and of the like table in each peer
	Model  string  `json:"model"` // the file, if the kind is "model"
	Inputs []Input `json:"inputs"`

	Float16 bool `json:"float16"` // whether the model, a float32 one, runs in float16

	// AwaitModel, if set, returns once the model's file has been exported.
	AwaitModel func() error `json:"-"`

	// Calls is how many calls are made for each wait. The first Carry outputs of one call
	// are the first inputs of the next, and the others are kept until the wait.
	Calls int `json:"calls"`
	Carry int `json:"carry"`

	// Eager calls the function as it is, and not under Jit. AlsoEager gives a row for each way, beside the same peers.
	Eager     bool `json:"eager"`
	AlsoEager bool `json:"-"`

	Host bool `json:"host"` // each call takes its inputs from the host's ordinary memory, and leaves its outputs there

	// Group names the workloads that one process of a peer compiles, while others compile the other groups.
	Group string `json:"-"`

	// Bytes and Flops are the least that one call moves and computes; zero if beside the point.
	Bytes float64 `json:"bytes"`
	Flops float64 `json:"-"`

	Section   string  `json:"-"` // the title of its table
	Tolerance float64 `json:"-"` // on the relative error of each output

	// Copy and Product are earlier workloads. The best rates that any library reaches on them
	// stand for the machine's bandwidth and its arithmetic peak.
	Copy, Product *Workload `json:"-"`

	// Rows, if set, measures the workload in a way of its own.
	Rows func(context.Context, *Comparison) ([]results.Row, error) `json:"-"`

	// Parts are the earlier workloads whose rows this one's is worked out from.
	Parts []*Workload `json:"-"`

	onlyPeer string // for a first result, the one library that it is compared with; empty for all
}

// Input describes a tensor whose elements are uniform in [Centre-Scale, Centre+Scale), and then cast.
type Input struct {
	DType  string  `json:"dtype"`
	Shape  []int   `json:"shape"`
	Scale  float64 `json:"scale"`
	Centre float64 `json:"centre"`
}

// DTypes has the dtype for each name that an Input may have.
var DTypes = map[string]axle.DType{
	"float16": axle.Float16, "bfloat16": axle.BFloat16, "float32": axle.Float32, "float64": axle.Float64,
	"int8": axle.Int8, "int32": axle.Int32, "int64": axle.Int64,
}

// ModelReady waits for the model's file, if it is still being exported.
func (w *Workload) ModelReady() error {
	if w.AwaitModel == nil {
		return nil
	}
	return w.AwaitModel()
}

// scramble hashes positions below 2^32, so that any library can make the same inputs on its own device.
// It uses Int64, since some have no unsigned arithmetic.
func scramble(x *axle.Tensor, seed int) *axle.Tensor {
	const low = 1<<32 - 1
	x = x.Add((seed + 1) * 0x9e3779b9).And(low)
	for range 2 {
		x = x.Xor(x.ShiftRight(16)).Mul(0x45d9f3b).And(low)
	}
	return x.Xor(x.ShiftRight(16))
}

// Tensors returns the workload's inputs, each seeded by its place.
func (w *Workload) Tensors(dev *axle.Device) ([]*axle.Tensor, error) {
	scope := axle.NewScope()
	ts := make([]*axle.Tensor, len(w.Inputs))
	for i, in := range w.Inputs {
		size := 1
		for _, d := range in.Shape {
			size *= d
		}
		whole := scramble(scope.Track(axle.Arange(dev, axle.Int64, size)), i).ShiftRight(8).Sub(1 << 23)
		ts[i] = scope.Keep(whole.Cast(axle.Float32).Mul(in.Scale / (1 << 23)).Add(in.Centre).Cast(DTypes[in.DType]).Reshape(in.Shape...))
	}
	return ts, scope.Close()
}

func bytesOf(t *axle.Tensor) ([]byte, error) {
	data := make([]byte, t.Size()*t.DType().Bits()/8)
	_, err := t.ReadAt(data, 0)
	return data, err
}

// hostInputs returns the bytes of the workload's inputs.
func (w *Workload) hostInputs(dev *axle.Device) (host [][]byte, err error) {
	ts, err := w.Tensors(dev)
	for _, t := range ts {
		data, failure := bytesOf(t)
		host, err = append(host, data), errors.Join(err, failure)
	}
	axle.Close(ts...)
	return host, err
}

// upload is the reverse of hostInputs.
func (w *Workload) upload(dev *axle.Device, host [][]byte) []*axle.Tensor {
	ts := make([]*axle.Tensor, len(host))
	for i, in := range w.Inputs {
		ts[i] = axle.FromBytes(dev, DTypes[in.DType], host[i], in.Shape...)
	}
	return ts
}
