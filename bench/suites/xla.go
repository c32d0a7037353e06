package suites

import (
	"fmt"

	"github.com/axle/axle/bench/harness"
)

// XLASuite returns the workloads that set axle on XLA beside JAX, which has the same compiler under it.
// Their sides are divided by shrink, a power of two up to 256.
// Whole models are left out unless there is a folder that holds them.
func XLASuite(shrink int, models string) []*harness.Workload {
	call := func(name, kind string, calls int) *harness.Workload {
		small := floats(4, 4)
		return &harness.Workload{Name: name, Kind: kind, Inputs: []harness.Input{small, small}, Calls: calls, Tolerance: 1e-5}
	}
	product := func(dtype string) *harness.Workload {
		side := 8192 / shrink
		return matMul(dtype, side, side, side)
	}
	transfer := func(kind string) *harness.Workload {
		n := 1 << 26 / shrink
		return &harness.Workload{
			Name: fmt.Sprintf("%s of %d MiB", kind, 4*n>>20), Kind: kind, Inputs: []harness.Input{floats(n)}, Calls: 1,
			Bytes: float64(4 * n), Tolerance: 1e-12,
		}
	}
	suite := section("Calls, products and transfers",
		call("Jit call and wait", "chain", 1), call("Jit call, 100 to a wait", "chain", 100),
		call("module call and wait", "module", 1), call("module call, 100 to a wait", "module", 100),
		product("float32"), product("bfloat16"), transfer("upload"), transfer("download"),
	)
	if models != "" {
		for _, batch := range []int{1, 32} {
			suite = append(suite, section("Models", miniLM(models, batch), resNet(models, batch))...)
		}
	}
	return suite
}
