package bench

import "fmt"

// CPUSuite returns the workloads for a CPU, with the goals against NumPy. Their sides are divided by shrink.
func CPUSuite(shrink int) []*Workload {
	side := 4096 / shrink
	streaming := func(name, kind string, passes int, goal float64, inputs ...Input) *Workload {
		shape := inputs[0].Shape
		return &Workload{
			Name: fmt.Sprintf("%s %d×%d", name, shape[0], shape[1]), Kind: kind, Inputs: inputs, Calls: 1,
			Bytes: float64(passes * dtypes[inputs[0].DType].Bits() / 8 * shape[0] * shape[1]), Tolerance: 1e-5, Goal: goal,
		}
	}
	var suite []*Workload
	product := func(dtype string, m, k, n int, goal float64) {
		w := matMul(dtype, max(m/shrink, 1), max(k/shrink, 1), max(n/shrink, 1))
		w.Goal = goal
		suite = append(suite, w)
	}
	for _, dtype := range []string{"float32", "float64"} {
		for _, n := range []int{512, 1024, 2048} {
			product(dtype, n, n, n, 0.9)
		}
	}
	product("float32", 128, 128, 128, 0)
	product("float32", 1001, 1003, 1009, 0)
	product("float32", 32, 2048, 2048, 0)
	product("float32", 1, 4096, 4096, 0)
	product("float32", 4096, 4096, 1, 0)

	large := floats(side, side)
	suite = append(suite, streaming("chain of 8", "chain", 3, 3, large, large))
	for _, n := range []int{side, max(side/8, 1)} { // in memory, and in the caches
		x := floats(n, n)
		suite = append(suite,
			streaming("exp", "exp", 2, 1, x),
			streaming("tanh", "tanh", 2, 1, Input{DType: "float32", Shape: x.Shape, Scale: 4}),
			streaming("row sum", "row_sum", 1, 1, x),
			streaming("softmax", "softmax", 2, 1, x),
			streaming("layer norm", "layer_norm", 2, 1, x, floats(n), floats(n)),
		)
	}
	doubles := Input{DType: "float64", Shape: []int{side / 2, side}, Scale: 4}
	return append(suite,
		streaming("float64 exp", "exp", 2, 1, doubles),
		streaming("float64 tanh", "tanh", 2, 1, doubles),
		streaming("float64 row sum", "row_sum", 1, 1, doubles),
		streaming("column sum", "column_sum", 1, 1, large),
		streaming("add", "add", 3, 0, large, large),
		streaming("transpose", "transpose", 2, 0, large),
	)
}

// AgainstGo returns the suite with the goal against Go libraries in place of each of its own.
func AgainstGo(suite []*Workload) []*Workload {
	changed := make([]*Workload, len(suite))
	for i, w := range suite {
		changed[i] = new(*w)
		if w.Goal > 0 {
			changed[i].Goal = 3
		}
	}
	return changed
}
