package interop

import (
	"math/bits"
	"slices"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/device/cuda/ptx"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// A strided copy gives each lane one word:
//
//	for each axis, innermost first:
//		position, rest = rest % N, rest / N
//		to += position·To; from += position·From
//	store to, load from

// Axis is one loop of a copy, with its steps in bytes.
type Axis struct{ N, To, From int }

// Copy queues a copy of pieces of width bytes along some axes, of which the first is innermost.
// The two places do not overlap, and are not empty.
func (g *GPU) Copy(to, from uintptr, width int, axes []Axis, stream uintptr) error {
	s := g.context.Foreign(stream)
	if len(axes) == 0 {
		return s.Copy(cu.Pointer(to), cu.Pointer(from), width)
	}
	c := planCopy(to, from, width, axes)
	k, err := g.kernelFor(c.shape)
	if err != nil {
		return err
	}
	return s.Launch(&cu.Launch{Kernel: k, Groups: c.groups, Layers: 1, Lanes: copyLanes, Words: ptx.Arguments(nil, ptx.Start{}, c.arrays, c.params)})
}

const copyLanes, widestWord = 256, 8

// copyShape is what a kernel is compiled for.
type copyShape struct{ axes, wordBytes int }

type stridedCopy struct {
	shape          copyShape
	groups         int
	arrays, params []uint64
}

func planCopy(to, from uintptr, width int, axes []Axis) stridedCopy {
	multiples := uint(to|from) | uint(width) | widestWord
	for _, a := range axes {
		multiples |= uint(a.To | a.From)
	}
	word := 1 << bits.TrailingZeros(multiples)
	if width > word {
		axes = slices.Concat([]Axis{{N: width / word, To: word, From: word}}, axes)
	}
	// Each array starts at or before its lowest word, so that no index is negative, and at an even address.
	words, lowTo, lowFrom := 1, to, from
	for _, a := range axes {
		words *= a.N
		lowTo += uintptr(min(a.To, 0) * (a.N - 1))
		lowFrom += uintptr(min(a.From, 0) * (a.N - 1))
	}
	lowTo, lowFrom = lowTo&^1, lowFrom&^1
	params := []uint64{uint64(words), uint64(int(to-lowTo) / word), uint64(int(from-lowFrom) / word)}
	for _, a := range axes {
		params = append(params, uint64(a.N), uint64(a.To/word), uint64(a.From/word))
	}
	return stridedCopy{
		shape: copyShape{axes: len(axes), wordBytes: word}, groups: ints.CeilDiv(words, copyLanes),
		arrays: []uint64{uint64(lowTo), uint64(lowFrom)}, params: params,
	}
}

func (g *GPU) kernelFor(shape copyShape) (cu.Kernel, error) {
	if k, known := g.kernels.Load(shape); known {
		return k.(cu.Kernel), nil
	}
	text, err := ptx.Emit(shape.kernel(), g.arch)
	if err != nil {
		return cu.Kernel{}, err
	}
	loaded, err := g.context.LoadKernel(text, ptx.Entry, 0)
	if err != nil {
		return cu.Kernel{}, err
	}
	first, raced := g.kernels.LoadOrStore(shape, loaded)
	if raced {
		err = g.context.UnloadKernel(loaded)
	}
	return first.(cu.Kernel), err
}

var wordTypes = map[int]dtype.T{1: dtype.Uint8, 2: dtype.Uint16, 4: dtype.Uint32, 8: dtype.Uint64}

func (shape copyShape) kernel() *kernel.Kernel {
	b := kernel.NewBuilder("strided_copy", copyLanes)
	word := kernel.Mem{Type: wordTypes[shape.wordBytes]}
	dst, src := b.Declare(word), b.Declare(word)
	param := func() kernel.Value { return b.Param(dtype.Int64) }
	step := func(at, n, stride kernel.Value) kernel.Value {
		return b.Op(kernel.Add, at, b.Op(kernel.Mul, n, stride))
	}

	rest := step(b.Convert(dtype.Int64, b.Lane()), b.Convert(dtype.Int64, b.Group()), b.Int(dtype.Int64, copyLanes))
	exists := b.Op(kernel.Lt, rest, param())
	to, from := param(), param()
	for range shape.axes {
		n := param()
		position := b.Op(kernel.Rem, rest, n)
		to, from = step(to, position, param()), step(from, position, param())
		rest = b.Op(kernel.Div, rest, n)
	}
	b.Store(dst, to, exists, b.Load(src, from, exists))
	return b.Finish()
}
