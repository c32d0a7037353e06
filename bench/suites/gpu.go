package suites

import (
	"fmt"
	"slices"

	"github.com/axle/axle/bench/harness"
)

// GPUSuite returns the workloads for a GPU. Their sides are divided by shrink, a power of two up to 256.
// Those of whole models are left out unless there is a folder for those of peers/seeded_models.py.
func GPUSuite(shrink int, models string) []*harness.Workload {
	rows := func(dtype string, rows, cols int, kinds ...string) []*harness.Workload {
		return streaming(shrink, dtype, rows, cols, kinds...)
	}
	square := func(dtype string, n int) *harness.Workload { return matMul(dtype, n/shrink, n/shrink, n/shrink) }
	trained := trainedAttentions(shrink)
	ops := slices.Concat(
		section("Streaming", slices.Concat(
			inGroup("large", rows("float32", 81920, 4096, "copy", "chain", "row_sum", "column_sum", "softmax", "layer_norm")...),
			inGroup("usual", rows("float32", 8192, 4096, "copy", "add", "chain", "row_sum", "column_sum", "softmax", "layer_norm", "transpose")...),
			inGroup("odd", slices.Concat(
				rows("float32", 5003, 7001, "chain"),
				rows("float32", 1<<20, 101, "row_sum", "column_sum"),
				rows("float32", 1024, 50257, "softmax"),
				rows("float32", 1<<20, 33, "softmax"),
				rows("float32", 30011, 1009, "layer_norm"),
				rows("bfloat16", 1<<18, 768, "layer_norm"),
			)...),
			inGroup("16-bit rows", rows("bfloat16", 16384, 4096, "copy", "add", "row_sum", "softmax", "layer_norm", "rms_norm")...),
		)...),
		section("Matmul", slices.Concat(
			inGroup("float32", products(shrink, "float32",
				shape{m: 4096, k: 4096, n: 4096}, shape{m: 1024, k: 1024, n: 1024}, shape{m: 256, k: 256, n: 256},
				shape{m: 3001, k: 2003, n: 1009}, shape{m: 4096, k: 384, n: 1536}, shape{m: 128, k: 32768, n: 128},
				shape{m: 32, k: 4096, n: 4096}, shape{m: 1, k: 8192, n: 8192}, shape{m: 8192, k: 8192, n: 1},
				shape{m: 128, k: 64, n: 128, batch: 384},
				shape{m: 2048, k: 2048, n: 2048, left: true}, shape{m: 2048, k: 2048, n: 2048, right: true},
			)...),
			inGroup("other dtypes",
				square("float16", 8192), square("float16", 4096),
				square("bfloat16", 8192), square("bfloat16", 4096), square("float64", 4096),
				square("float64", 2000), int8Product(8192/shrink), int8Product(4096/shrink),
			),
			inGroup("16-bit layouts", products(shrink, "bfloat16",
				shape{m: 4096, k: 4096, n: 4096, left: true}, shape{m: 4096, k: 4096, n: 4096, right: true},
				shape{m: 5000, k: 4200, n: 6008}, shape{m: 4097, k: 4099, n: 4101},
				shape{m: 1024, k: 1024, n: 1024}, shape{m: 512, k: 512, n: 512, batch: 64},
			)...),
		)...),
		section("Linear layers", linearLayers(shrink)...),
		section("Attention", inGroup("attention", attentions(shrink,
			heads{"float32", 32, 12, 128, 128, 32, false}, heads{"float32", 4, 16, 2048, 2048, 64, true},
			heads{"float16", 8, 32, 1, 4096, 128, false},
		)...)...),
		section("Attention", trained...),
		section("Attention gradients", backwardPasses(trained...)...),
		section("Transformer layers",
			transformerLayer(shrink, "bfloat16", 8, 1024, 12, 64), transformerLayer(shrink, "float16", 4, 2048, 16, 128)),
	)
	for _, w := range ops {
		// Enough calls to hide the wait, and few enough that their results fit.
		w.Calls = 16
		if w.Bytes > 1e9 || w.Flops > 1e11 {
			w.Calls = 4
		}
	}
	suite := slices.Concat(ops, training(), gpuModels(models), section("Concurrent calls", concurrentCalls(false)))
	setPeaks(suite)
	return suite
}

// trainedAttentions returns the 16-bit attentions that also have rows for their gradients.
func trainedAttentions(shrink int) []*harness.Workload {
	suite := attentions(shrink,
		heads{"bfloat16", 4, 32, 2048, 2048, 128, true},
		heads{"bfloat16", 4, 16, 2048, 2048, 128, true}, heads{"bfloat16", 4, 16, 4096, 4096, 128, false},
		heads{"float16", 4, 32, 2048, 2048, 64, true}, heads{"float16", 4, 32, 2048, 2048, 64, false},
		heads{"bfloat16", 2, 8, 4096, 4096, 256, true}, heads{"bfloat16", 2, 8, 4096, 4096, 256, false},
		heads{"float16", 8, 16, 1000, 1000, 64, false},
	)
	shareKeys(suite[0], 8)
	for i, w := range suite {
		w.Group = fmt.Sprint("attention ", i/2)
	}
	return suite
}

func gpuModels(folder string) []*harness.Workload {
	if folder == "" {
		return nil
	}
	var suite []*harness.Workload
	for _, build := range []func(string, int) *harness.Workload{miniLM, resNet} {
		suite = append(suite, fromHost(build(folder, 1)), build(folder, 1),
			fromHost(build(folder, 32)), build(folder, 32))
	}
	suite = append(suite, oddSizes(folder)...)
	var halved []*harness.Workload
	for _, build := range []func(string, int) *harness.Workload{bertBase, resNet50, visionTransformer} {
		halved = append(halved, inFloat16(build(folder, 1)), inFloat16(build(folder, 32)))
	}
	return slices.Concat(section("Models", suite...), section("Float16 models", halved...), section("New processes",
		harness.FirstResult(miniLM(folder, 1), "", harness.WholeProcess),
		harness.FirstResult(inFloat16(bertBase(folder, 1)), "PyTorch", harness.WholeProcess, harness.EmptyCache)))
}
