package axle

import (
	"errors"

	"github.com/axle/axle/internal/fault"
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
	scope          *Scope // the youngest scope among its results, which they have from captured tensors
	draws          drawTimes
	began          uint64 // on drawClock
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
	like, err := rowTypes(in, len(in))
	return traceBody(op, in, like, err, always, f)
}

// certainty says whether a traced function is sure to run. Nothing is hoisted out of one that is not; see lazy.Trace.
type certainty bool

const (
	always      certainty = true
	conditional certainty = false
)

// trace calls f on placeholders on d with the given types. With none, d may be nil.
func trace(op string, f Func, d *Device, like []*node, runs certainty) (traced, error) {
	return expanded(outline(op, f, d, like, runs))
}

// expanded replaces an outline's Composites with their primitives.
func expanded(r traced, err error) (traced, error) {
	if err == nil {
		r.Graph = r.Graph.ExpandComposites()
	}
	return r, err
}

// outline is trace, but leaves each Composite as one node.
func outline(op string, f Func, d *Device, like []*node, runs certainty) (traced, error) {
	args := newResults(d, like)
	var t *lazy.Trace
	if d != nil {
		t = d.lazy.Begin(handlesOf(args), like, runs == conditional)
		defer t.End()
	}
	began := drawClock.Add(1)
	out := f(args...)
	r := traced{device: d, results: len(out), began: began}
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
		r.device, r.scope, r.draws = on, youngestScope(out), drawTimesOf(out)
	}
	if t == nil {
		t = r.device.lazy.Begin(nil, nil, false)
	}
	var err error
	r.Function, err = t.Function(handlesOf(out))
	return r, describe(op, "", err)
}

// traceBody is trace for a loop or a branch over in. If its caller has found an error, it calls f
// only to learn the number of results.
func traceBody(op string, in []*Tensor, like []*node, err error, runs certainty, f Func) (traced, error) {
	return expanded(outlineBody(op, in, like, err, runs, f))
}

func outlineBody(op string, in []*Tensor, like []*node, err error, runs certainty, f Func) (traced, error) {
	var d *Device
	if len(in) > 0 {
		d = in[0].Device()
	}
	if err != nil {
		err = describe(op, "", err)
		return traced{device: d, results: countResults(f, failAll(len(in), d, err))}, err
	}
	return outline(op, f, d, like, runs)
}

// countResults calls f on failed tensors. They have no shape, which f may rightly take for granted;
// if it panics, one result is the best guess.
func countResults(f Func, failed []*Tensor) (count int) {
	defer func() {
		if recover() != nil {
			count = 1
		}
	}()
	return len(f(failed...))
}

// derive makes r.results tensors of the nodes that f makes from those of in, and from what r and the others captured.
// They join the youngest scope among all those.
func (r traced) derive(op string, in []*Tensor, f func(in []*node) []*node, others ...traced) []*Tensor {
	out := make([]*Tensor, r.results)
	for i := range out {
		out[i] = &Tensor{device: r.device}
	}
	if len(out) == 0 {
		return nil
	}
	scope, functions := younger(youngestScope(in), r.scope), make([]*lazy.Function, len(others))
	draws := drawTimesOf(in).join(r.draws)
	for i, other := range others {
		draws = draws.join(other.draws)
		scope, functions[i] = younger(scope, other.scope), other.Function
	}
	err := r.Build(handlesOf(in), handlesOf(out), func(in []*node) ([]*node, error) {
		nodes := f(in)
		for i, n := range nodes {
			if err := checkShape(n.Shape); err != nil {
				return nil, err
			}
			out[i].dtype, out[i].shape = n.DType, n.Shape
		}
		return nodes, nil
	}, functions...)
	if err != nil {
		return failAll(len(out), r.device, describe(op, "", err))
	}
	for _, t := range out {
		t.draws = draws
		t.moveTo(scope)
	}
	return out
}
