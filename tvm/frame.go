package tvm

import (
	"errors"
	"fmt"
	"sync"

	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/file/tvmfile"
	"github.com/axle/axle/internal/multicore"
	"github.com/axle/axle/internal/native"
)

// callee says what to call, and where.
type callee struct {
	handle  uintptr
	from    *library
	threads *native.Threads  // nil: this one
	stream  *Stream          // held; nil for the default
	first   *native.FirstUse // nil for the runtime's own functions
	device  dlpack.Device    // of its VM, if that is on a CUDA GPU
	kernel  bool             // a bare one, which writes to its last argument and knows nothing of read-only memory
}

// frame is the memory of one call. Frames are reused, so that a call allocates next to nothing.
type frame struct {
	*host
	callee

	args   []value
	words  []uint64 // args again, in the classic runtime's two arrays
	codes  []int32
	native [5]uintptr // tvm-ffi's entry point and its arguments
	result value

	held     []*multicore.Lease
	kept     []any           // Go memory that args point to, and temporary handles
	staged   []staged        // arrays that go as copies
	readOnly []*dlpack.Array // arrays that go as they are, and must not be written
	gpu      dlpack.Device   // of the arguments, if any is on a CUDA GPU
	depth    int             // of the tuple that is being encoded
	run      func()          // enter, bound once
	decoded  any
	err      error
}

var frames sync.Pool

func (h *host) newFrame() *frame {
	f, _ := frames.Get().(*frame)
	if f == nil {
		f = &frame{host: h}
		f.run = f.enter
	}
	return f
}

func (f *frame) recycle() {
	for i, l := range f.held {
		l.Release()
		f.held[i] = nil
	}
	for i, k := range f.kept {
		Close(k)
		f.kept[i] = nil
	}
	clear(f.readOnly)
	f.args, f.held, f.kept, f.staged, f.readOnly = f.args[:0], f.held[:0], f.kept[:0], nil, f.readOnly[:0]
	f.callee, f.gpu, f.depth, f.decoded, f.err = callee{}, dlpack.Device{}, 0, nil, nil
	frames.Put(f)
}

// invoke calls a function that the caller holds.
func (h *host) invoke(c callee, args []any) (any, error) {
	f := h.newFrame()
	defer f.recycle()
	f.callee, f.gpu = c, c.device
	for i, arg := range args {
		v, err := f.encodeArgument(arg, c.kernel && i == len(args)-1)
		if arg == nil && h.generation == tvmfile.Classic && c.from != nil && c.from.Bundle {
			err = errNil("value") // that generation's virtual machine would dereference it
		}
		if err != nil {
			return nil, fmt.Errorf("argument %d: %w", i, err)
		}
		f.args = append(f.args, v)
	}
	if f.usesPools() {
		if err := h.inTurn(f.gpu, uintptr(f.streamOn(f.gpu)), func() { h.workers.do(c.threads, f.run) }); f.err == nil {
			f.err = err
		}
	} else {
		h.workers.do(c.threads, f.run)
	}
	if f.err == nil && f.stream != nil {
		receive(f.decoded, f.streamOn)
	}
	if f.err == nil && f.staged != nil {
		f.err = f.copyBack()
	}
	if f.err != nil {
		Close(f.decoded)
		return nil, f.err
	}
	f.protect(f.decoded)
	return f.decoded, nil
}

// enter makes the call, on a locked thread.
func (f *frame) enter() {
	on, stream := f.queue()
	if on.Type != 0 {
		outer := f.currentStream(on) // of the call that a callback is in
		if f.err = f.setStream(on, stream); f.err != nil {
			return
		}
		defer func() { f.err = errors.Join(f.err, f.setStream(on, uintptr(outer))) }()
	}
	var result value
	if call := func() { result, f.err = f.call(f.handle, f) }; f.first == nil {
		call()
	} else {
		f.first.Do(call)
	}
	if f.err == nil && result.kind != kindNone {
		f.decoded, f.err = f.decode(result, f.from)
	}
}

// queue returns the device and stream that TVM must be told of, or zeros if the default stream is sure to be current.
func (f *frame) queue() (dlpack.Device, uintptr) {
	switch {
	case f.stream != nil:
		return f.stream.device, f.stream.handle
	case f.gpu.Type != 0 && f.workers.callbacks.Load() > 0:
		return f.gpu, 0
	}
	return dlpack.Device{}, 0
}
