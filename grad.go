package axle

import (
	"slices"

	"github.com/axle/axle/internal/graph"
)

// Grad returns the float scalar f(at...), and its gradient with respect to each of at.
// To take a second derivative, call Grad inside f.
//
// Whatever else f uses, it captures. The gradient for an argument that is not a float carries ErrDType.
func Grad(f func(in ...*Tensor) *Tensor, at ...*Tensor) (value *Tensor, grads []*Tensor) {
	fail := func(d *Device, err error) (*Tensor, []*Tensor) {
		out := failAll(1+len(at), d, describe("Grad", "", err))
		return out[0], out[1:]
	}
	if f == nil {
		return fail(nil, errNilFunc)
	}
	r, err := traceOn("Grad", func(in ...*Tensor) []*Tensor { return []*Tensor{f(in...)} }, at)
	if err != nil {
		return fail(r.device, err)
	}
	defer r.Close()

	y := r.Graph.Outputs[0]
	switch {
	case len(y.Shape) > 0:
		return fail(r.device, shapeError("the function returns %s, not a scalar; Sum it", y.Type()))
	case !y.DType.IsFloat():
		return fail(r.device, dtypeError("the function returns %v, not a float", y.DType))
	}
	outputs, err := r.Graph.Gradients(len(at))
	if err != nil {
		return fail(r.device, err)
	}
	g := graph.New(r.Graph.Params, outputs)
	r.results = len(outputs)
	out := r.derive("Grad", at, func(in []*node) []*node { return g.Inline(slices.Concat(in, r.Captured())) })
	for i, t := range at {
		if !t.dtype.IsFloat() {
			_ = out[1+i].Close()
			out[1+i] = &Tensor{device: r.device, err: describe("Grad", "", dtypeError("argument %d is %v, which has no gradient", i, t.dtype))}
		}
	}
	return out[0], out[1:]
}
