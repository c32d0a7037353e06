package suites

import (
	"fmt"
	"path/filepath"

	"github.com/axle/axle/bench/harness"
)

const vocabulary = 30000 // no more than any of the models has

func integers(low, high float64, shape ...int) harness.Input {
	return harness.Input{DType: "int64", Shape: shape, Scale: (high - low) / 2, Centre: (high + low) / 2}
}

// wholeModel runs an ONNX file. flops is twice the multiply-adds in the products for one row of its batch.
func wholeModel(name, path string, flops float64, inputs ...harness.Input) *harness.Workload {
	batch := inputs[0].Shape[0]
	name = fmt.Sprintf("%s, batch %d", name, batch)
	return &harness.Workload{Name: name, Group: name, Kind: "model", Model: path, Inputs: inputs, Calls: 1, Flops: flops * float64(batch), Tolerance: 1e-4}
}

const usualLength = 128

func miniLM(folder string, batch int) *harness.Workload {
	return miniLMOfLength(folder, batch, usualLength)
}

func miniLMOfLength(folder string, batch, tokens int) *harness.Workload {
	const layers, width = 6, 384
	name := "MiniLM"
	if tokens != usualLength {
		name = fmt.Sprintf("MiniLM, %d tokens", tokens)
	}
	flops := 2 * layers * width * float64(tokens) * float64(12*width+2*tokens)
	return wholeModel(name, filepath.Join(folder, "minilm.onnx"), flops,
		integers(0, vocabulary, batch, tokens), integers(1, 1, batch, tokens), integers(0, 0, batch, tokens))
}

func resNet(folder string, batch int) *harness.Workload {
	return wholeModel("ResNet-18", filepath.Join(folder, "resnet18.onnx"), 2*1.814e9, floats(batch, 3, 224, 224))
}

// distilGPT reads one token after 64.
func distilGPT(folder string, batch int) *harness.Workload {
	inputs := []harness.Input{integers(0, vocabulary, batch, 1)}
	for range 12 {
		inputs = append(inputs, floats(batch, 12, 64, 64))
	}
	return wholeModel("DistilGPT-2", filepath.Join(folder, "distilgpt2.onnx"), 0, inputs...)
}

// fromHost makes a model's workload run from input to output.
func fromHost(w *harness.Workload) *harness.Workload {
	w.Name, w.Host = w.Name+", input to output", true
	return w
}
