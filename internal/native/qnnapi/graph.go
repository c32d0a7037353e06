package qnnapi

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/axle/axle/internal/native"
)

// Graph is a graph's handle, with the arguments for executing it. It lasts as long as its context.
type Graph struct {
	lib     *library
	handle  uintptr
	inputs  int
	bytes   int        // of the binary, the inputs and the outputs
	tensors []tensor   // the inputs, then the outputs
	info    *GraphInfo // keeps alive what they point to
	first   native.FirstUse
}

// Retrieve finds a graph of the binary that the context was loaded from.
func (c *Context) Retrieve(info *GraphInfo) (*Graph, error) {
	g := &Graph{lib: c.lib, inputs: len(info.Inputs), bytes: c.bytes, info: info}
	for _, side := range [][]TensorInfo{info.Inputs, info.Outputs} {
		for _, t := range side {
			if t.Problem != nil {
				return nil, fmt.Errorf("tensor %q: %w", t.Name, t.Problem)
			}
			g.tensors = append(g.tensors, t.descriptor)
			g.bytes += t.Bytes
		}
	}
	defer native.Bounded(c.bytes, native.ParsedPerSecond)()
	err := c.lib.change(func() error {
		return c.lib.call(graphRetrieve, c.handle, uintptr(unsafe.Pointer(native.CString(info.Name))), uintptr(unsafe.Pointer(&g.handle)))
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Past its fixed part, a binary grows with the work, since it lists every tile of every op. On two cores, the HTP's
// emulator got through 18 KiB a second of convolutions that all share their weights, which is a slow case.
const (
	fixedBytes        = 32 << 10
	executedPerSecond = 2 << 10
)

// Execute runs the graph on buffers of the right number and sizes, and returns the time that QNN took.
// It is not safe for concurrent use.
func (g *Graph) Execute(in, out [][]byte) (time.Duration, error) {
	inputs, outputs := g.tensors[:g.inputs], g.tensors[g.inputs:]
	point(inputs, in)
	point(outputs, out)
	defer native.Bounded(max(g.bytes-fixedBytes, 0), executedPerSecond)()
	start := time.Now()
	var err error
	g.first.Do(func() {
		err = g.lib.call(graphExecute, g.handle,
			uintptr(unsafe.Pointer(unsafe.SliceData(inputs))), uintptr(len(inputs)),
			uintptr(unsafe.Pointer(unsafe.SliceData(outputs))), uintptr(len(outputs)), 0, 0)
	})
	took := time.Since(start)
	for i := range g.tensors {
		g.tensors[i].data = nil // or the caller's buffers could not be collected
	}
	return took, err
}

func point(tensors []tensor, buffers [][]byte) {
	for i, b := range buffers {
		tensors[i].data, tensors[i].dataSize = unsafe.Pointer(unsafe.SliceData(b)), uint32(len(b))
	}
}
