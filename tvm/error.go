package tvm

import (
	"errors"
	"strings"

	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/fault"
)

// Error is a failure that TVM reported, in its own words.
type Error struct {
	_ struct{}

	Kind      string // such as "TypeError"; the classic runtime has it in the message, if anywhere
	Message   string
	Backtrace string // may be empty
}

// Error gives the kind and the message, without the backtrace.
func (e *Error) Error() string {
	message := strings.TrimSpace(e.Message)
	if e.Kind == "" {
		return message
	}
	return e.Kind + ": " + message
}

// Unwrap returns axle.ErrOutOfMemory if that is what TVM means, or else nil.
func (e *Error) Unwrap() error {
	if e.Kind == "MemoryError" || strings.Contains(e.Message, "bad_alloc") || strings.Contains(e.Message, "out of memory") {
		return fault.ErrOutOfMemory
	}
	return nil
}

// ErrNotFound means that there is no function of a name.
var ErrNotFound = errors.New("no such function")

func errNil(what string) error    { return errors.New("the " + what + " is nil") }
func errClosed(what string) error { return fault.New(fault.ErrClosed, "the %s is closed", what) }

func describe(op string, err error) error {
	if err == nil {
		return nil
	}
	return bridge.Describe("tvm."+op, err)
}
