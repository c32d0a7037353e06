package peers

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/bench/suites"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/need"
)

func TestMain(m *testing.M) {
	harness.ServeIfChild()
	os.Exit(m.Run())
}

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

// agree checks that a peer runs each workload that it does not lack, and gets axle's got.
func agree(t *testing.T, dev *axle.Device, suite []*harness.Workload, peer harness.Peer, lacks func(*harness.Workload) bool) {
	suite = slices.DeleteFunc(suite, func(w *harness.Workload) bool { return w.Rows != nil })
	c := &harness.Comparison{Device: dev, Peers: []harness.Peer{peer}, Method: harness.Method{Rounds: 1}}
	run, err := c.Run(t.Context(), suite, nil)
	if err != nil {
		t.Error(err)
	}
	for i, w := range suite {
		if ran, want := len(run.Rows[i].Peers) > 0, lacks == nil || !lacks(w); ran != want {
			t.Errorf("%s: %s ran it: %v, want %v", w.Name, peer.Name(), ran, want)
		}
	}
}

func oneInput(shape ...int) []harness.Input {
	return []harness.Input{{DType: "float32", Shape: shape, Scale: 1}}
}

func isTraining(w *harness.Workload) bool { return w.Carry > 0 }

func TestGoPeersAgree(t *testing.T) {
	dev := devicetest.Open(t, "cpu")
	agree(t, dev, suites.CPUSuite(32, ""), GoPeer("gomlx", dev), func(w *harness.Workload) bool { return isTraining(w) || w.Section == "Attention" })
	agree(t, dev, suites.CPUSuite(32, ""), GoPeer("gonum", dev), func(w *harness.Workload) bool {
		plainProduct := w.Kind == "matmul" && len(w.Inputs[0].Shape) == 2
		return !plainProduct && !strings.HasPrefix(w.Name, "float64 row sum")
	})
}

func TestAGoPeerLeavesNoTensors(t *testing.T) {
	dev := devicetest.Open(t, "cpu")
	echo := func(_ *harness.Workload, inputs [][]float32) (goCall[float32], error) {
		return goCall[float32]{run: func() error { return nil }, output: func() ([]float32, error) { return inputs[0], nil }}, nil
	}
	_, err := measureGo(dev, echo, &harness.Workload{Inputs: oneInput(3, 4)}, harness.Method{Rounds: 1})
	if live := dev.Stats().BuffersLive; err != nil || live != 0 {
		t.Errorf("%d buffers are live, and the error is %v", live, err)
	}
}

func TestNumPyAgrees(t *testing.T) {
	t.Parallel()
	agree(t, devicetest.Open(t, "cpu"), suites.CPUSuite(32, ""), startPython(t, "numpy", "numpy", "threadpoolctl"), isTraining)
}

func TestONNXRuntimeAgrees(t *testing.T) {
	t.Parallel()
	peer := startPython(t, "onnxruntime", "onnxruntime", "onnx", "threadpoolctl")
	agree(t, devicetest.Open(t, "cpu"), append(suites.CPUSuite(32, ""), smallModel(t)), peer, isTraining)
}

func TestJAXAgrees(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	oneOfEachKind := slices.DeleteFunc(append(suites.CPUSuite(32, ""), suites.GPUSuite(128, "")...), func(w *harness.Workload) bool { // each shape is compiled anew
		defer func() { seen[w.Kind] = true }()
		return seen[w.Kind]
	})
	halved := smallModel(t)
	halved.Name, halved.Float16, halved.Tolerance = "small, in float16", true, 1e-2
	agree(t, devicetest.Open(t, "cpu"), append(oneOfEachKind, smallModel(t), halved), startPython(t, "jax", "jax", "onnx"), nil)
}

// export runs a script that writes a model, and returns the file.
func export(t *testing.T, script string) string {
	path := filepath.Join(t.TempDir(), "small.onnx")
	if text, err := exec.CommandContext(t.Context(), need.Python(t, "onnx"), script, path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return path
}

func smallModel(t *testing.T) *harness.Workload {
	path := export(t, "testdata/small_model.py")
	return &harness.Workload{Name: "small", Kind: "model", Model: path, Inputs: oneInput(2, 3, 16, 16), Calls: 1, Host: true, Tolerance: 1e-4}
}

func TestFirstResult(t *testing.T) {
	t.Parallel()
	peer := startPython(t, "onnxruntime", "onnxruntime", "threadpoolctl")
	c := &harness.Comparison{Device: devicetest.Open(t, "cpu"), Peers: []harness.Peer{peer}, Method: harness.Method{Rounds: 1}}
	w := harness.FirstResult(smallModel(t), "", harness.WholeProcess, harness.AfterImports, harness.ResidentMemory, harness.EmptyCache)
	run, err := c.Run(t.Context(), []*harness.Workload{w}, nil)
	if err != nil {
		t.Fatal(err)
	}
	whole, loaded, memory := run.Rows[0], run.Rows[1], run.Rows[2]
	if whole.Peers[0].Best() <= loaded.Peers[0].Best() || whole.Axle.Best() != loaded.Axle.Best() {
		t.Errorf("only the peer should be let off its imports: %+v and %+v", whole, loaded)
	}
	if empty := run.Rows[3]; len(empty.Axle.Rounds) != 1 || len(empty.Peers) > 0 {
		t.Errorf("with an empty cache: %+v", empty)
	}
	if runtime.GOOS == "linux" && (memory.Axle.Best() < 1 || memory.Peers[0].Best() <= 0) {
		t.Errorf("memory: %+v", memory)
	}
}

func TestPeerGoesOnAfterItFails(t *testing.T) {
	t.Parallel()
	peer, suite := startPython(t, "numpy", "numpy", "threadpoolctl"), suites.CPUSuite(256, "")[:2]
	suite[1].Group = "other"
	peer.Compile(t.Context(), suite, 2, func(*harness.Workload) {})
	if len(peer.workers) != 2 {
		t.Fatalf("%d workers for two groups", len(peer.workers))
	}
	brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := peer.Measure(brief, suite[0], harness.Method{Warmup: 3600, Rounds: 1}); err == nil {
		t.Error("no error after the time limit")
	}
	if got, err := peer.Measure(t.Context(), &harness.Workload{Kind: "add", Calls: 1}, harness.Method{Rounds: 1}); err != nil || got[0].Error == "" {
		t.Errorf("a workload without inputs gives %v, %v", got, err)
	}
	for _, w := range suite {
		if got, err := peer.Measure(t.Context(), w, harness.Method{Rounds: 1}); err != nil || len(got[0].Seconds) != 1 {
			t.Errorf("%s afterwards: %v, %v", w.Name, got, err)
		}
	}
}

func TestXLASuiteAgreesWithJAX(t *testing.T) {
	t.Parallel()
	agree(t, devicetest.Open(t, "xla:cpu"), suites.XLASuite(256, ""), startPython(t, "jax", "jax"), nil)
}
