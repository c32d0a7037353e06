package bench

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/digits"
)

// GPUSuite returns the workloads for a GPU. Their sides are divided by shrink, a power of two up to 256.
func GPUSuite(shrink int) []*Workload {
	rows, cols := 65536/shrink, 4096/shrink
	vector, matrix := floats(rows*cols), floats(rows, cols)
	streaming := func(name, kind string, passes int, goal float64, inputs ...Input) *Workload {
		return &Workload{
			Name: name, Kind: kind, Inputs: inputs, Calls: 8,
			Bytes: float64(passes * 4 * rows * cols), Tolerance: 1e-5, Goal: goal,
		}
	}
	product := func(dtype string, m, k, n int, goal float64) *Workload {
		w := matMul(dtype, max(m/shrink, 1), max(k/shrink, 1), max(n/shrink, 1))
		w.Calls, w.Goal = 16, goal
		return w
	}
	shape := fmt.Sprintf(" %d×%d", rows, cols)
	return []*Workload{
		streaming("add"+shape, "add", 3, 0.95, vector, vector),
		streaming("chain of 8"+shape, "chain", 3, 4, vector, vector),
		streaming("row sum"+shape, "row_sum", 1, 0.85, matrix),
		streaming("softmax"+shape, "softmax", 2, 0.85, matrix),
		streaming("layer norm"+shape, "layer_norm", 2, 0.85, matrix, floats(cols), floats(cols)),
		streaming("column sum"+shape, "column_sum", 1, 0.85, matrix),
		streaming("transpose"+shape, "transpose", 2, 0.85, matrix),
		product("float32", 4096, 4096, 4096, 0.75),
		product("float16", 4096, 4096, 4096, 0.33),
		digitsStep(3),
		product("bfloat16", 4096, 4096, 4096, 0),
		product("float64", 4096, 4096, 4096, 0),
		product("float32", 1024, 1024, 1024, 0),
		product("float32", 3001, 2003, 1009, 0),
		product("float32", 128, 32768, 128, 0),
		product("float32", 1, 8192, 8192, 0),
		product("float32", 8192, 8192, 1, 0),
	}
}

// matMul multiplies m×k by k×n.
func matMul(dtype string, m, k, n int) *Workload {
	tolerance := map[string]float64{"float16": 1e-3, "bfloat16": 8e-3, "float32": 1e-5, "float64": 1e-13}
	return &Workload{
		Name: fmt.Sprintf("%s matmul %d×%d×%d", dtype, m, k, n), Kind: "matmul", Calls: 1,
		Inputs: []Input{{dtype, []int{m, k}, 1, 0}, {dtype, []int{k, n}, 1, 0}},
		Flops:  2 * float64(m) * float64(k) * float64(n), Tolerance: tolerance[dtype],
	}
}

// digitsStep trains the network of examples/digits, on one batch of random images.
func digitsStep(goal float64) *Workload {
	var weights, moments []Input
	for _, shape := range [][]int{{digits.Pixels, digits.Hidden}, {digits.Hidden}, {digits.Hidden, digits.Classes}, {digits.Classes}} {
		weights = append(weights, Input{DType: "float32", Shape: shape, Scale: 0.1})
		moments = append(moments, Input{DType: "float32", Shape: shape})
	}
	state := slices.Concat(weights, moments, moments, []Input{{DType: "int64", Shape: []int{}}})
	labels := Input{DType: "int32", Shape: []int{digits.Batch}, Scale: digits.Classes / 2, Centre: digits.Classes / 2}
	return &Workload{
		Name: "digits training step", Kind: "digits_step", Inputs: append(state, floats(digits.Batch, digits.Pixels), labels),
		Calls: 32, Carry: len(state), Tolerance: 1e-3, Goal: goal,
	}
}
