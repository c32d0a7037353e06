package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/internal/digits"
)

// GPUSuite returns the workloads for a GPU. Their sides are divided by shrink, a power of two up to 256.
func GPUSuite(shrink int) []*Workload {
	rows := func(dtype, kind string, rows, cols int, goal float64) *Workload {
		w := streaming(dtype, kind, max(rows/shrink, 2), max(cols/shrink, 2))
		w.Calls, w.Goal = 8, goal
		return w
	}
	product := func(dtype string, m, k, n int, goal float64) *Workload {
		w := matMul(dtype, max(m/shrink, 1), max(k/shrink, 1), max(n/shrink, 1))
		w.Calls, w.Goal = 16, goal
		return w
	}
	return []*Workload{
		rows("float32", "add", 65536, 4096, 0.95),
		rows("float32", "chain", 65536, 4096, 4),
		rows("float32", "row_sum", 65536, 4096, 0.85),
		rows("float32", "softmax", 65536, 4096, 0.85),
		rows("float32", "layer_norm", 65536, 4096, 0.85),
		rows("float32", "column_sum", 65536, 4096, 0.85),
		rows("float32", "transpose", 65536, 4096, 0.85),
		product("float32", 4096, 4096, 4096, 0.75),
		product("float16", 4096, 4096, 4096, 0.33),
		digitsStep(3),
		rows("float32", "row_sum", 1<<20, 101, 0),
		rows("float32", "softmax", 1024, 50257, 0),
		rows("bfloat16", "layer_norm", 1<<18, 768, 0),
		product("bfloat16", 4096, 4096, 4096, 0),
		product("float64", 4096, 4096, 4096, 0),
		product("float32", 1024, 1024, 1024, 0),
		product("float32", 3001, 2003, 1009, 0),
		product("float32", 128, 32768, 128, 0),
		product("float32", 1, 8192, 8192, 0),
		product("float32", 8192, 8192, 1, 0),
	}
}

// streaming is a workload that is bound by memory, on a matrix.
func streaming(dtype, kind string, rows, cols int) *Workload {
	matrix, row := Input{dtype, []int{rows, cols}, 1, 0}, Input{dtype, []int{cols}, 1, 0}
	inputs, passes := []Input{matrix}, 2
	switch kind {
	case "add", "chain":
		inputs, passes = append(inputs, matrix), 3
	case "row_sum", "column_sum":
		passes = 1
	case "layer_norm":
		inputs = append(inputs, row, row)
	}
	return &Workload{
		Name: fmt.Sprintf("%s %s %d×%d", dtype, strings.ReplaceAll(kind, "_", " "), rows, cols), Kind: kind, Inputs: inputs, Calls: 1,
		Bytes: float64(passes * rows * cols * dtypes[dtype].Bits() / 8), Tolerance: tolerances[dtype],
	}
}

// tolerances allow for a few roundings, or for sums in another order.
var tolerances = map[string]float64{"float16": 1e-3, "bfloat16": 8e-3, "float32": 1e-5, "float64": 1e-13}

// matMul multiplies m×k by k×n.
func matMul(dtype string, m, k, n int) *Workload {
	return &Workload{
		Name: fmt.Sprintf("%s matmul %d×%d×%d", dtype, m, k, n), Kind: "matmul", Calls: 1,
		Inputs: []Input{{dtype, []int{m, k}, 1, 0}, {dtype, []int{k, n}, 1, 0}},
		Flops:  2 * float64(m) * float64(k) * float64(n), Tolerance: tolerances[dtype],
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
