package axle

import (
	"strings"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lazy"
)

// Ops are written on nodes, so that a composite one makes no handles but its result.
type node = graph.Node

// like is a node with t's type and no value.
func (t *Tensor) like() *node { return &node{DType: t.dtype, Shape: t.shape} }

// deviceOf returns the one device of some tensors, or the first error among them.
func deviceOf(ts []*Tensor) (*Device, error) {
	if len(ts) == 0 {
		return nil, shapeError("there are no tensors")
	}
	for _, t := range ts {
		if err := t.failure(); err != nil {
			return t.Device(), err
		}
	}
	d := ts[0].device
	for _, t := range ts[1:] {
		if t.device != d {
			return d, fault.New(ErrUnsupported, "the tensors are on two devices, %v and %v; move one with To", d, t.device)
		}
	}
	return d, nil
}

func appendHandles(handles []*lazy.Handle, ts []*Tensor) []*lazy.Handle {
	for _, t := range ts {
		handles = append(handles, &t.handle)
	}
	return handles
}

func handlesOf(ts []*Tensor) []*lazy.Handle {
	return appendHandles(make([]*lazy.Handle, 0, len(ts)), ts)
}

// typesOf lists the types of an op's operands for its error.
func typesOf(op string, ts []*Tensor) string {
	const most = 4
	var types []string
	for i, t := range ts {
		if i == most {
			types = append(types, "...")
			break
		}
		if t.failure() == nil {
			types = append(types, t.like().Type())
		}
	}
	if op == "MatMul" {
		return strings.Join(types, " x ")
	}
	return strings.Join(types, ", ")
}

// build makes a tensor of the node that f makes from those of in.
func build(op string, d *Device, in []*Tensor, f func(in []*node) (*node, error)) *Tensor {
	out := &Tensor{device: d, draws: drawTimesOf(in)}
	err := d.lazy.Build(handlesOf(in), []*lazy.Handle{&out.handle}, func(nodes []*node) ([]*node, error) {
		n, err := f(nodes)
		if err == nil {
			err = checkShape(n.Shape)
		}
		if err != nil {
			return nil, err
		}
		out.dtype, out.shape = n.DType, n.Shape
		return append(nodes[:0:0], n), nil
	})
	if err != nil {
		return &Tensor{device: d, err: describe(op, typesOf(op, in), err)}
	}
	out.moveTo(youngestScope(in))
	return out
}

// apply is build on the operands' device.
func apply(op string, in []*Tensor, f func(in []*node) (*node, error)) *Tensor {
	d, err := deviceOf(in)
	if err != nil {
		return &Tensor{device: d, err: describe(op, typesOf(op, in), err)}
	}
	return build(op, d, in, f)
}

// apply is the function of that name for one operand.
func (t *Tensor) apply(op string, f func(x *node) (*node, error)) *Tensor {
	return apply(op, []*Tensor{t}, func(in []*node) (*node, error) { return f(in[0]) })
}

// create makes a tensor on d, whose handle fill sets.
func create(op string, d *Device, fill func(*lazy.Device, *lazy.Handle) error) *Tensor {
	out := &Tensor{device: d}
	err := d.err()
	if err == nil {
		err = fill(d.lazy, &out.handle)
	}
	if err != nil {
		return &Tensor{device: d, err: describe(op, "", err)}
	}
	out.dtype, out.shape = out.handle.Type()
	return out
}

// newResults makes tensors with the types of like, whose handles are empty.
func newResults(d *Device, like []*node) []*Tensor {
	out := make([]*Tensor, len(like))
	for i, n := range like {
		out[i] = &Tensor{device: d, dtype: n.DType, shape: n.Shape}
	}
	return out
}
