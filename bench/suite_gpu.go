package bench

import "slices"

// GPUSuite returns the workloads for a GPU. Their sides are divided by shrink, a power of two up to 256.
// Those of whole models are left out unless there is a folder that peers/seeded_models.py has filled.
func GPUSuite(shrink int, models string) []*Workload {
	rows := func(dtype string, rows, cols int, kinds ...string) []*Workload {
		return streaming(1, shrink, dtype, rows, cols, kinds...)
	}
	square := func(dtype string, n int) *Workload { return matMul(dtype, n/shrink, n/shrink, n/shrink) }
	half := Goal{Name: "16-bit matmul", Ratio: 0.55}
	ops := slices.Concat(
		section("Streaming", slices.Concat(
			inLane("large", rows("float32", 81920, 4096, "copy", "chain", "row_sum", "column_sum", "softmax", "layer_norm")...),
			inLane("usual", rows("float32", 8192, 4096, "copy", "add", "chain", "row_sum", "column_sum", "softmax", "layer_norm", "transpose")...),
			inLane("odd", slices.Concat(
				rows("float32", 5003, 7001, "chain"),
				rows("float32", 1<<20, 101, "row_sum", "column_sum"),
				rows("float32", 1024, 50257, "softmax"),
				rows("float32", 1<<20, 33, "softmax"),
				rows("float32", 30011, 1009, "layer_norm"),
				rows("bfloat16", 1<<18, 768, "layer_norm"),
			)...),
		)...),
		section("Matmul", slices.Concat(
			inLane("float32", products(0.9, shrink,
				shape{m: 4096, k: 4096, n: 4096}, shape{m: 1024, k: 1024, n: 1024}, shape{m: 256, k: 256, n: 256},
				shape{m: 3001, k: 2003, n: 1009}, shape{m: 4096, k: 384, n: 1536}, shape{m: 128, k: 32768, n: 128},
				shape{m: 32, k: 4096, n: 4096}, shape{m: 1, k: 8192, n: 8192}, shape{m: 8192, k: 8192, n: 1},
				shape{m: 128, k: 64, n: 128, batch: 384},
				shape{m: 2048, k: 2048, n: 2048, left: true}, shape{m: 2048, k: 2048, n: 2048, right: true},
			)...),
			inLane("other dtypes",
				square("float16", 8192).aim(half), square("float16", 4096).aim(half),
				square("bfloat16", 8192).aim(half), square("bfloat16", 4096).aim(half), square("float64", 4096),
			),
		)...),
		section("Attention", inLane("attention", attentions(shrink,
			heads{"float32", 32, 12, 128, 128, 32, false}, heads{"float32", 4, 16, 2048, 2048, 64, true},
			heads{"bfloat16", 4, 16, 2048, 2048, 128, true}, heads{"float16", 8, 32, 1, 4096, 128, false},
		)...)...),
	)
	for _, w := range ops {
		// Enough calls to hide the wait, and few enough that their results fit.
		if w.Calls = 16; w.Bytes > 1e9 || w.Flops > 1e11 {
			w.Calls = 4
		}
	}
	suite := slices.Concat(ops, training(1.5), gpuModels(models), section("Concurrent calls", crowd(false, 5)))
	for _, w := range suite {
		if w.rows == nil {
			w.aim(Goal{Name: "peak memory, the peer's over axle's", Ratio: 1 / 1.2, Memory: true})
		}
	}
	setPeaks(suite)
	return suite
}

func gpuModels(folder string) []*Workload {
	if folder == "" {
		return nil
	}
	eager := map[int]Goal{
		1:  {Name: "models, batch 1, against eager", Ratio: 2, Against: "eager"},
		32: {Name: "models, batch 32, against eager", Ratio: 0.7, Against: "eager"},
	}
	var suite []*Workload
	for _, build := range []func(string, int) *Workload{miniLM, resNet} {
		suite = append(suite, fromHost(build(folder, 1), 1.2), build(folder, 1).aim(eager[1]),
			fromHost(build(folder, 32), 0.8), build(folder, 32).aim(eager[32]))
	}
	suite = append(suite, distilGPT(folder, 1).aim(eager[1]), distilGPT(folder, 32).aim(eager[32]))
	return slices.Concat(section("Models", suite...),
		section("New processes", firstResult(miniLM(folder, 1), Goal{Name: startGoal, Ratio: 5}, Goal{}, Goal{})))
}
