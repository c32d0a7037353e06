package axle

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/lru"
)

// Jit returns f as a compiled function. It traces f once for each signature (device, dtypes and shapes);
// a later call adds a single node, which replays the recorded work. It is safe for concurrent calls.
//
// Tensors and Go values that f captures are constants, fixed at that trace and kept from then on.
// An argument that is closed before the results are evaluated lends its memory to them.
func Jit(f Func) Func {
	if f == nil {
		return func(...*Tensor) []*Tensor { return failAll(1, nil, describe("Jit", "", errNilFunc)) }
	}
	j := newJitted()
	return func(in ...*Tensor) []*Tensor { return j.call(context.Background(), f, in) }
}

func newJitted() *jitted {
	traces := lru.NewShared[signature, *jitTrace](lazy.MostTraces)
	return &jitted{traces: traces.Within(lazy.MostTraceBytes, func(r *jitTrace) int { return r.bytes })}
}

// forget releases every trace, and so what they captured.
func (j *jitted) forget() {
	j.traces.Clear()
	j.latest.Store(nil)
}

type signature struct {
	device *Device
	types  string
}

// jitTrace is a trace and the number of arguments that it was made for.
type jitTrace struct {
	traced
	arguments int
	bytes     int // of Go's heap, with its plan
}

// Release implements lru.Counted.
func (r *jitTrace) Release() { r.Close() }

// jitted is the state of one Jit function.
type jitted struct {
	keepsNoBuffers bool // what f computes from constants stays inside it, as in a branch

	results atomic.Int64             // of the latest trace
	latest  atomic.Pointer[jitTrace] // the last to be looked up, which a call tries first. It holds no reference.
	traces  *lru.Shared[signature, *jitTrace]
}

// call traces f if in's signature is new. If another call is doing so, it waits for that, or until ctx is done.
func (j *jitted) call(ctx context.Context, f Func, in []*Tensor) []*Tensor {
	if r := j.latest.Load(); r != nil && r.takes(in) {
		if out, gone := r.call(in); !gone {
			return out
		}
	}
	r, err := j.lookUp(ctx, f, in)
	if err != nil {
		return failAll(r.results, r.device, err)
	}
	defer r.Close()
	out, _ := r.call(in)
	return out
}

func (r *jitTrace) takes(in []*Tensor) bool {
	return len(in) == r.arguments && slices.EqualFunc(in, r.Graph.Params[:len(in)], func(t *Tensor, like *node) bool {
		return t.failure() == nil && t.device == r.device && t.dtype == like.DType && slices.Equal(t.shape, like.Shape)
	})
}

func (r *traced) call(in []*Tensor) (out []*Tensor, gone bool) {
	out = newResults(r.device, r.Graph.Outputs)
	// Slices of a constant capacity stay on the stack.
	inHandles := appendHandles(make([]*lazy.Handle, 0, 16), in)
	outHandles := appendHandles(make([]*lazy.Handle, 0, 16), out)
	if err := r.Call(inHandles, outHandles); err != nil {
		return failAll(r.results, r.device, describe("Jit", "", err)), errors.Is(err, lazy.ErrGone)
	}
	draws := drawTimesOf(in).join(r.draws.replayed(r.began))
	for _, t := range out {
		t.draws = draws
	}
	joinScope(out, in)
	return out, false
}

// lookUp returns the trace for in's signature, which the caller closes.
func (j *jitted) lookUp(ctx context.Context, f Func, in []*Tensor) (traced, error) {
	d, err := deviceOf(in)
	if err != nil && len(in) > 0 {
		if results := j.results.Load(); results > 0 {
			return traced{device: d, results: int(results)}, describe("Jit", "", err)
		}
		return traceOn("Jit", f, in)
	}
	if backDepth() > 0 { // the trace is cut short at deepestBack, and may be for the very call that is waiting on it
		return traceOn("Jit", f, in)
	}
	types := make([]byte, 0, 128)
	for _, t := range in {
		types = t.like().AppendType(types)
	}

	r, err := j.traces.GetOrBuild(ctx, signature{d, string(types)}, func() (*jitTrace, error) { return j.trace(f, in) })
	switch {
	case err == nil:
		j.latest.Store(r)
		return r.traced, nil
	case r == nil: // ctx ended while another call was tracing
		return traced{device: d, results: 1}, err
	case errors.Is(err, errDependentTrace):
		return r.traced, nil
	}
	return r.traced, err
}

// errDependentTrace keeps a trace out of the cache. It has captured a placeholder of an outer transform,
// so it is valid for one call only.
var errDependentTrace = errors.New("the trace depends on an outer one")

// trace traces f for a new signature. Even with an error, the result gives the device and the number of results.
func (j *jitted) trace(f Func, in []*Tensor) (*jitTrace, error) {
	like, err := rowTypes(in, len(in))
	t, err := traceBody("Jit", in, like, err, certainty(!j.keepsNoBuffers), f)
	r := &jitTrace{traced: t, arguments: len(in)}
	if err != nil {
		return r, err
	}
	if r.Dependent {
		return r, errDependentTrace
	}
	r.HoistConstants()
	r.Composite = j.keepsNoBuffers && len(r.Captured()) == 0 && r.Graph.Composable()
	r.bytes = r.HeapBytes()
	j.results.Store(int64(r.results))
	return r, nil
}
