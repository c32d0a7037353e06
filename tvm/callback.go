package tvm

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/native"
)

// Func is a Go function that TVM can call, from any thread. An error or a panic becomes the error of TVM's call.
//
// The arguments are closed when it returns; [Keep] makes one last. An array that a kernel passes is that kernel's
// memory, and only a copy can outlast the call. The result stays the function's own to close.
// It may call TVM itself, but should not wait for another goroutine that does.
type Func func(args ...any) (any, error)

var (
	callbacks    sync.Map // from a number that TVM holds to a Func
	lastCallback atomic.Uintptr
)

var callbackDeleter = sync.OnceValue(func() uintptr {
	return native.Callback(func(id uintptr) uintptr {
		callbacks.Delete(id)
		return 0
	})
})

// NewFunction makes f a function of TVM's. Passing f itself to a call does the same for the length of that call.
func NewFunction(f Func) (*Function, error) {
	h, err := open("")
	if err != nil {
		return nil, describe("NewFunction", err)
	}
	function, err := h.wrap(f)
	return function, describe("NewFunction", err)
}

func (h *host) wrap(f Func) (*Function, error) {
	if f == nil {
		return nil, errNil("function")
	}
	id := lastCallback.Add(1)
	callbacks.Store(id, f)
	handle, err := h.newFunction(id)
	if err != nil {
		callbacks.Delete(id)
		return nil, err
	}
	return h.newFunctionOf(handle, "", nil), nil
}

// callBack runs a Func on borrowed arguments, and lends its result to give.
func (h *host) callBack(id uintptr, borrowed []value, give func(value) error) (err error) {
	defer h.workers.enterCallback()()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a Go callback panicked: %v", p)
		}
	}()
	f := h.newFrame()
	defer f.recycle()
	args := make([]any, len(borrowed))
	for i, v := range borrowed {
		if args[i], err = h.decodeBorrowed(v, nil); err != nil {
			return fmt.Errorf("argument %d of a Go callback: %w", i, err)
		}
		f.kept = append(f.kept, args[i])
	}
	receive(args, h.currentStream)
	callback, _ := callbacks.Load(id)
	result, err := callback.(Func)(args...)
	if err != nil {
		return err
	}
	v, err := f.encode(result)
	if err == nil {
		err = h.handOver([]any{result, f.kept}) // f.kept has the arrays of any tensors
	}
	if err != nil {
		return fmt.Errorf("the result of a Go callback: %w", err)
	}
	return give(v)
}
