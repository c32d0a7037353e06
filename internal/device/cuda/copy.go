package cuda

import (
	"slices"
	"sync"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// copier is the kernel for a plan's copies, a round's transfers and small reads. The driver's own copies could not follow a table of addresses.
type copier struct {
	segments sync.Map // by size, of one copy each

	mu     sync.Mutex
	kernel *kernel.Kernel
	code   *code
	sizes  int // in segments
}

const (
	copyLanes = 256
	copyBytes = 16 // for each lane; both addresses are multiples of it

	mostCopySizes = 1024
)

// copyStep returns the launch that copies so many bytes between the slots of a step.
func (b *backend) copyStep(slots []int, bytes int) (plan.Step, *code, error) {
	c := &b.copier
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.code == nil {
		c.kernel = copyKernel()
		compiled, err := b.Compile(c.kernel)
		if err != nil {
			return plan.Step{}, nil, err
		}
		c.code = compiled.(*code)
	}
	return plan.Step{
		Kernel: c.kernel, Groups: ints.CeilDiv(bytes, copyLanes*copyBytes), Bytes: 2 * bytes,
		Params: []uint64{uint64(bytes / copyBytes), uint64(bytes)}, Buffers: slices.Concat(slots, slots),
	}, c.code, nil
}

// copySegment returns the segment that copies so many bytes from slot copyFrom to slot copyTo,
// or nil if there are too many sizes.
func (b *backend) copySegment(bytes int) (*segment, error) {
	c := &b.copier
	if s, known := c.segments.Load(bytes); known {
		return s.(*segment), nil
	}
	step, code, err := b.copyStep([]int{copyTo, copyFrom}, bytes)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || c.sizes == mostCopySizes {
		return nil, err
	}
	made := &segment{backend: b}
	made.add(task{Step: step, code: code, early: true}, b.speed.LaunchCost(&step))
	s, known := c.segments.LoadOrStore(bytes, made)
	if !known {
		c.sizes++
	}
	return s.(*segment), nil
}

// copyKernel has each lane copy a vector. The first few lanes also copy one each of the bytes that are left over.
func copyKernel() *kernel.Kernel {
	b := kernel.NewBuilder("copy", copyLanes)
	toWords, fromWords := b.Declare(kernel.Mem{Type: dtype.Uint32}), b.Declare(kernel.Mem{Type: dtype.Uint32})
	toBytes, fromBytes := b.Declare(kernel.Mem{Type: dtype.Uint8}), b.Declare(kernel.Mem{Type: dtype.Uint8})
	param := func() kernel.Value {
		return b.Emit(kernel.Instr{Op: kernel.Param, Type: dtype.Int64, Imm: b.DeclareParam(dtype.Int64)})
	}
	times := func(x kernel.Value, n int) kernel.Value { return b.Op(kernel.Mul, x, b.Int(dtype.Int64, n)) }
	vectors, bytes := param(), param()
	own := b.Op(kernel.Add, times(b.Convert(dtype.Int64, b.Group()), copyLanes), b.Convert(dtype.Int64, b.Lane()))

	at, exists := times(own, copyBytes/4), b.Op(kernel.Lt, own, vectors)
	b.StoreVec(toWords, at, exists, b.LoadVec(fromWords, at, exists, copyBytes/4)...)
	at = b.Op(kernel.Add, times(vectors, copyBytes), own)
	exists = b.Op(kernel.Lt, at, bytes)
	b.Store(toBytes, at, exists, b.Load(fromBytes, at, exists))
	return b.Finish()
}
