package axle

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/lazy"
)

// The kinds of error, for errors.Is.
var (
	// ErrShape is a shape, axis or length that does not fit.
	ErrShape = fault.ErrShape
	// ErrDType is a dtype that does not fit the op, the other operand or the Go type.
	ErrDType = fault.ErrDType
	// ErrIndex is an index out of range. One in a tensor is found on the device, so it comes when a result is read,
	// or a few steps later from [Tensor.Err]. [Tensor.Salvage] returns the values behind it.
	// One that is a Go integer fails its op at once, and leaves no values to salvage.
	ErrIndex = fault.ErrIndex
	// ErrClosed is the use of something after its Close, or after that of its device.
	ErrClosed = fault.ErrClosed
	// ErrTraced is the reading of a transform's placeholder, or its use after the transform.
	ErrTraced = fault.ErrTraced
	// ErrOutOfMemory is a request past the device's memory or its limit. The read can be tried again.
	ErrOutOfMemory = fault.ErrOutOfMemory
	// ErrDeviceLost is a device that has failed. Close it and open it again.
	ErrDeviceLost = fault.ErrDeviceLost
	// ErrUnavailable is a device or library that this machine does not have.
	ErrUnavailable = fault.ErrUnavailable
	// ErrUnsupported is something that the device cannot do, or an op on tensors of two devices.
	ErrUnsupported = fault.ErrUnsupported
)

var (
	errNilTensor = fault.ErrNilTensor
	errNilDevice = errors.New("the device is nil")
)

// opError says which call failed, where, and on what.
type opError struct {
	op, operands string
	callers      []uintptr
	err          error
}

func (e *opError) Unwrap() error { return e.err }

func (e *opError) Error() string {
	text := "axle: " + e.op
	if place := firstOutside(e.callers); place != "" {
		text += " at " + place
	}
	if e.operands != "" {
		text += ": " + e.operands
	}
	return text + ": " + e.err.Error()
}

// describe turns a failure of op into what the caller sees. One that is described already stays as it is.
func describe(op, operands string, err error) error {
	switch e := err.(type) { //nolint:errorlint // only an error that nothing has wrapped is replaced
	case nil, *opError:
		return err
	case *lazy.IndexError:
		if e.Within != "" { // the op and its operands are then the importer's, and mean nothing to the model's user
			return &opError{"Run", "", e.PCs, e}
		}
		return &opError{e.Op, e.What, e.PCs, e}
	}
	return &opError{op, operands, callers(), err}
}

func callers() []uintptr {
	pcs := make([]uintptr, 32)
	return pcs[:runtime.Callers(2, pcs)]
}

const modulePath = "github.com/axle/axle"

// sourceFolder holds this package's files. A closure that is inlined into its caller, as Map's is, takes the name of the
// caller's package, so only its file shows whose it is.
var sourceFolder = func() string {
	_, file, _, _ := runtime.Caller(0)
	return path.Dir(file)
}()

// firstOutside finds the first frame that is not in the library. The module's own tests and programs are callers like any.
func firstOutside(pcs []uintptr) string {
	frames := runtime.CallersFrames(pcs)
	for more := len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		rest, ours := strings.CutPrefix(f.Function, modulePath)
		library := ours && (strings.HasPrefix(rest, ".") || strings.HasPrefix(rest, "/")) && !strings.HasPrefix(rest, "/examples/")
		library = library || path.Dir(f.File) == sourceFolder
		if !library && !strings.HasPrefix(f.Function, "runtime.") || strings.HasSuffix(f.File, "_test.go") {
			return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		}
	}
	return ""
}

func shapeError(format string, args ...any) error { return fault.New(ErrShape, format, args...) }
func dtypeError(format string, args ...any) error { return fault.New(ErrDType, format, args...) }
