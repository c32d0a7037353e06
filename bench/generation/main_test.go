package main

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/axle/axle/bench/results"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/need"
)

func TestMain(m *testing.M) {
	serveIfChild()
	os.Exit(m.Run())
}

func TestONNXRuntimeAgreesWithBothWays(t *testing.T) {
	s := settings{device: "cpu", python: need.Python(t, "onnx", "onnxruntime"), folder: t.TempDir(), tokens: 40, rounds: 1}
	m := s.seeded("tiny", "float32", []int{2, 64, 4, 2, 96, 300})
	var run results.Run
	if err := s.measure(t.Context(), []*workload{s.firstText(m, 1, false, true), s.manyTexts(m)}, &run); err != nil {
		t.Fatal(err)
	}
	for _, row := range run.Rows {
		if len(row.Peers) != 1 || row.Peers[0].Library != "ONNX Runtime" {
			t.Errorf("%+v", row)
		}
	}
	if len(run.Rows) != 4 {
		t.Errorf("there are %d rows, not 4", len(run.Rows))
	}
}

func TestAnUnlikelyTokenIsADisagreement(t *testing.T) {
	w := settings{tokens: 2}.firstText(&llama{dtype: "float16"}, 1, true)
	if w.agree(outcome{}, outcome{Shortfalls: []float64{0, 0.5}}) == nil || w.agree(outcome{}, outcome{}) == nil {
		t.Error("it passes")
	}
}

func TestTheReportsHighlightsAreRows(t *testing.T) {
	highlights := string(expect.Must(os.ReadFile("../report/highlights.go")))
	for _, gpu := range []bool{false, true} {
		w := settings{tokens: 512}.workloads(gpu)[0]
		if name := w.rowName(w.figures[0], true); !strings.Contains(highlights, strconv.Quote(name)) {
			t.Errorf("no highlight is %q", name)
		}
	}
}
