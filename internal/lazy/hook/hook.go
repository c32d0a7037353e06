// Package hook holds the functions by which package axle opens its tensors to axle's other packages.
// Package axle imports this one to set them, so its types appear here as any.
// Packages bridge and composite document the functions, and give them their types.
package hook

import (
	"context"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/lazy"
)

// The hooks of package bridge.
var (
	Device        func(device any) *lazy.Device
	NewDevice     func(*lazy.Device) any
	Handle        func(tensor any) (*lazy.Device, *lazy.Handle, error)
	NewTensor     func(op string, device any, fill func(*lazy.Device, *lazy.Handle) error) any
	TakeFromFront func(op, what string, tensor, indices any, axis int) any
	Describe      func(op string, err error) error
	JoinScope     func(results, operands any)
	Apply         func(op string, operands any, f func([]*graph.Node) (*graph.Node, error)) any
	ApplyAll      func(op string, device, operands any, results int, f func([]*graph.Node) ([]*graph.Node, error)) any
	CheckType     func(dt any, shape []int) error
	MarkDraw      func(tensor any)
	WatchDraws    func(freshKey any) (repeated any)
	KeepTraces    func(f any) any
	Jit           func() (call func(ctx context.Context, f, in any) (out any), forget func())
	Trace         func(op string, f, like any) (*lazy.Function, error)
)

// The hooks of package composite.
var (
	Call     func(op string, f, in any) (out any)
	Formula  func(op string, name []byte, f, in any) (out any)
	Fail     func(op string, err error) any
	Unusable func(tensor any) error
)
