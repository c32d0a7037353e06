// Package bridge is how axle's other packages reach what a tensor is made of.
// Package axle sets these functions; tensors and devices appear as any, since it imports this package.
package bridge

import (
	"context"

	"github.com/axle/axle/internal/lazy"
)

var (
	// Device returns what is behind an *axle.Device.
	Device func(device any) *lazy.Device

	// NewDevice returns an *axle.Device that takes over a driver.
	NewDevice func(*lazy.Device) any

	// Handle returns what is behind an *axle.Tensor, or the error that it carries.
	Handle func(tensor any) (*lazy.Device, *lazy.Handle, error)

	// NewTensor returns an *axle.Tensor on an *axle.Device, whose handle fill sets: with
	// lazy.Device.Adopt, say. If fill fails, the tensor carries that error.
	NewTensor func(op string, device any, fill func(*lazy.Device, *lazy.Handle) error) any

	// Fail is composite.Fail, without its types.
	Fail func(op string, err error) any

	// Unusable and TakeFromFront are those of package composite, without their types.
	Unusable      func(tensor any) error
	TakeFromFront func(op, what string, tensor, indices any, axis int) any

	// Describe gives err the form of axle's errors: the op, and the file and line of its caller.
	Describe func(op string, err error) error

	// JoinScope makes some []*axle.Tensor join the youngest scope among others, as the results of an op do.
	JoinScope func(results, operands any)

	// Compose is composite.Call, without its types.
	Compose func(op string, f, in any) (out any)

	// DerivedAs returns the *axle.Tensor value, with the derivative of surrogate: the same thing computed another way.
	DerivedAs func(op string, value, surrogate any) any

	// MarkDraw records that an *axle.Tensor, which no one else has yet, is a random draw.
	MarkDraw func(tensor any)

	// WatchDraws returns a func(*axle.Tensor) bool, which says whether a tensor depends on a random draw that is made
	// from now on. Draws from freshKey do not count. That is a new placeholder, or a nil *axle.Tensor.
	WatchDraws func(freshKey any) (repeated any)

	// Jit is axle.Jit for callers that have a context. Each call brings its own axle.Func, which is traced if the
	// signature is new; a trace that fails is not kept. forget frees the traces and what they captured.
	Jit func() (call func(ctx context.Context, f, in any) (out any), forget func())

	// Trace traces an axle.Func on placeholders like []*axle.Tensor. The caller closes the result.
	Trace func(op string, f, like any) (*lazy.Function, error)
)
