package bench

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
)

// ModelSuite returns whole ONNX models, from the folder that scripts/check_models.py fills.
func ModelSuite(folder string) (suite []*Workload) {
	const vocabulary = 30000 // no more than any of the models has
	integers := func(low, high float64, shape ...int) Input {
		return Input{DType: "int64", Shape: shape, Scale: (high - low) / 2, Centre: (high + low) / 2}
	}
	for _, batch := range []int{1, 32} {
		add := func(name, file string, inputs ...Input) {
			suite = append(suite, &Workload{
				Name: fmt.Sprintf("%s, batch %d", name, batch), Kind: "model", Model: filepath.Join(folder, file),
				Inputs: inputs, Calls: 1, Tolerance: 1e-4, Goal: 0.8,
			})
		}
		add("MiniLM, 128 tokens", "minilm.onnx", integers(0, vocabulary, batch, 128), integers(1, 1, batch, 128), integers(0, 0, batch, 128))
		add("ResNet-18", "resnet18.onnx", floats(batch, 3, 224, 224))
		step := []Input{integers(0, vocabulary, batch, 1)}
		for range 12 {
			step = append(step, floats(batch, 12, 64, 64))
		}
		add("DistilGPT-2, one token after 64", "distilgpt2.onnx", step...)
	}
	return suite
}

// modelFunc takes a model's inputs and gives its outputs in their order in the file. A nil result fails the wait.
func modelFunc(ctx context.Context, m *model.Model) axle.Func {
	inputs, outputs := m.Inputs(), m.Outputs()
	return func(in ...*axle.Tensor) (out []*axle.Tensor) {
		named := make(map[string]*axle.Tensor, len(in))
		for i, spec := range inputs {
			named[spec.Name] = in[i]
		}
		results, _ := m.Run(ctx, named)
		for _, spec := range outputs {
			out = append(out, results[spec.Name])
		}
		return out
	}
}
