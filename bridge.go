package axle

import (
	"context"

	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/lazy"
)

func init() {
	bridge.Device = func(d any) *lazy.Device { return d.(*Device).lazy }
	bridge.NewDevice = func(d *lazy.Device) any { return &Device{d} }
	bridge.Handle = func(tensor any) (*lazy.Device, *lazy.Handle, error) {
		t := tensor.(*Tensor)
		if err := t.failure(); err != nil {
			return nil, nil, err
		}
		return t.device.lazy, &t.handle, nil
	}
	bridge.NewTensor = func(op string, d any, fill func(*lazy.Device, *lazy.Handle) error) any {
		return create(op, d.(*Device), fill)
	}
	bridge.Fail = func(op string, err error) any { return &Tensor{err: describe(op, "", err)} }
	bridge.Unusable = func(tensor any) error { return tensor.(*Tensor).unusable() }
	bridge.TakeFromFront = func(op, what string, tensor, indices any, axis int) any {
		return tensor.(*Tensor).take(indices.(*Tensor), axis, &strictIndices{op, what})
	}
	bridge.Describe = func(op string, err error) error { return describe(op, "", err) }
	bridge.JoinScope = func(results, operands any) { joinScope(results.([]*Tensor), operands.([]*Tensor)) }
	bridge.Compose = func(op string, f, in any) any { return compose(op, f.(Func), in.([]*Tensor)) }
	bridge.DerivedAs = func(op string, value, surrogate any) any {
		return apply(op, []*Tensor{value.(*Tensor), surrogate.(*Tensor)}, func(in []*node) (*node, error) { return in[0].DerivedAs(in[1]), nil })
	}
	bridge.MarkDraw = func(tensor any) { markDraw(tensor.(*Tensor)) }
	bridge.WatchDraws = func(freshKey any) any { return watchDraws(freshKey.(*Tensor)) }
	bridge.Jit = func() (func(context.Context, any, any) any, func()) {
		j := newJitted()
		return func(ctx context.Context, f, in any) any { return j.call(ctx, f.(Func), in.([]*Tensor)) }, j.forget
	}
	bridge.Trace = func(op string, f, like any) (*lazy.Function, error) {
		r, err := traceOn(op, f.(Func), like.([]*Tensor))
		return r.Function, err
	}
}

// compose runs f on handles of its own to in, within a scope of its own.
func compose(op string, f Func, in []*Tensor) []*Tensor {
	inner := NewScope()
	defer func() { _ = inner.Close() }()
	var sound []*Tensor
	args := make([]*Tensor, len(in))
	for i, t := range in {
		if args[i] = inner.Track(t.apply(op, func(x *node) (*node, error) { return x, nil })); t.failure() == nil {
			sound = append(sound, t)
		}
	}
	out := f(args...)
	for _, t := range out {
		if t.failure() == nil {
			t.moveTo(youngestScope(sound))
		}
	}
	return out
}
