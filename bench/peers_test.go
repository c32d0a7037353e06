package bench

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/need"
)

func startPython(t *testing.T, name string, modules ...string) *Python {
	p, err := StartPython(t.Context(), need.Python(t, modules...), name, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}

// agree checks that a peer runs each workload that it does not lack, and gets axle's results.
func agree(t *testing.T, dev *axle.Device, suite []*Workload, peer Peer, lacks func(*Workload) bool) {
	suite = repeated(suite)
	c := &Comparison{Device: dev, Peers: []Peer{peer}, Method: Method{Rounds: 1}}
	report, err := c.Run(t.Context(), io.Discard, suite)
	if err != nil {
		t.Error(err)
	}
	for i, w := range suite {
		if ran, want := len(report.Rows[i].Peers) > 0, lacks == nil || !lacks(w); ran != want {
			t.Errorf("%s: %s ran it: %v, want %v", w.Name, peer.Name(), ran, want)
		}
	}
}

func isTraining(w *Workload) bool { return w.Carry > 0 }

func TestGoPeersAgree(t *testing.T) {
	dev := open(t, "cpu")
	agree(t, dev, CPUSuite(32, ""), GoPeer("gomlx", dev), func(w *Workload) bool { return isTraining(w) || w.Section == "Attention" })
	agree(t, dev, CPUSuite(32, ""), GoPeer("gonum", dev), func(w *Workload) bool {
		plainProduct := w.Kind == "matmul" && len(w.Inputs[0].Shape) == 2
		return !plainProduct && !strings.HasPrefix(w.Name, "float64 row sum")
	})
}

func TestAGoPeerLeavesNoTensors(t *testing.T) {
	dev := open(t, "cpu")
	echo := func(_ *Workload, inputs [][]float32) (goCall[float32], error) {
		return goCall[float32]{run: func() error { return nil }, output: func() ([]float32, error) { return inputs[0], nil }}, nil
	}
	_, err := measureGo(dev, echo, &Workload{Inputs: []Input{floats(3, 4)}}, Method{Rounds: 1})
	if live := dev.Stats().BuffersLive; err != nil || live != 0 {
		t.Errorf("%d buffers are live, and the error is %v", live, err)
	}
}

func TestNumPyAgrees(t *testing.T) {
	t.Parallel()
	agree(t, open(t, "cpu"), CPUSuite(32, ""), startPython(t, "numpy", "numpy", "threadpoolctl"), isTraining)
}

func TestONNXRuntimeAgrees(t *testing.T) {
	t.Parallel()
	peer := startPython(t, "onnxruntime", "onnxruntime", "onnx", "threadpoolctl")
	agree(t, open(t, "cpu"), append(CPUSuite(32, ""), fromHost(smallModel(t), 1)), peer, isTraining)
}

func TestJAXAgrees(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	oneOfEachKind := slices.DeleteFunc(CPUSuite(32, ""), func(w *Workload) bool { // each shape is compiled anew
		defer func() { seen[w.Kind] = true }()
		return seen[w.Kind]
	})
	agree(t, open(t, "cpu"), append(oneOfEachKind, fromHost(smallModel(t), 1)), startPython(t, "jax", "jax", "onnx"), nil)
}

func smallModel(t *testing.T) *Workload {
	path := filepath.Join(t.TempDir(), "small.onnx")
	if text, err := exec.CommandContext(t.Context(), need.Python(t, "onnx"), "testdata/small_model.py", path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return wholeModel("small", path, 0, floats(2, 3, 16, 16))
}

func TestFirstResult(t *testing.T) {
	t.Parallel()
	peer := startPython(t, "onnxruntime", "onnxruntime", "threadpoolctl")
	c := &Comparison{Device: open(t, "cpu"), Peers: []Peer{peer}, Method: Method{Rounds: 1}}
	goal := Goal{Name: "any", Ratio: 1}
	report, err := c.Run(t.Context(), io.Discard, []*Workload{firstResult(smallModel(t), goal, goal, goal)})
	if err != nil {
		t.Fatal(err)
	}
	whole, loaded, memory := report.Rows[0], report.Rows[1], report.Rows[2]
	if whole.Peers[0].best() <= loaded.Peers[0].best() || whole.Axle.best() != loaded.Axle.best() {
		t.Errorf("only the peer should be let off its imports: %+v and %+v", whole, loaded)
	}
	if peakResident() > 0 && (memory.Axle.best() < 1<<20 || memory.Peers[0].best() <= 0) {
		t.Errorf("memory: %+v", memory)
	}
}

func TestPeerGoesOnAfterItFails(t *testing.T) {
	t.Parallel()
	peer, suite := startPython(t, "numpy", "numpy", "threadpoolctl"), CPUSuite(256, "")[:2]
	suite[1].Lane = "other"
	peer.prepare(t.Context(), suite, 2, func(*Workload) {})
	if len(peer.workers) != 2 {
		t.Fatalf("%d workers for two lanes", len(peer.workers))
	}
	brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := peer.Measure(brief, suite[0], Method{Warmup: 3600, Rounds: 1}); err == nil {
		t.Error("no error after the time limit")
	}
	if results, err := peer.Measure(t.Context(), &Workload{Kind: "add", Calls: 1}, Method{Rounds: 1}); err != nil || results[0].Error == "" {
		t.Errorf("a workload without inputs gives %v, %v", results, err)
	}
	for _, w := range suite {
		if results, err := peer.Measure(t.Context(), w, Method{Rounds: 1}); err != nil || len(results[0].Seconds) != 1 {
			t.Errorf("%s afterwards: %v, %v", w.Name, results, err)
		}
	}
}

func TestLatencies(t *testing.T) {
	var table strings.Builder
	if err := Latencies(t.Context(), &table, open(t, "cpu"), Method{Rounds: 1}); err != nil || strings.Count(table.String(), "s | ") != 2 {
		t.Errorf("error %v, table\n%s", err, &table)
	}
}
