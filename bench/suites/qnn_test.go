package suites

import (
	"bytes"
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/bench/harness"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/need"
	"github.com/axle/axle/internal/testing/qnntest"
	"github.com/axle/axle/qnn"
)

// BenchmarkQNN reports what a call adds to the time that QNN's graphExecute takes in that same call.
// That time includes one crossing into C, which "crossing" shows by itself.
func BenchmarkQNN(b *testing.B) {
	qnntest.Path(b, "")
	rt, err := qnn.Open()
	if err != nil {
		b.Fatal(err)
	}
	defer rt.Close()
	b.Run("crossing", func(b *testing.B) {
		var labs uintptr
		lib, err := native.Open(rt.Info().Library, false)
		if err != nil || lib.Resolve(map[string]*uintptr{"labs": &labs}) != nil {
			b.Fatal("cannot reach the C library: ", err)
		}
		for b.Loop() {
			native.Call(labs, 1, 2, 3, 4, 5, 6, 7)
		}
	})
	for _, model := range []string{"tiny", "mlp", "conv", "several"} {
		c, err := rt.LoadFile(qnntest.Path(b, model+".bin"))
		if err != nil {
			b.Fatal(err)
		}
		g, err := c.Graph("")
		if err != nil {
			b.Fatal(err)
		}
		b.Run(model+"/Execute", func(b *testing.B) { benchmarkExecute(b, g, model) })
		b.Run(model+"/Run", func(b *testing.B) { benchmarkRun(b, g, model) })
	}
}

// addedToQNN times call, which executes one graph once.
func addedToQNN(b *testing.B, call func() error) {
	if err := call(); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	added := make([]time.Duration, 0, 1<<20)
	for b.Loop() {
		start := time.Now()
		err := call()
		took := time.Since(start)
		if err != nil {
			b.Fatal(err)
		}
		if len(added) < cap(added) {
			added = append(added, took-qnn.ReadStats().LastTime)
		}
	}
	slices.Sort(added)
	b.ReportMetric(float64(added[len(added)/2]), "median-added-ns")
	b.ReportMetric(float64(added[len(added)*99/100]), "p99-added-ns")
}

func benchmarkExecute(b *testing.B, g *qnn.Graph, model string) {
	var in, out [][]byte
	named := map[string][]byte{}
	for _, t := range g.Info().Inputs {
		data := make([]byte, t.Bytes)
		for i := range data {
			data[i] = byte(37 * (i + len(in)))
		}
		in, named[t.Name] = append(in, data), data
	}
	ctx := b.Context()
	call := func() (err error) {
		out, err = g.Execute(ctx, in, out)
		return err
	}
	addedToQNN(b, call)

	method := harness.Method{Warmup: 0.1, Round: 0.02, Rounds: 50}
	ours, err := method.Time(1, call)
	request, requestErr := json.Marshal(map[string]any{"method": method, "inputs": named})
	if err := errors.Join(err, requestErr); err != nil {
		b.Fatal(err)
	}
	var theirs struct {
		Seconds []float64
		Outputs map[string][]byte
	}
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, need.Python(b, "onnxruntime_qnn"), "-B", "../peers/time_qnn.py", qnntest.Path(b, model+"0.onnx"))
	cmd.Stdin, cmd.Stderr = bytes.NewReader(request), &log
	reply, err := cmd.Output()
	// The emulator prints a line of its own first.
	if err != nil || json.Unmarshal(reply[max(bytes.IndexByte(reply, '{'), 0):], &theirs) != nil {
		b.Fatalf("%v\n%s%s", err, reply, &log)
	}
	for i, t := range g.Info().Outputs {
		if !bytes.Equal(out[i], theirs.Outputs[t.Name]) {
			b.Errorf("%s is %v, and %v in ONNX Runtime", t.Name, out[i], theirs.Outputs[t.Name])
		}
	}
	b.ReportMetric(1e9*slices.Min(ours), "best-ns")
	b.ReportMetric(slices.Min(theirs.Seconds)/slices.Min(ours), "x-onnxruntime")
}

// benchmarkRun goes from floats on the CPU to floats there.
func benchmarkRun(b *testing.B, g *qnn.Graph, model string) {
	dev := devicetest.Open(b, "cpu")
	named := qnntest.Inputs(b, dev, model)
	var in []*axle.Tensor
	for _, t := range g.Info().Inputs {
		in = append(in, named[t.Name])
	}
	ctx := b.Context()
	addedToQNN(b, func() error {
		out, err := g.Run(ctx, dev, in...)
		defer axle.Close(out...)
		return errors.Join(err, axle.Eval(ctx, out...))
	})
}
