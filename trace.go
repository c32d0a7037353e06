package axle

import (
	"errors"
	"slices"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/graph"
	"github.com/axle/axle/internal/lazy"
)

// Func is a function of tensors, as the transforms take and return it.
//
// A transform calls it with placeholders, which have dtypes and shapes but no values, and records
// the ops. So it may branch on shapes but not on values, and its other effects happen only then.
type Func func(in ...*Tensor) []*Tensor

var errNilFunc = errors.New("the function is nil")

// traced is what calling a Func on placeholders gave.
type traced struct {
	*lazy.Function // nil after an error
	device         *Device
	results        int
	scope          *Scope // the youngest among its results, which is that of something captured
}

func likeAll(ts []*Tensor) []*node {
	like := make([]*node, len(ts))
	for i, t := range ts {
		like[i] = t.like()
	}
	return like
}

// usable returns the one device of some tensors, or why an op on them would fail.
func usable(ts []*Tensor) (*Device, error) {
	d, err := deviceOf(ts)
	for _, t := range ts {
		if err == nil {
			_, err = d.lazy.Check(&t.handle)
		}
	}
	return d, err
}

// traceOn calls f on placeholders with the types of in, which may be empty.
// Even if one of them carries an error it calls f, to learn the number of results.
func traceOn(op string, f Func, in []*Tensor) (traced, error) {
	if len(in) == 0 {
		return trace(op, f, nil, nil)
	}
	d, err := usable(in)
	if err != nil {
		err = describe(op, "", err)
		return traced{device: d, results: len(f(failAll(len(in), d, err)...))}, err
	}
	return trace(op, f, d, likeAll(in))
}

// trace calls f on placeholders on d with the given types. With none, d may be nil.
func trace(op string, f Func, d *Device, like []*node) (traced, error) {
	args, handles := newResults(d, like)
	var t *lazy.Trace
	if d != nil {
		t = d.lazy.Begin(handles, like)
		defer t.End()
	}
	out := f(args...)
	r := traced{device: d, results: len(out)}
	if len(out) == 0 && d == nil {
		return r, describe(op, "", shapeError("the function has neither arguments nor results"))
	}
	if len(out) > 0 {
		on, err := deviceOf(out)
		if err == nil && d != nil && on != d {
			err = fault.New(ErrUnsupported, "the arguments are on %v but the results on %v", d, on)
		}
		if err != nil {
			return r, describe(op, "", err)
		}
		r.device, r.scope = on, youngestScope(out)
	}
	if t == nil {
		t = r.device.lazy.Begin(nil, nil)
	}
	var err error
	r.Function, err = t.Function(handlesOf(out))
	return r, describe(op, "", err)
}

// derive makes tensors, with the types of like, of the nodes that f makes from those of in.
func derive(op string, d *Device, in []*Tensor, like []*node, f func(in []*node) []*node) []*Tensor {
	out, handles := newResults(d, like)
	err := d.lazy.Build(handlesOf(in), handles, func(in []*node) ([]*node, error) { return f(in), nil })
	if err != nil {
		return failAll(len(like), d, describe(op, "", err))
	}
	joinScope(out, in)
	return out
}

// inline repeats a graph over r's Params, for the arguments in.
func (r traced) inline(op string, in []*Tensor, outputs []*node) []*Tensor {
	g := graph.New(r.Graph.Params, outputs)
	out := derive(op, r.device, in, outputs, func(args []*node) []*node { return g.Inline(slices.Concat(args, r.Captured())) })
	r.adopt(out, in)
	return out
}

// adopt moves results to the scope of what the function captured, if that is younger than those of in.
func (r traced) adopt(out, in []*Tensor) {
	if own := youngestScope(in); r.scope != nil && !r.scope.closed.Load() && (own == nil || r.scope.id > own.id) {
		for _, t := range out {
			if t.err == nil {
				t.moveTo(r.scope)
			}
		}
	}
}
