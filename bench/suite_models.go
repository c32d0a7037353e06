package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/axle/axle"
	"github.com/axle/axle/model"
)

const (
	startGoal  = "process start to first MiniLM result"
	vocabulary = 30000 // no more than any of the models has
)

func integers(low, high float64, shape ...int) Input {
	return Input{DType: "int64", Shape: shape, Scale: (high - low) / 2, Centre: (high + low) / 2}
}

// wholeModel runs an ONNX file. flops is twice the multiply-adds in the products for one row of its batch.
func wholeModel(name, path string, flops float64, inputs ...Input) *Workload {
	batch := inputs[0].Shape[0]
	name = fmt.Sprintf("%s, batch %d", name, batch)
	return &Workload{Name: name, Lane: name, Kind: "model", Model: path, Inputs: inputs, Calls: 1, Flops: flops * float64(batch), Tolerance: 1e-4}
}

// miniLM reads 128 tokens.
func miniLM(folder string, batch int) *Workload {
	const tokens, layers, width = 128, 6, 384
	return wholeModel("MiniLM", filepath.Join(folder, "minilm.onnx"), 2*layers*tokens*width*(12*width+2*tokens),
		integers(0, vocabulary, batch, tokens), integers(1, 1, batch, tokens), integers(0, 0, batch, tokens))
}

func resNet(folder string, batch int) *Workload {
	return wholeModel("ResNet-18", filepath.Join(folder, "resnet18.onnx"), 2*1.814e9, floats(batch, 3, 224, 224))
}

// distilGPT reads one token after 64.
func distilGPT(folder string, batch int) *Workload {
	inputs := []Input{integers(0, vocabulary, batch, 1)}
	for range 12 {
		inputs = append(inputs, floats(batch, 12, 64, 64))
	}
	return wholeModel("DistilGPT-2", filepath.Join(folder, "distilgpt2.onnx"), 0, inputs...)
}

// fromHost makes a model's workload run from input to output, with a goal of its own.
func fromHost(w *Workload, ratio float64) *Workload {
	w.aim(Goal{Name: w.Name, Ratio: ratio})
	w.Name, w.Host = w.Name+", input to output", true
	return w
}

// SeededModels returns a folder in the user's cache with the models of peers/seeded_models.py, which it exports once.
func SeededModels(ctx context.Context, python string) (_ string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "axle-bench-models")
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}
	unpacked, err := unpackScripts()
	if err != nil {
		return "", err
	}
	partial := fmt.Sprint(folder, ".", os.Getpid())
	defer func() { err = errors.Join(err, os.RemoveAll(unpacked), os.RemoveAll(partial)) }()
	if text, err := exec.CommandContext(ctx, python, filepath.Join(unpacked, "peers", "seeded_models.py"), partial).CombinedOutput(); err != nil {
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		return "", fmt.Errorf("exporting the models: %w: %s", err, lines[len(lines)-1])
	}
	if err := os.Rename(partial, folder); err != nil {
		return "", err
	}
	return folder, nil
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
