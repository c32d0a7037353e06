package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/qnntest"
	"github.com/axle/axle/qnn"
	"github.com/axle/axle/tensorio"
)

func TestQNNContextBinaries(t *testing.T) {
	t.Setenv("AXLE_DEVICE", "cpu")
	scratch := t.TempDir()
	t.Chdir(qnntest.Path(t, ""))
	pair, err := qnn.Inspect("pair.bin")
	if err != nil {
		t.Fatal(err)
	}
	entry := pair.Graphs[slices.IndexFunc(pair.Graphs, func(g qnn.GraphInfo) bool { return g.Inputs[0].Name == "image" })].Name
	has := func(text string, words ...string) {
		t.Helper()
		for _, word := range words {
			if !strings.Contains(text, word) {
				t.Errorf("no %q in\n%s", word, text)
			}
		}
	}

	for model, args := range map[string][]string{"several": {"several.bin", "--performance", "burst"}, "conv": {"pair.bin", "--entry", entry}} {
		out := filepath.Join(scratch, model+".npz")
		r := callJSON[runResult](t, append([]string{"run", "-i", model + ".in.npz", "-o", out}, args...)...)
		got, err := tensorio.Load(devicetest.Open(t, "cpu"), out)
		if err != nil || r.Engine != "qnn:htp" {
			t.Fatal(r, err)
		}
		qnntest.Match(t, model, got)
	}
	if r := callJSON[modelFigures](t, "bench", "pair.bin", "--entry", entry, "--time", "1ms"); r.Engine != "qnn:htp" || r.Runs < minRuns || r.Best <= 0 {
		t.Errorf("%+v", r)
	}

	text, _ := call(t, 0, "inspect", "sm8650.bin")
	has(text, "QNN context binary", "SDK: "+pair.BuildID, "chip: SM8650 (Hexagon v75)", "uint8", "zero point")
	text, _ = call(t, 0, "inspect", "pair.bin")
	has(text, entry+" (image uint8[1 3 16 12]) -> (features uint8[1 4 6 4])", "(x uint8[4 32])")
	step := qnntest.Steps(t, "conv")["image"]
	in := callJSON[modelFile](t, "inspect", "pair.bin", "--entry", entry).Inputs
	if len(in) != 1 || in[0].Quantization.Scales[0] != step.Scale || in[0].Quantization.ZeroPoints[0] != step.ZeroPoint {
		t.Errorf("%+v, want %+v", in, step)
	}

	_, text = call(t, 1, "bench", "pair.bin")
	has(text, "2 graphs", entry)
	_, text = call(t, 1, "inspect", "pair.bin", "--entry", "absent")
	has(text, `no graph "absent"`, entry)
	_, text = call(t, 2, "run", "mlp.bin", "--performance", "fast")
	has(text, "power-saver")

	whole, err := os.ReadFile("mlp.bin")
	cut := filepath.Join(scratch, "cut.bin")
	if err != nil || os.WriteFile(cut, whole[:len(whole)/2], 0o600) != nil {
		t.Fatal("cannot write a truncated file")
	}
	for _, verb := range []string{"inspect", "run"} {
		_, text = call(t, 1, verb, cut)
		has(text, "not a whole context binary")
		if strings.Count(text, cut) != 1 {
			t.Errorf("the file is not named once: %s", text)
		}
	}
}
