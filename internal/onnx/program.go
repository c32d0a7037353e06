package onnx

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/composite"
	"github.com/axle/axle/internal/fault"
)

// Options are the choices of [File.Load].
type Options struct {
	// Float16 runs the matrix products and convolutions of a float32 model in float16.
	Float16 bool
}

// Program is a model on a device. It is safe for concurrent use.
type Program struct {
	device  *axle.Device
	graph   *graph
	options Options
	scope   *axle.Scope // the weights, and what is folded from them

	jitted  func(ctx context.Context, f, in any) any
	forget  func()
	dynamic atomic.Bool // a trace has needed the values of inputs

	lastUses func() map[string]int
}

// background is the context of work that all callers share.
var background = context.Background()

// Load copies the weights to d. It may be called once.
func (f *File) Load(d *axle.Device, o Options) (*Program, error) {
	if len(f.Unsupported) > 0 {
		return nil, fault.New(axle.ErrUnsupported, "the model needs what is not supported: %s", strings.Join(f.Unsupported, "; "))
	}
	p := &Program{device: d, graph: f.graph, options: o, scope: axle.NewScope()}
	p.jitted, p.forget = bridge.Jit()
	p.lastUses = sync.OnceValue(func() map[string]int { return lastUses(p.graph) })
	p.dynamic.Store(len(f.Inputs) == 0)
	if err := reading(func() { p.loadWeights(f) }); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Run returns the outputs for inputs on the program's device. Like any op's, they are computed when they are read.
func (p *Program) Run(ctx context.Context, in []*axle.Tensor) ([]*axle.Tensor, error) {
	if !p.dynamic.Load() {
		trace := axle.Func(func(in ...*axle.Tensor) []*axle.Tensor { return p.walk(ctx, true, in) })
		out, err := sound(p.jitted(ctx, trace, in).([]*axle.Tensor))
		if !errors.Is(err, errNeedsValues) {
			return out, err
		}
		p.dynamic.Store(true)
	}
	return sound(composite.Call("ONNX", in, func(in ...*axle.Tensor) []*axle.Tensor { return p.walk(ctx, false, in) }))
}

func sound(out []*axle.Tensor) ([]*axle.Tensor, error) {
	for _, t := range out {
		if err := t.Err(); err != nil {
			if e, ok := errors.AsType[failure](err); ok {
				err = e.error // it names the node, which says more than a line of Go
			}
			return nil, err
		}
	}
	return out, nil
}

// walk returns new handles, or one tensor that carries its failure.
func (p *Program) walk(ctx context.Context, traced bool, in []*axle.Tensor) (out []*axle.Tensor) {
	f := &frame{ctx: ctx, program: p, scope: axle.NewScope(), traced: traced, steps: new(int)}
	defer f.scope.Close()
	if !traced {
		f.unsettled = &unsettled{lastUses: p.lastUses()}
	}
	if err := catch(func() {
		for _, v := range f.walk(p.graph, tensorValues(in)) {
			t := f.scope.Keep(f.scope.Track(f.tensor(v).To(p.device)))
			if out = append(out, t); traced {
				p.scope.Track(t) // Jit does not close it, and it holds memory if it is a constant
			}
		}
	}); err != nil {
		return []*axle.Tensor{composite.Fail("ONNX", failure{err})}
	}
	return out
}

// Close frees the weights, once no result needs them.
func (p *Program) Close() {
	p.forget()
	p.scope.Close()
}
