package workload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/model"
	"github.com/axle/axle/xla"
)

type tensors = []*axle.Tensor

// A layer is tanh(x weights), for any number of rows of x.
const inputs, outputs = 16, 8

var weights = noise(rand.New(rand.NewPCG(1, 2)), inputs*outputs)

// layer returns the layer's result, and the gradient of its sum.
func layer(x []float64) (y, gradient []float64) {
	gradient = make([]float64, len(x))
	for row := 0; row < len(x); row += inputs {
		for j := range outputs {
			sum := 0.0
			for i := range inputs {
				sum += x[row+i] * weights[i*outputs+j]
			}
			out := math.Tanh(sum)
			y = append(y, out)
			for i := range inputs {
				gradient[row+i] += (1 - out*out) * weights[i*outputs+j]
			}
		}
	}
	return y, gradient
}

// deviceWork is the work of an axle device.
type deviceWork struct {
	device *axle.Device
	path   string
	model  atomic.Pointer[model.Model]
	step   atomic.Pointer[axle.Func]
}

func prepareDevice(t testing.TB, spec string) Opener {
	t.Helper()
	expect.OK(t, devicetest.Open(t, spec).Close())
	path := ONNX(t)
	return func(opts ...axle.Option) (*Engine, error) {
		d, err := axle.Open(spec, opts...)
		if err != nil {
			return nil, err
		}
		w := &deviceWork{device: d, path: path}
		jobs := []Job{
			{"ONNX", w.infer}, {"DLPack", w.exchange}, {"Jit and Grad", w.differentiate},
			{"new kernels", w.improvise}, {"loops", w.loop}, {"cancellation", w.cancel},
		}
		if strings.HasPrefix(spec, "xla:") {
			jobs = append(jobs, Job{"StableHLO", w.runModule}, Job{"large transfer", w.transfer})
		} else {
			jobs = append(jobs, Job{"profile", w.profile})
		}
		if strings.HasPrefix(spec, "vulkan") {
			jobs = append(jobs, Job{"custom shader", w.runShader})
		}
		return &Engine{Device: d, Jobs: jobs, Load: w.load, Unload: w.unload}, nil
	}
}

func (w *deviceWork) load() error {
	constant := axle.FromSlice(w.device, convert[float32](weights), inputs, outputs)
	if err := constant.Err(); err != nil {
		return err
	}
	m, err := model.Load(w.device, w.path)
	if err != nil {
		return err
	}
	w.step.Store(new(axle.Jit(func(in ...*axle.Tensor) tensors {
		_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return in[0].MatMul(constant).Tanh().Sum() }, in...)
		return grads
	})))
	w.model.Store(m)
	return nil
}

// unload leaves the compiled function, and its constant, to the collector.
func (w *deviceWork) unload() error {
	w.step.Store(nil)
	if m := w.model.Load(); m != nil {
		return m.Close()
	}
	return nil
}

func (w *deviceWork) infer(ctx context.Context, random *rand.Rand) error {
	r, rows := newRequest(w.device, random), 1+random.IntN(24)
	defer r.end()
	x := noise(random, rows*inputs)
	out, err := w.model.Load().Run(ctx, map[string]*axle.Tensor{"x": r.floats(x, rows, inputs)})
	if err != nil {
		return err
	}
	want, _ := layer(x)
	return verify(out["y"], want, tolerance)
}

// differentiate keeps several replays in flight.
func (w *deviceWork) differentiate(ctx context.Context, random *rand.Rand) error {
	step := w.step.Load()
	if step == nil {
		return axle.ErrClosed
	}
	r, rows := newRequest(w.device, random), 1+random.IntN(24)
	defer r.end()
	var all []float64
	var grads tensors
	for range 3 {
		x := noise(random, rows*inputs)
		all, grads = append(all, x...), append(grads, (*step)(r.floats(x, rows, inputs))[0])
	}
	got, err := fetch(ctx, grads)
	if err != nil {
		return err
	}
	_, want := layer(all)
	return compare(got, want, tolerance)
}

func (w *deviceWork) profile(ctx context.Context, random *rand.Rand) error {
	return expect.Failure(w.device.Profile(ctx, func() error { return w.infer(ctx, random) }))
}

// fetch computes tensors together, and returns all their elements.
func fetch(ctx context.Context, ts tensors) (all []float32, err error) {
	if err := axle.Eval(ctx, ts...); err != nil {
		return nil, err
	}
	for _, t := range ts {
		values, err := axle.Read[float32](t)
		if err != nil {
			return nil, err
		}
		all = append(all, values...)
	}
	return all, nil
}

// links keep a number between -1 and 1, and do not magnify an error.
var links = []struct {
	op    func(*axle.Tensor) *axle.Tensor
	plain func(float64) float64
}{
	{(*axle.Tensor).Neg, func(x float64) float64 { return -x }},
	{(*axle.Tensor).Abs, math.Abs},
	{func(t *axle.Tensor) *axle.Tensor { return t.Square().Mul(0.5) }, func(x float64) float64 { return x * x / 2 }},
	{func(t *axle.Tensor) *axle.Tensor { return t.Mul(0.5).Sub(0.25) }, func(x float64) float64 { return x/2 - 0.25 }},
	{func(t *axle.Tensor) *axle.Tensor { return t.Minimum(0.75) }, func(x float64) float64 { return min(x, 0.75) }},
	{func(t *axle.Tensor) *axle.Tensor { return t.Maximum(-0.5) }, func(x float64) float64 { return max(x, -0.5) }},
}

// improvise runs chains of ops that have most likely never run, so that every cache of code fills and turns over.
func (w *deviceWork) improvise(ctx context.Context, random *rand.Rand) error {
	r := newRequest(w.device, random)
	defer r.end()
	var all []float64
	var results tensors
	for range 3 {
		values := noise(random, 1+random.IntN(5000))
		t := r.floats(values)
		for range 8 {
			link := links[random.IntN(len(links))]
			t = link.op(t)
			for i, x := range values {
				values[i] = link.plain(x)
			}
		}
		all, results = append(all, values...), append(results, t)
	}
	got, err := fetch(ctx, results)
	if err != nil {
		return err
	}
	return compare(got, all, tolerance)
}

// loop maps loops of different lengths, and scans what they give.
func (w *deviceWork) loop(ctx context.Context, random *rand.Rand) error {
	r, steps := newRequest(w.device, random), 2+random.IntN(3)
	defer r.end()
	starts := noise(random, 1+random.IntN(6))
	climb := axle.Map(func(in ...*axle.Tensor) tensors {
		return axle.While(func(c tensors) *axle.Tensor { return c[0].Less(2) }, func(c tensors) tensors { return tensors{c[0].Add(0.25)} }, in...)
	})
	final, _ := axle.Scan(steps, func(c tensors) (next, out tensors) { return tensors{c[0].Mul(-2)}, nil }, climb(r.floats(starts))...)
	for i, x := range starts {
		starts[i] = (x + math.Ceil((2-x)*4)/4) * math.Pow(-2, float64(steps))
	}
	got, err := fetch(ctx, final)
	if err != nil {
		return err
	}
	return compare(got, starts, 0)
}

// cancel gives up on an endless loop: one in a single kernel, or one that the host drives.
func (w *deviceWork) cancel(ctx context.Context, random *rand.Rand) error {
	r := newRequest(w.device, random)
	defer r.end()
	x := r.floats(noise(random, []int{3, 100_000}[random.IntN(2)]))
	out := axle.While(func(c tensors) *axle.Tensor { return c[0].Min().Greater(-2) }, func(c tensors) tensors { return tensors{c[0].Neg()} }, x)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(3000))*time.Microsecond)
	defer cancel()
	switch err := axle.Eval(ctx, out...); {
	case err == nil:
		return fmt.Errorf("%w: an endless loop ended", ErrWrong)
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	}
	return nil
}

// exchange sends a tensor of up to 2 MiB out by DLPack, takes a view of it back, and indexes that.
func (w *deviceWork) exchange(ctx context.Context, random *rand.Rand) error {
	r, rows, columns := newRequest(w.device, random), 2<<random.IntN(9), 1007+random.IntN(3) // rows of 1,008 are aligned for every device
	defer r.end()
	values := slices.Repeat(noise(random, 2*columns), rows/2)
	sent, err := dlpack.FromTensor(ctx, r.floats(values, rows, columns).Neg())
	if err != nil {
		return err
	}
	defer sent.Close()
	managed, err := sent.Export()
	if err != nil {
		return err
	}
	received, err := dlpack.Import(managed) // left to the collector
	if err != nil {
		return err
	}
	view, err := received.Slice(0, 1, rows)
	if err != nil {
		return err
	}
	defer view.Close()
	row := random.IntN(rows - 1)
	picked := r.own(dlpack.ToTensor(w.device, view)).Take(r.own(axle.FromSlice(w.device, []int32{int32(row)})), 0)
	return verify(picked.Neg(), values[(row+1)*columns:][:columns], 0)
}

// transfer moves enough to be copied in parts.
func (w *deviceWork) transfer(_ context.Context, random *rand.Rand) error {
	r, values := newRequest(w.device, random), slices.Repeat(noise(random, 257), 1024+random.IntN(4))
	defer r.end()
	return verify(r.floats(values), values, 0)
}

// runModule takes a function through StableHLO and a saved executable.
func (w *deviceWork) runModule(ctx context.Context, random *rand.Rand) error {
	r, values := newRequest(w.device, random), noise(random, 2*(1+random.IntN(4)))
	defer r.end()
	x := r.floats(values).Reshape(2, -1)
	text, err := xla.Export(func(in ...*axle.Tensor) tensors { return tensors{in[0].Abs()} }, x)
	if err != nil {
		return err
	}
	compiled, err := xla.Compile(w.device, text)
	if err != nil {
		return err
	}
	defer compiled.Close()
	saved, err := compiled.Serialize()
	if err != nil {
		return err
	}
	loaded, err := xla.Deserialize(w.device, saved)
	if err != nil {
		return err
	}
	defer loaded.Close()
	out, err := loaded.Run(ctx, x)
	if err != nil {
		return err
	}
	for i, x := range values {
		values[i] = math.Abs(x)
	}
	return verify(out[0], values, 0)
}
