package jit

import (
	"runtime"
	"unsafe"

	m "github.com/axle/axle/internal/device/cpu/machine"
)

// Code is a compiled kernel. It may run on many goroutines at once, each with its own scratch memory.
type Code struct {
	pages                  []byte
	entry                  int
	params, buffers        int
	arrayBytes, frameBytes int
}

// ScratchBytes is the size of the memory that Run needs.
func (c *Code) ScratchBytes() int { return c.arrayBytes + c.frameBytes }

// Run runs the groups in [first, end). scratch is aligned to 64 bytes, and may hold anything but Go pointers.
//
// Go cannot preempt generated code, so the code returns by itself after about a million instructions and is
// entered again. If done is closed by then, Run gives up and reports false.
func (c *Code) Run(buffers []unsafe.Pointer, params []uint64, scratch unsafe.Pointer, first, end int, done <-chan struct{}) bool {
	frame := unsafe.Add(scratch, c.arrayBytes)
	words := unsafe.Slice((*uint64)(frame), c.frameBytes/8)
	words[m.FrameResume/8], words[frameFirst/8], words[frameEnd/8] = 0, uint64(first), uint64(end)
	arguments := words[frameArguments/8:]
	copy(arguments, params[:c.params])
	for i, p := range buffers[:c.buffers] {
		arguments[c.params+i] = uint64(pinned(p))
	}
	defer runtime.KeepAlive(buffers)

	for {
		call(&c.pages[c.entry], frame)
		if words[m.FrameResume/8] == 0 {
			return true
		}
		select {
		case <-done:
			return false
		default:
		}
	}
}

// escaped is never written. It makes the compiler keep buffers off goroutine stacks, which move.
var escaped struct {
	ever bool
	p    unsafe.Pointer
}

func pinned(p unsafe.Pointer) uintptr {
	if escaped.ever {
		escaped.p = p
	}
	return uintptr(p)
}

// Release frees the code, which must not be running. It may be called again.
func (c *Code) Release() {
	if c.pages != nil {
		unmapCode(c.pages)
		c.pages = nil
	}
}
