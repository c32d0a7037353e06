package onnx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/lru"
)

// binding is what one trace takes for granted about a run's inputs, beyond their dtypes and shapes.
type binding struct {
	known [][]byte // the elements of each selector, by input

	// These are set for a padded walk.
	bucket  *bucket
	variant *variant
	finish  func(c *call, out []*value) // may check and replace the outputs
}

// variant is the trace for a binding.
type variant struct {
	jit     bridge.Jit
	bytes   int // of Go's heap, with its plan
	refs    atomic.Int32
	padding atomic.Pointer[padding] // set by a padded walk
	refused atomic.Bool             // the model cannot be padded so
}

// padding is what a run needs to know of a padded trace.
type padding struct {
	*sizeProgram
	outputs []*padded
}

func (v *variant) publish(program *sizeProgram, results []*value) {
	found := &padding{sizeProgram: program, outputs: make([]*padded, len(results))}
	for i, result := range results {
		if isPadded(result) {
			found.outputs[i] = &padded{extents: result.padded.extents, filling: result.padded.filling}
		}
	}
	v.padding.Store(found)
}

// Retain implements lru.Counted.
func (v *variant) Retain() { v.refs.Add(1) }

// Release implements lru.Counted.
func (v *variant) Release() {
	if v.refs.Add(-1) == 0 {
		v.jit.Forget()
	}
}

// Traces keeps the variants of one function of the model. It is safe for concurrent use.
type Traces struct {
	program  *Program
	variants *lru.Shared[string, *variant]
}

// NewTraces bounds them as Jit does its own. One is cached before it is traced, so the largest walk so far stands for its size.
func (p *Program) NewTraces() *Traces {
	return &Traces{p, lru.NewShared[string, *variant](lazy.MostTraces).Within(lazy.MostTraceBytes, func(v *variant) int { return v.bytes })}
}

// Forget frees the traces and what they captured.
func (t *Traces) Forget() { t.variants.Clear() }

// variantFor returns a reference, which the caller releases.
func (t *Traces) variantFor(ctx context.Context, b *binding, types []tensorType) (*variant, error) {
	key := ints.AppendKey(make([]byte, 0, 256+16*len(types)), len(types), len(b.known))
	for _, arg := range types {
		key = ints.AppendKey(append(key, byte(arg.dtype)), arg.shape...)
	}
	for _, elements := range b.known {
		key = append(ints.AppendKey(key, len(elements)), elements...)
	}
	if b.bucket != nil {
		key = b.bucket.appendKey(key)
	}
	return t.variants.GetOrBuild(ctx, string(key), func() (*variant, error) {
		v := &variant{jit: bridge.NewJit(), bytes: int(t.program.primitives.Load()) * lazy.HeapForNode}
		v.Retain()
		return v, nil
	})
}

type tensorType struct {
	dtype axle.DType
	shape []int
}

func typesOf(ts []*tensor) []tensorType {
	types := make([]tensorType, len(ts))
	for i, t := range ts {
		types[i] = tensorType{t.DType(), t.Shape()}
	}
	return types
}

// paddedCall is one call of a function that walks the model for a bucket.
type paddedCall struct {
	*binding
	f     axle.Func
	types []tensorType     // of its arguments. One more has a vector of sizes for each row
	args  func() []*tensor // is called once the sizes are known to fit
	rows  [][]int          // the free sizes of each row of a Map, or of the only one
}

// callPadded replays or makes a padded trace, and returns its results with the last row's sizes. It fails with errCannotPad if
// the trace does, for whatever reason: that at the true sizes then says if the model is at fault.
func (t *Traces) callPadded(ctx context.Context, c paddedCall) (out []*tensor, found *padding, values sizes, err error) {
	v, err := t.variantFor(ctx, c.binding, c.types)
	if err != nil {
		return nil, nil, nil, err
	}
	defer v.Release()
	c.variant = v
	d := t.program.device
	if err := v.trace(ctx, d, c); err != nil {
		return nil, nil, nil, err
	}
	found = v.padding.Load()
	vectors := make([]int64, 0, len(c.rows)*mostOnDevice)
	for _, row := range c.rows {
		if values, err = found.bind(row); err != nil {
			return nil, nil, nil, err
		}
		vectors = found.appendVector(vectors, values)
	}
	all := axle.FromSlice(d, vectors, len(c.rows), mostOnDevice)
	defer all.Close()
	out, err = resultsOrError(v.jit.Call(ctx, c.f, append(slices.Clip(c.args()), all)))
	return out, found, values, err
}

// trace makes sure of the trace, which says what its last argument must hold. The results of this call are never computed.
func (v *variant) trace(ctx context.Context, d *axle.Device, c paddedCall) error {
	switch {
	case v.refused.Load():
		return errCannotPad
	case v.padding.Load() != nil:
		return nil
	}
	var blanks []*tensor
	for _, arg := range append(slices.Clip(c.types), tensorType{axle.Int64, []int{len(c.rows), mostOnDevice}}) {
		blanks = append(blanks, axle.Full(d, arg.dtype, zeroOf(arg.dtype), arg.shape...))
	}
	out, err := resultsOrError(v.jit.Call(ctx, c.f, blanks))
	axle.Close(slices.Concat(out, blanks)...)
	if err == nil || ctx.Err() != nil {
		return err
	}
	v.refused.Store(!errors.Is(err, axle.ErrOutOfMemory))
	return fmt.Errorf("%w: %w", errCannotPad, err)
}

// replay runs the trace that serves the inputs, and makes it if there is none.
func (p *Program) replay(ctx context.Context, in []*tensor, selectors []int) ([]*tensor, error) {
	known, err := p.readSelectors(ctx, in, selectors)
	if err != nil {
		return nil, err
	}
	if out, err := p.replayPadded(ctx, in, known); !errors.Is(err, errCannotPad) {
		return out, err
	}
	b := &binding{known: known}
	if known == nil {
		return p.call(ctx, p.jit, b, in)
	}
	v, err := p.variants.variantFor(ctx, b, typesOf(in))
	if err != nil {
		return nil, err
	}
	defer v.Release()
	return p.call(ctx, v.jit, b, in)
}

func isPlaceholder(t *tensor) bool {
	d, h, err := bridge.Handle(t)
	if err != nil {
		return false
	}
	traced, _ := d.Check(h)
	return traced
}

// replayPadded tries each bucket that the inputs are in. Under a transform, the caller's own trace has the true sizes.
func (p *Program) replayPadded(ctx context.Context, in []*tensor, known [][]byte) (out []*tensor, err error) {
	places := p.place(in)
	if len(places) == 0 || slices.ContainsFunc(in, isPlaceholder) {
		return nil, errCannotPad
	}
	for _, at := range places {
		if out, err = p.replayIn(ctx, at, in, known); !errors.Is(err, errCannotPad) {
			break
		}
	}
	return out, err
}

// replayIn pads the inputs, and cuts the outputs to their true sizes.
func (p *Program) replayIn(ctx context.Context, at placement, in []*tensor, known [][]byte) ([]*tensor, error) {
	args, own := p.arguments(in)
	scope := axle.NewScope()
	defer func() {
		axle.Close(own...)
		scope.Close()
	}()
	c := paddedCall{binding: &binding{known: known, bucket: at.bucket, finish: p.zeroCaches}, types: typesOf(args), rows: [][]int{at.sizes}}
	c.f = p.traced(ctx, c.binding, &own)
	for _, a := range at.axes {
		c.types[a.input].shape[a.axis] = at.rooms[a.size]
	}
	c.args = func() []*tensor {
		padded := slices.Clone(args)
		for _, a := range at.axes {
			padded[a.input] = scope.Track(p.resized((*lazy.Device).WithZeros, padded[a.input], a.axis, at.rooms[a.size]))
		}
		return padded
	}
	out, found, values, err := p.variants.callPadded(ctx, c)
	if err != nil {
		return nil, err
	}
	for i, how := range found.outputs {
		out[i] = scope.Keep(p.withoutPadding(scope, out[i], how, values))
	}
	bridge.JoinScope(out, slices.DeleteFunc(slices.Clone(in), func(t *tensor) bool { return t == nil }))
	return out, nil
}

// zeroCaches pads the caches that the model returns as the next step will want them.
func (p *Program) zeroCaches(c *call, out []*value) {
	for _, cache := range p.growth.caches {
		out[cache.Output] = c.zeroed(out[cache.Output])
	}
}

// withoutPadding returns an output at its true sizes.
func (p *Program) withoutPadding(scope *axle.Scope, t *tensor, how *padded, values sizes) *tensor {
	if t = scope.Track(t); how == nil {
		return t
	}
	for axis, extent := range how.extents {
		switch {
		case !extent.varies():
		case how.filling == zeros && countVarying(how.extents) == 1:
			t = scope.Track(p.resized((*lazy.Device).WithoutZeros, t, axis, values.of(extent)))
		default:
			t = t.Slice(axis, 0, values.of(extent))
		}
	}
	return t
}

func (p *Program) resized(resize func(d *lazy.Device, in, out *lazy.Handle, axis, length int) error, t *tensor, axis, length int) *tensor {
	return bridge.NewTensor("ONNX", p.device, func(d *lazy.Device, out *lazy.Handle) error {
		_, in, err := bridge.Handle(t)
		if err != nil {
			return err
		}
		return resize(d, in, out, axis, length)
	})
}

// bind adds what is known to the values of a trace's inputs. Its last placeholder is the vector of sizes, if it is padded.
func (b *binding) bind(f *frame, in []*value, vector *tensor) {
	for i, elements := range b.known {
		if elements != nil {
			in[i] = &value{dtype: in[i].dtype, shape: in[i].shape, data: elements}
		}
	}
	if b.bucket == nil {
		return
	}
	f.symbols = &symbols{
		sizeProgram: &sizeProgram{free: b.bucket.free, rooms: make(map[series]int)},
		bucket:      b.bucket, known: make(map[string][]series), masks: make(map[axisMask]*tensor), budget: f.budget,
		vector: f.scope.Track(vector.Reshape(mostOnDevice)),
	}
	for _, a := range b.bucket.axes {
		v, size, room := in[a.input], b.bucket.free[a.size], b.bucket.rooms[a.size]
		provided(sizeOf(v.shape) > 0 && v.shape[a.axis] == room && (f.symbols.rooms[size] == 0 || f.symbols.rooms[size] == room))
		extents := extentsOf(v)
		extents[a.axis], f.symbols.rooms[size] = size, room
		v.padded = &padded{extents: extents, filling: a.filling}
	}
}
