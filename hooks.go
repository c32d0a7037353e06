package axle

import (
	"cmp"
	"context"

	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/lazy/hook"
)

func init() {
	hook.Device = func(d any) *lazy.Device { return d.(*Device).lazy }
	hook.NewDevice = func(d *lazy.Device) any { return &Device{d} }
	hook.Handle = func(tensor any) (*lazy.Device, *lazy.Handle, error) {
		t := tensor.(*Tensor)
		if err := t.failure(); err != nil {
			return nil, nil, err
		}
		return t.device.lazy, &t.handle, nil
	}
	hook.NewTensor = func(op string, d any, fill func(*lazy.Device, *lazy.Handle) error) any {
		return create(op, d.(*Device), fill)
	}
	hook.Fail = func(op string, err error) any { return &Tensor{err: describe(op, "", err)} }
	hook.Unusable = func(tensor any) error { return tensor.(*Tensor).unusable() }
	hook.TakeFromFront = func(op, what string, tensor, indices any, axis int) any {
		return tensor.(*Tensor).take(indices.(*Tensor), axis, &strictIndices{op, what})
	}
	hook.Describe = func(op string, err error) error { return describe(op, "", err) }
	hook.JoinScope = func(results, operands any) { joinScope(results.([]*Tensor), operands.([]*Tensor)) }
	hook.Call = func(op string, f, in any) any { return compose(op, f.(Func), in.([]*Tensor)) }
	hook.Formula = func(op string, name []byte, f, in any) any { return formula(op, name, f.(Func), in.([]*Tensor)) }
	hook.Apply = func(op string, operands any, f func([]*node) (*node, error)) any {
		return apply(op, operands.([]*Tensor), f)
	}
	hook.ApplyAll = func(op string, d, operands any, results int, f func([]*node) ([]*node, error)) any {
		return applyAll(op, d.(*Device), operands.([]*Tensor), results, f)
	}
	hook.CheckType = func(dt any, shape []int) error { return cmp.Or(checkDType(dt.(DType)), checkShape(shape)) }
	hook.MarkDraw = func(tensor any) { markDraw(tensor.(*Tensor)) }
	hook.WatchDraws = func(freshKey any) any { return watchDraws(freshKey.(*Tensor)) }
	hook.Jit = func() (func(context.Context, any, any) any, func()) {
		j := newJitted()
		return func(ctx context.Context, f, in any) any { return j.call(ctx, f.(Func), in.([]*Tensor)) }, j.forget
	}
	hook.KeepTraces = func(f any) any {
		j, traced := newJitted(), f.(Func)
		j.keepsNoBuffers = true
		return Func(func(in ...*Tensor) []*Tensor { return j.call(context.Background(), traced, in) })
	}
	hook.Trace = func(op string, f, like any) (*lazy.Function, error) {
		r, err := traceOn(op, f.(Func), like.([]*Tensor))
		return r.Function, err
	}
}

// compose runs f on handles of its own to in, within a scope of its own.
func compose(op string, f Func, in []*Tensor) []*Tensor {
	inner := NewScope()
	defer func() { _ = inner.Close() }()
	var valid []*Tensor
	args := make([]*Tensor, len(in))
	for i, t := range in {
		args[i] = inner.Track(t.apply(op, func(x *node) (*node, error) { return x, nil }))
		if t.failure() == nil {
			valid = append(valid, t)
		}
	}
	out := f(args...)
	for _, t := range out {
		if t.failure() == nil {
			t.moveTo(youngestScope(valid))
		}
	}
	return out
}
