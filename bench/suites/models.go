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
	name := "MiniLM"
	if tokens != usualLength {
		name = fmt.Sprintf("MiniLM, %d tokens", tokens)
	}
	return bert(name, filepath.Join(folder, "minilm.onnx"), encoderFlops(6, 384, tokens), batch, tokens)
}

func bertBase(folder string, batch int) *harness.Workload {
	return bert("BERT-base", filepath.Join(folder, "bert_base.onnx"), encoderFlops(12, 768, usualLength), batch, usualLength)
}

// bert reads tokens, a mask that hides none of them, and their types.
func bert(name, path string, flops float64, batch, tokens int) *harness.Workload {
	return wholeModel(name, path, flops, integers(0, vocabulary, batch, tokens), integers(1, 1, batch, tokens), integers(0, 0, batch, tokens))
}

func encoderFlops(layers, width, tokens int) float64 {
	return float64(2*layers*width*tokens) * float64(12*width+2*tokens)
}

func visionTransformer(folder string, batch int) *harness.Workload {
	const patches, pixels, width = 14 * 14, 3 * 16 * 16, 768
	flops := 2*patches*pixels*width + encoderFlops(12, width, 1+patches)
	return wholeModel("ViT-B/16", filepath.Join(folder, "vit_base.onnx"), flops, floats(batch, 3, 224, 224))
}

func resNet50(folder string, batch int) *harness.Workload {
	return wholeModel("ResNet-50", filepath.Join(folder, "resnet50.onnx"), 2*4.089e9, floats(batch, 3, 224, 224))
}

func resNet(folder string, batch int) *harness.Workload {
	return wholeModel("ResNet-18", filepath.Join(folder, "resnet18.onnx"), 2*1.814e9, floats(batch, 3, 224, 224))
}

// oddSizes are just past the other rows' 128 and 32×128 tokens, which are the last of their classes of matmul kernels.
func oddSizes(folder string) []*harness.Workload {
	return []*harness.Workload{fromHost(miniLMOfLength(folder, 1, 129)), fromHost(miniLM(folder, 33))}
}

// fromHost makes a model's workload run from input to output.
func fromHost(w *harness.Workload) *harness.Workload {
	w.Name, w.Host = w.Name+", input to output", true
	return w
}

// inFloat16 makes a model's workload compute in float16. Its inputs and outputs keep their dtypes.
func inFloat16(w *harness.Workload) *harness.Workload {
	w.Name, w.Float16, w.Tolerance = "float16 "+w.Name, true, 1e-2
	return w
}
