package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/qnntest"
	"github.com/axle/axle/model"
	"github.com/axle/axle/tensorio"
)

// compiled is a model that another compiler made, with what that compiler's Python API gives for some rows of input.
type compiled struct {
	path          string
	input, output string
	x, y          [][]float64 // by row
	shape         []int       // of the input
	anyBatch      bool
	within        float64
}

// readSamples reads the files that end in .in.npz and .out.npz.
func (c *compiled) readSamples(t testing.TB, stem string) {
	t.Helper()
	d := devicetest.Open(t, "cpu")
	defer d.Close()
	x := expect.Must(tensorio.Load(d, stem+".in.npz"))[c.input]
	y := expect.Must(tensorio.Load(d, stem+".out.npz"))[c.output]
	rows := func(of *axle.Tensor) [][]float64 {
		return slices.Collect(slices.Chunk(devicetest.Floats(t, of), of.Size()/of.Dim(0)))
	}
	c.x, c.y, c.shape = rows(x), rows(y), x.Shape()
}

// compiledWork is a compiled model's work.
type compiledWork struct {
	*compiled
	device *axle.Device
	model  atomic.Pointer[model.Model]
}

func (c *compiled) open(opts ...axle.Option) (*Engine, error) {
	d, err := axle.Open("cpu", opts...)
	if err != nil {
		return nil, err
	}
	w := &compiledWork{compiled: c, device: d}
	return &Engine{Device: d, Jobs: []Job{{"model", w.infer}, {"cancellation", w.cancel}}, Load: w.load, Unload: w.unload}, nil
}

func (w *compiledWork) load() error {
	m, err := model.Load(w.device, w.path, model.AllowNative())
	if err == nil {
		w.model.Store(m)
	}
	return err
}

func (w *compiledWork) unload() error {
	if m := w.model.Load(); m != nil {
		return m.Close()
	}
	return nil
}

func (w *compiledWork) infer(ctx context.Context, random *rand.Rand) error {
	r, shape := newRequest(w.device, random), slices.Clone(w.shape)
	defer r.end()
	if w.anyBatch {
		shape[0] = 1 + random.IntN(12)
	}
	var x, want []float64
	for range shape[0] {
		row := random.IntN(len(w.x))
		x, want = append(x, w.x[row]...), append(want, w.y[row]...)
	}
	out, err := w.model.Load().Run(ctx, map[string]*axle.Tensor{w.input: r.floats(x, shape...)})
	if err != nil {
		return err
	}
	return verify(out[w.output], want, w.within)
}

// cancel has a deadline that falls before, during or after the run.
func (w *compiledWork) cancel(ctx context.Context, random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(1500))*time.Microsecond)
	defer cancel()
	if err := w.infer(ctx, random); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

func prepareQNN(t testing.TB) Opener {
	t.Helper()
	// One step is what the emulator's rounding may differ by.
	c := &compiled{path: qnntest.Path(t, "mlp.bin"), input: "x", output: "y", within: 1.01 * qnntest.Steps(t, "mlp")["y"].Scale}
	c.readSamples(t, filepath.Join(filepath.Dir(c.path), "mlp"))
	return c.open
}
