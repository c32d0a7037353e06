// Package bench times axle beside other libraries, on the same inputs and by the same method,
// and checks that their results agree. The command in compare prints the ratios.
package bench

import (
	"errors"

	"github.com/axle/axle"
)

// Workload is one row of a comparison. Peers get it as JSON.
type Workload struct {
	Name   string  `json:"name"`
	Kind   string  `json:"kind"`  // the function: a key of kinds, and of the like table in each peer
	Model  string  `json:"model"` // the file, if the kind is "model"
	Inputs []Input `json:"inputs"`

	// Calls is how many calls are made for each wait. The first Carry outputs of one call
	// are the first inputs of the next, and the others are kept until the wait.
	Calls int `json:"calls"`
	Carry int `json:"carry"`

	Bytes, Flops float64 `json:"-"` // the least that one call moves and computes; zero if beside the point
	Tolerance    float64 `json:"-"` // on the relative error of each output
	Goal         float64 `json:"-"` // the ratio to the fastest peer that axle aims for; zero if none
}

// Input describes a tensor whose elements are uniform in [Centre-Scale, Centre+Scale), and then cast.
type Input struct {
	DType  string  `json:"dtype"`
	Shape  []int   `json:"shape"`
	Scale  float64 `json:"scale"`
	Centre float64 `json:"centre"`
}

var dtypes = map[string]axle.DType{
	"float16": axle.Float16, "bfloat16": axle.BFloat16, "float32": axle.Float32, "float64": axle.Float64,
	"int32": axle.Int32, "int64": axle.Int64,
}

func floats(shape ...int) Input { return Input{DType: "float32", Shape: shape, Scale: 1} }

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

// tensors returns the workload's inputs, each seeded by its place.
func (w *Workload) tensors(dev *axle.Device) ([]*axle.Tensor, error) {
	scope := axle.NewScope()
	ts := make([]*axle.Tensor, len(w.Inputs))
	for i, in := range w.Inputs {
		size := 1
		for _, d := range in.Shape {
			size *= d
		}
		whole := scramble(scope.Track(axle.Arange(dev, axle.Int64, size)), i).ShiftRight(8).Sub(1 << 23)
		ts[i] = scope.Keep(whole.Cast(axle.Float32).Mul(in.Scale / (1 << 23)).Add(in.Centre).Cast(dtypes[in.DType]).Reshape(in.Shape...))
	}
	return ts, scope.Close()
}

func closeAll(ts []*axle.Tensor) (err error) {
	for _, t := range ts {
		err = errors.Join(err, t.Close())
	}
	return err
}
