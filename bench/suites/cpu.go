package suites

import (
	"slices"

	"github.com/axle/axle/bench/harness"
)

// CPUSuite returns the workloads for a CPU. Their sides are divided by shrink.
// Those of whole models are left out unless there is a folder that holds them.
func CPUSuite(shrink int, models string) []*harness.Workload {
	rows := func(dtype string, rows, cols int, kinds ...string) []*harness.Workload {
		return streaming(shrink, dtype, rows, cols, kinds...)
	}
	large := rows("float32", 10240, 2048, "copy", "add", "chain", "row_sum", "column_sum", "softmax", "layer_norm")
	cached := slices.Concat(
		rows("float32", 1024, 2048, "copy", "chain", "exp", "tanh", "row_sum", "column_sum", "softmax", "layer_norm", "transpose"),
		rows("float32", 1009, 2003, "chain"),
		rows("float32", 1<<15, 101, "row_sum", "column_sum"),
		rows("float32", 48, 50257, "softmax"),
		rows("float32", 1<<16, 33, "softmax"),
		rows("float32", 2003, 1009, "layer_norm"),
		rows("float64", 1024, 1024, "exp", "tanh", "row_sum"),
	)
	for _, w := range cached {
		w.Copy = cached[0] // they are all of about its size, which a cache may hold
	}
	suite := slices.Concat(
		section("Streaming", slices.Concat(large, cached)...),
		section("Matmul", append(products(shrink, "float32",
			shape{m: 2048, k: 2048, n: 2048}, shape{m: 512, k: 512, n: 512}, shape{m: 128, k: 128, n: 128},
			shape{m: 1001, k: 1003, n: 1009}, shape{m: 1024, k: 384, n: 1536}, shape{m: 64, k: 16384, n: 64},
			shape{m: 32, k: 2048, n: 2048}, shape{m: 1, k: 4096, n: 4096}, shape{m: 4096, k: 4096, n: 1},
			shape{m: 128, k: 64, n: 128, batch: 48},
			shape{m: 1024, k: 1024, n: 1024, left: true}, shape{m: 1024, k: 1024, n: 1024, right: true},
		), matMul("float64", 1024/shrink, 1024/shrink, 1024/shrink))...),
		section("Attention", attentions(shrink,
			heads{"float32", 8, 12, 128, 128, 32, false}, heads{"float32", 1, 8, 1024, 1024, 64, true}, heads{"float32", 1, 12, 1, 4096, 64, false},
		)...),
		training(), cpuModels(models), section("Concurrent calls", concurrentCalls(true)),
	)
	setPeaks(suite)
	return suite
}

func cpuModels(folder string) []*harness.Workload {
	if folder == "" {
		return nil
	}
	const peer = "ONNX Runtime"
	rows := []harness.StartRow{harness.AfterImports, harness.ResidentMemory}
	var suite, cold []*harness.Workload
	for _, batch := range []int{1, 32} {
		suite = append(suite, fromHost(miniLM(folder, batch)), fromHost(resNet(folder, batch)))
		first := harness.FirstResult(miniLM(folder, batch), peer, rows...)
		if batch == 1 {
			first = harness.FirstResult(miniLM(folder, batch), "", harness.WholeProcess, harness.AfterImports, harness.ResidentMemory)
		}
		cold = append(cold, first, harness.FirstResult(resNet(folder, batch), peer, rows...))
	}
	suite = append(suite, oddSizes(folder)...)
	return slices.Concat(section("Models", suite...), section("New processes", cold...))
}
