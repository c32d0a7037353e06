// Package fault holds the kinds of error that axle reports, below every package that reports them.
package fault

import (
	"errors"
	"fmt"
	"runtime"
)

// The kinds of error. Package axle exports and documents them.
var (
	ErrShape       = errors.New("wrong shape")
	ErrDType       = errors.New("wrong dtype")
	ErrIndex       = errors.New("index out of range")
	ErrClosed      = errors.New("closed")
	ErrTraced      = errors.New("traced tensor")
	ErrOutOfMemory = errors.New("out of memory")
	ErrDeviceLost  = errors.New("device lost")
	ErrUnavailable = errors.New("unavailable")
	ErrUnsupported = errors.New("unsupported")
)

// ErrNilTensor is a nil operand.
var ErrNilTensor = errors.New("the tensor is nil")

// ErrNoSuchSpec is a device's spec that is not well formed, and so wrong on any machine.
var ErrNoSuchSpec = errors.New("no such device")

type kinded struct {
	kind, detail error
}

func (e *kinded) Error() string   { return e.detail.Error() }
func (e *kinded) Unwrap() []error { return []error{e.kind, e.detail} }

// New returns an error that matches kind under errors.Is and whose text is the message alone.
// Public packages put "axle: " and the operation before it.
func New(kind error, format string, args ...any) error {
	return &kinded{kind, fmt.Errorf(format, args...)}
}

// ReportBug, when deferred, turns a panic in the compiler into an error, so that it costs one result and not the process.
func ReportBug(err *error, doing string) {
	if r := recover(); r != nil {
		stack := make([]byte, 4096)
		*err = fmt.Errorf("internal error while %s: %v\n%s", doing, r, stack[:runtime.Stack(stack, false)])
	}
}
