package main

import (
	"io"
	"math"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/hub"
	"github.com/axle/axle/internal/testing/need"
)

func TestVectorsAgreeWithONNXRuntime(t *testing.T) {
	*python, *peers, *words, *sentences, *rounds = need.Python(t, "tokenizers", "onnxruntime"), "onnxruntime", "../../docs/architecture.md", 30, 1
	*folder = expect.Must(hub.Folder(t.Context(), io.Discard, "Xenova/all-MiniLM-L6-v2", "tokenizer.json", "onnx/model.onnx"))
	expect.OK(t, compare(t.Context()))
}

func TestMissingVectorsDiffer(t *testing.T) {
	ours := [][]float32{{1, 2}}
	expect.Same(t, []float64{difference(ours, [][]float32{{1, 2.5}}), difference(ours, [][]float32{{1}}), difference(ours, nil)}, []float64{0.5, math.Inf(1), math.Inf(1)})
}
