package onnx

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/file/mapped"
	"github.com/axle/axle/internal/ops/composite"
)

// failure unwinds the parser or an operator as far as the nearest catch. It never leaves this package.
type failure struct{ error }

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func unsupported(format string, args ...any) {
	panic(failure{fault.New(axle.ErrUnsupported, format, args...)})
}

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// checkUsable fails if the op that made t was malformed. A bad index is left for a read to report.
func checkUsable(t *axle.Tensor) { check(composite.Unusable(t)) }

// catch runs f and returns its failure. Operators index by what the file says, so Go's own bounds checks
// are the last of their validation.
func catch(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		case interface{ Addr() uintptr }: // a memory fault, under reading
			err = mapped.ErrCutShort
		case runtime.Error:
			err = fmt.Errorf("%w (%w)", errMalformed, r)
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

var errMalformed = errors.New("the model is malformed")

func (f failure) Unwrap() error { return f.error }
