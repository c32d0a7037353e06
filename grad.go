package axle

import "slices"

// Grad returns the float scalar f(at...), and its gradient with respect to each of at.
// To take a second derivative, call Grad inside f.
//
// Whatever else f uses, it captures. The gradient for an argument that is not a float carries ErrDType.
func Grad(f func(in ...*Tensor) *Tensor, at ...*Tensor) (value *Tensor, grads []*Tensor) {
	var listed Func
	if f != nil {
		listed = func(in ...*Tensor) []*Tensor { return []*Tensor{f(in...)} }
	}
	results, grads := differentiate("Grad", listed, at)
	return results[0], grads
}

// GradAux is [Grad] for a function with several results. It returns them all, and the gradients of the first.
// The others carry out what f computes on the way, such as a batch's statistics or a network's predictions.
func GradAux(f Func, at ...*Tensor) (results, grads []*Tensor) {
	return differentiate("GradAux", f, at)
}

func differentiate(op string, f Func, at []*Tensor) (results, grads []*Tensor) {
	var r traced
	fail := func(err error) (_, _ []*Tensor) {
		err = describe(op, "", err)
		return failAll(max(r.results, 1), r.device, err), failAll(len(at), r.device, err)
	}
	if f == nil {
		return fail(errNilFunc)
	}
	like, err := rowTypes(at, len(at))
	r, err = outlineBody(op, at, like, err, always, f)
	if err != nil {
		return fail(err)
	}
	defer r.Close()

	count := r.results
	if count == 0 {
		return fail(shapeError("the function returns nothing"))
	}
	switch y := r.Graph.Outputs[0]; {
	case len(y.Shape) > 0:
		return fail(shapeError("the function returns %s, not a scalar; Sum it", y.Type()))
	case !y.DType.IsFloat():
		return fail(dtypeError("the function returns %v, not a float", y.DType))
	}
	d, err := r.derivative(len(at))
	if err != nil {
		return fail(err)
	}
	r.results = len(d.Outputs)
	apply := d.Inline
	if d.isOneOp && !r.Dependent && !slices.ContainsFunc(at, isPlaceholder) {
		apply = d.AsComposite
	}
	out := r.derive(op, at, func(in []*node) []*node { return apply(slices.Concat(in, r.Captured())) })
	results, grads = slices.Clip(out[:count]), out[count:]
	for i, t := range at {
		if !t.dtype.IsFloat() {
			_ = grads[i].Close()
			grads[i] = &Tensor{device: r.device, err: describe(op, "", dtypeError("argument %d is %v, which has no gradient", i, t.dtype))}
		}
	}
	return results, grads
}
