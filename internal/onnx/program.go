package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/ops/composite"
)

// Options are the choices of [File.Load].
type Options struct {
	// Half, if it is Float16 or BFloat16, is the dtype of a float32 model's products, weights and stored activations.
	Half axle.DType

	// watch is told of each attribute that an operator asks for, so that a test can find those that none does.
	watch func(c *call, attribute string)
}

// Program is a model on a device. It is safe for concurrent use.
type Program struct {
	device       *axle.Device
	graph        *graph
	options      Options
	channelBlock int
	memory       int64       // of the device
	scope        *axle.Scope // the weights, and what is folded from them

	weightBytes int64
	convolves   bool
	lengthNames map[string]bool
	growth      growth

	jit        bridge.Jit            // the traces that take nothing for granted but dtypes and shapes
	variants   *Traces               // the others
	primitives atomic.Int64          // in the largest walk so far
	selectors  atomic.Pointer[[]int] // the inputs that a trace has had to read
	dynamic    atomic.Bool           // a trace has needed values that are not of selectors

	lastUses func() map[string]int
}

// Load copies the weights to d. It may be called once.
func (f *File) Load(ctx context.Context, d *axle.Device, o Options) (*Program, error) {
	if len(f.Unsupported) > 0 {
		return nil, fault.New(axle.ErrUnsupported, "the model needs what is not supported: %s", strings.Join(f.Unsupported, "; "))
	}
	if f.Invalid != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, f.Invalid)
	}
	p := &Program{device: d, graph: f.graph, options: o, memory: d.Info().Memory, scope: axle.NewScope()}
	p.channelBlock = cmp.Or(f.channelBlock, ownChannelBlock())
	for op := range f.Ops {
		p.convolves = p.convolves || strings.Contains(op, "Conv")
	}
	p.weightBytes, p.lengthNames, p.growth = int64(f.WeightBytes), lengthNames(p.graph), findGrowth(p.graph)
	p.jit, p.variants = bridge.NewJit(), p.NewTraces()
	p.selectors.Store(new([]int))
	p.lastUses = sync.OnceValue(func() map[string]int { return lastUses(p.graph) })
	p.dynamic.Store(len(f.Inputs) == 0)
	err := reading(func() {
		p.loadWeights(ctx, f)
		p.dryRun(ctx)
	})
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Run returns the outputs for inputs on the program's device. Like any op's, they are computed when they are read.
// Those for [File.Inputs] may be followed by those for the first few of [File.Defaults], of which any may be nil.
func (p *Program) Run(ctx context.Context, in []*axle.Tensor) ([]*axle.Tensor, error) {
	for !p.dynamic.Load() {
		selectors := p.selectors.Load()
		out, err := p.replay(ctx, in, *selectors)
		if !errors.Is(err, errNeedsValues) {
			return out, err
		}
		needed, _ := errors.AsType[needsInputs](err)
		more := slices.Compact(slices.Sorted(slices.Values(slices.Concat(*selectors, needed))))
		if len(more) > len(*selectors) {
			p.selectors.CompareAndSwap(selectors, &more)
		} else if needed != nil { // they are placeholders in this run
			break
		} else {
			p.dynamic.Store(true)
		}
	}
	args, labels := p.arguments(in)
	defer axle.Close(labels...)
	return resultsOrError(composite.Call("ONNX", args, func(args ...*axle.Tensor) []*axle.Tensor {
		return p.walk(p.newFrame(ctx, false), new(binding), args)
	}))
}

// arguments returns the inputs without those that are nil. Jit must tell which default each further input replaces, so
// an empty tensor whose shape says that goes before it. The caller closes those labels.
func (p *Program) arguments(in []*axle.Tensor) (args, labels []*axle.Tensor) {
	required := len(p.graph.inputs)
	args = slices.Clip(in[:required])
	for i, t := range in[required:] {
		if t != nil {
			label := axle.Full(p.device, axle.Bool, false, i, 0)
			args, labels = append(args, label, t), append(labels, label)
		}
	}
	return args, labels
}

// traced returns the function that walks the model for a binding. It adds its results to own, since Jit does not close them
// and a constant holds memory.
func (p *Program) traced(ctx context.Context, b *binding, own *[]*axle.Tensor) axle.Func {
	return func(args ...*axle.Tensor) []*axle.Tensor {
		out := p.walk(p.newFrame(ctx, true), b, args)
		*own = append(*own, out...)
		return out
	}
}

// call replays or makes a trace at the inputs' true sizes.
func (p *Program) call(ctx context.Context, jit bridge.Jit, b *binding, in []*axle.Tensor) ([]*axle.Tensor, error) {
	args, own := p.arguments(in)
	defer func() { axle.Close(own...) }()
	return resultsOrError(jit.Call(ctx, p.traced(ctx, b, &own), args))
}

func resultsOrError(out []*axle.Tensor) ([]*axle.Tensor, error) {
	for _, t := range out {
		if err := composite.Unusable(t); err != nil {
			if e, ok := errors.AsType[failure](err); ok {
				err = e.error // it names the node, which says more than a line of Go
			}
			return nil, err
		}
	}
	return out, nil
}

// walk returns new handles, or one tensor that carries its failure.
func (p *Program) walk(f *frame, b *binding, args []*axle.Tensor) (out []*axle.Tensor) {
	defer f.scope.Close()
	if err := catch(func() {
		nameChecks("", args) // those are the caller's
		required := len(p.graph.inputs)
		in := slices.Concat(tensorValues(args[:required]), make([]*value, len(p.graph.defaults)))
		for rest := args[required:]; len(rest) >= 2; rest = rest[2:] {
			in[required+rest[0].Dim(0)] = tensorValue(rest[1])
		}
		if f.traced {
			f.placeholders = args[:required]
			b.bind(f, in, args[len(args)-1])
		}
		results := f.walk(p.graph, in)
		if f.symbols != nil {
			b.finish(&call{node: new(node), device: p.device, frame: f, scope: f.scope}, results)
		}
		for _, v := range results {
			out = append(out, f.scope.Keep(f.scope.Track(f.tensor(v).To(p.device))))
		}
		p.primitives.Store(max(p.primitives.Load(), int64(len(f.paid))))
		if f.symbols != nil {
			b.variant.publish(f.symbols.sizeProgram, results)
		}
	}); err != nil {
		axle.Close(out...)
		return []*axle.Tensor{composite.Fail("ONNX", failure{err})}
	}
	return out
}

// Close frees the weights, once no result needs them.
func (p *Program) Close() {
	p.jit.Forget()
	p.variants.Forget()
	p.scope.Close()
}
