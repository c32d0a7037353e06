// Package workload is mixed work for every engine, through the public API, with results that check themselves.
// The soak runs it for long, and the fault tests run it while things go wrong.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/lazy"
)

// Engines names the five engines.
var Engines = []string{"cpu", "vulkan", "xla:cpu", "tvm", "qnn"}

// Job is a piece of work whose shapes depend on random. It is safe for concurrent use.
type Job struct {
	Name string
	Run  func(ctx context.Context, random *rand.Rand) error
}

// Engine is an open engine and its work.
type Engine struct {
	Device *axle.Device // for TVM and QNN, the one that holds inputs and outputs
	Jobs   []Job        // the first is cheap, and runs a model

	// Unload closes the models and functions that the jobs share. Load replaces them.
	Load, Unload func() error
}

// Opener opens an engine, with nothing loaded.
type Opener func(opts ...axle.Option) (*Engine, error)

// Prepare makes the files that an engine needs, or ends the test as need.Missing does.
// The name is "tvm", "qnn" or a device's spec.
func Prepare(t testing.TB, name string) Opener {
	t.Helper()
	switch name {
	case "tvm":
		return prepareTVM(t)
	case "qnn":
		return prepareQNN(t)
	}
	return prepareDevice(t, name)
}

// Start opens an engine and loads it.
func (open Opener) Start(opts ...axle.Option) (*Engine, error) {
	e, err := open(opts...)
	if err != nil {
		return nil, err
	}
	if err := e.Load(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// RunAll runs each job once, and stops at an error.
func (e *Engine) RunAll(ctx context.Context, random *rand.Rand) error {
	for _, job := range e.Jobs {
		if err := job.Run(ctx, random); err != nil {
			return fmt.Errorf("%s: %w", job.Name, err)
		}
	}
	return nil
}

// Close closes an idle engine. It is an error if that leaves a buffer on the device.
func (e *Engine) Close() error {
	err := e.Unload()
	if !eventually(func() bool { return e.Device.Stats().BuffersLive == 0 }) {
		err = errors.Join(err, fmt.Errorf("%w: %d buffers on %v", ErrLeak, e.Device.Stats().BuffersLive, e.Device))
	}
	return errors.Join(err, e.Device.Close())
}

// NoArrays is an error unless the process has given back every DLPack array, as it must with no engine open.
func NoArrays() error {
	if !eventually(func() bool { return dlpack.Live() == dlpack.Counts{} }) {
		return fmt.Errorf("%w: DLPack has %+v", ErrLeak, dlpack.Live())
	}
	return nil
}

// eventually collects garbage until done, and gives up after a long time.
func eventually(done func() bool) bool {
	for pause := time.Millisecond; !done(); pause *= 2 {
		if pause > 10*time.Second {
			return false
		}
		if lazy.Collect(); !done() {
			time.Sleep(pause)
		}
	}
	return true
}

// The errors that no fault excuses.
var (
	ErrWrong = errors.New("wrong result")
	ErrLeak  = errors.New("leaked")
)

// tolerance is far above float32's rounding in these short computations, and far below the effect of a wrong buffer.
const tolerance = 1e-3

// verify reads a float32 tensor and compares it with want.
func verify(t *axle.Tensor, want []float64, within float64) error {
	got, err := axle.Read[float32](t)
	if err != nil {
		return err
	}
	return compare(got, want, within)
}

func compare(got []float32, want []float64, within float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("%w: %d elements, want %d", ErrWrong, len(got), len(want))
	}
	for i := range got {
		if !(math.Abs(float64(got[i])-want[i]) <= within) {
			return fmt.Errorf("%w: element %d of %d is %v, want %v", ErrWrong, i, len(got), got[i], want[i])
		}
	}
	return nil
}

// noise returns numbers between -1 and 1 that float32 holds exactly.
func noise(random *rand.Rand, n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = float64(random.IntN(2049)-1024) / 1024
	}
	return values
}

func convert[To, From float32 | float64](from []From) []To {
	to := make([]To, len(from))
	for i, x := range from {
		to[i] = To(x)
	}
	return to
}

// request makes a job's inputs, and frees what comes of them in one of the three ways.
type request struct {
	device *axle.Device
	scope  *axle.Scope // nil leaves them to the collector
	closed []*axle.Tensor
}

func newRequest(d *axle.Device, random *rand.Rand) *request {
	if random.IntN(2) == 0 {
		return &request{device: d}
	}
	return &request{device: d, scope: axle.NewScope()}
}

func (r *request) own(t *axle.Tensor) *axle.Tensor {
	if r.scope != nil {
		return r.scope.Track(t)
	}
	r.closed = append(r.closed, t)
	return t
}

func (r *request) floats(values []float64, shape ...int) *axle.Tensor {
	return r.own(axle.FromSlice(r.device, convert[float32](values), shape...))
}

func (r *request) end() {
	for _, t := range r.closed {
		t.Close()
	}
	r.scope.Close()
}
