package bench

import (
	"context"
	"fmt"

	"github.com/axle/axle"
	"github.com/axle/axle/xla"
)

// XLASuite returns the workloads that set axle on XLA beside JAX, which has the same compiler under it.
// Their sides are divided by shrink, a power of two up to 256.
// Whole models are left out unless there is a folder that holds them.
func XLASuite(shrink int, models string) []*Workload {
	call := func(name, kind string, calls int) *Workload {
		small := floats(4, 4)
		return &Workload{Name: name, Kind: kind, Inputs: []Input{small, small}, Calls: calls, Tolerance: 1e-5, Goals: []Goal{{Name: "a call", Ratio: 1}}}
	}
	product := func(dtype string) *Workload {
		side := 8192 / shrink
		w := matMul(dtype, side, side, side)
		w.Goals = []Goal{{Name: "matmul", Ratio: 0.95}}
		return w
	}
	transfer := func(kind string) *Workload {
		n := 1 << 26 / shrink
		return &Workload{
			Name: fmt.Sprintf("%s of %d MiB", kind, 4*n>>20), Kind: kind, Inputs: []Input{floats(n)}, Calls: 1,
			Bytes: float64(4 * n), Tolerance: 1e-12, Goals: []Goal{{Name: "transfers", Ratio: 0.95}},
		}
	}
	suite := section("XLA",
		call("Jit call and wait", "chain", 1), call("Jit call, 100 to a wait", "chain", 100),
		call("module call and wait", "module", 1), call("module call, 100 to a wait", "module", 100),
		product("float32"), product("bfloat16"), transfer("upload"), transfer("download"),
	)
	if models != "" {
		for _, batch := range []int{1, 32} {
			suite = append(suite, section("Models", miniLM(models, batch), resNet(models, batch), distilGPT(models, batch))...)
		}
	}
	return suite
}

// unjitted makes the functions of the kinds that cannot be under Jit. A nil result fails the wait.
var unjitted = map[string]func() axle.Func{
	"module": func() axle.Func {
		var exe *xla.Executable
		return func(in ...*axle.Tensor) []*axle.Tensor {
			if exe == nil {
				text, _ := xla.Export(kinds["chain"], in...)
				exe, _ = xla.Compile(in[0].Device(), text)
			}
			out, err := exe.Run(context.Background(), in...)
			if err != nil {
				return one(nil)
			}
			return out
		}
	},
	"upload": func() axle.Func {
		var host []float32
		return func(in ...*axle.Tensor) []*axle.Tensor {
			if host == nil {
				host, _ = axle.Read[float32](in[0]) // a failure shows as a disagreement
			}
			return one(axle.FromSlice(in[0].Device(), host))
		}
	},
	// The first call, whose result is checked and not timed, puts back what it read.
	"download": func() axle.Func {
		calls := 0
		return func(in ...*axle.Tensor) []*axle.Tensor {
			host, err := axle.Read[float32](in[0])
			if err != nil {
				return one(nil)
			}
			if calls++; calls == 1 {
				return one(axle.FromSlice(in[0].Device(), host))
			}
			return nil
		}
	},
}
