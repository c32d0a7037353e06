package dlpack_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

var f32 = dlpack.TypeOf(axle.Float32)

type layout = dlpack.Layout

func counting(n int) []float32 {
	data := make([]float32, n)
	for i := range data {
		data[i] = float32(i)
	}
	return data
}

func elements(a *dlpack.Array) []float32 {
	c := expect.Must(a.Clone())
	defer c.Close()
	return expect.Must(dlpack.Values[float32](c))
}

func TestNewIsAlignedAndZero(t *testing.T) {
	for _, shape := range [][]int{{}, {1}, {3, 5}, {2, 0, 4}, {70000}} {
		a := expect.Must(dlpack.New(f32, shape...))
		like := expect.Must(dlpack.NewLike(a))
		for _, x := range []*dlpack.Array{a, like} {
			expect.Same(t, x.Address()%dlpack.Alignment, 0)
			expect.Same(t, x.Shape(), shape)
			expect.Same(t, x.ByteSize(), 4*x.Size())
			expect.Same(t, slices.Equal(expect.Must(dlpack.Values[float32](x)), make([]float32, x.Size())), true)
			x.Close()
		}
	}
}

func TestDescriptionAndElements(t *testing.T) {
	data := counting(20)
	a := expect.Must(dlpack.Wrap(data, layout{Shape: []int{2, 3}, Strides: []int{1, 4}, Offset: 8}))
	defer a.Close()
	expect.Same(t, fmt.Sprint(a, a.Strides(), a.Offset(), a.Size(), a.ByteSize(), a.IsContiguous(), a.ReadOnly()),
		"float32[2 3] on cpu:0 [1 4] 8 6 24 false false")
	expect.Same(t, a.Address(), uintptr(unsafe.Pointer(&data[2])))
	expect.Same(t, expect.Must(dlpack.Get[float32](a, 1, -1)), 11)
	expect.OK(t, dlpack.Set[float32](a, -1, 0, 0))
	expect.OK(t, dlpack.Fill[float32](a, 50, 2, 5))
	expect.Same(t, data[:12], []float32{0, 1, -1, 50, 4, 5, 6, 50, 8, 9, 50, 11})

	whole := expect.Must(dlpack.Wrap(data, layout{Shape: []int{4, 5}}))
	defer whole.Close()
	expect.OK(t, dlpack.Fill[float32](whole, 7, 12, 19))
	expect.Same(t, data[11:], []float32{11, 7, 7, 7, 7, 7, 7, 7, 19})
}

func TestLanes(t *testing.T) {
	data := counting(12)
	flat := expect.Must(dlpack.Wrap(data, layout{Shape: []int{12}}))
	defer flat.Close()
	a := expect.Must(flat.View(dlpack.DataType{Code: dlpack.Float, Bits: 32, Lanes: 4}, layout{Shape: []int{3}}))
	defer a.Close()
	expect.Same(t, fmt.Sprint(a, a.ByteSize()), "float32x4[3] on cpu:0 48")
	expect.Same(t, expect.Must(dlpack.Get[float32](a, 2, 1)), 9)
	expect.OK(t, dlpack.Fill[float32](a, -1, 1, 2))
	expect.Same(t, expect.Must(dlpack.Values[float32](a)), []float32{0, 1, 2, 3, -1, -1, -1, -1, 8, 9, 10, 11})
}

func TestViews(t *testing.T) {
	data := counting(24)
	a := expect.Must(dlpack.Wrap(data, layout{Shape: []int{2, 3, 4}}))
	expect.Same(t, elements(expect.Must(expect.Must(a.Slice(-1, 1, -1)).Index(0, 1))), []float32{13, 14, 17, 18, 21, 22})
	expect.Same(t, elements(expect.Must(expect.Must(a.Transpose(2, 0, 1)).Index(0, 3))), []float32{3, 7, 11, 15, 19, 23})
	expect.Same(t, elements(expect.Must(expect.Must(expect.Must(a.Reshape(6, 4)).Transpose()).Index(1, 1))), []float32{4, 5, 6, 7})
	expect.Same(t, expect.Must(a.Slice(1, 3, 3)).Shape(), []int{2, 0, 4})
	backwards := expect.Must(a.View(f32, layout{Shape: []int{4}, Strides: []int{-2}, Offset: 24}))
	a.Close()
	expect.OK(t, dlpack.Set[float32](expect.Must(backwards.Slice(0, 2, 4)), -5, 0))
	expect.Same(t, elements(backwards), []float32{6, 4, -5, 0})
}

func TestPackedTypes(t *testing.T) {
	int4, data := dlpack.TypeOf(axle.Int4), []byte{0x21, 0x43, 0x65}
	a := expect.Must(dlpack.WrapBytes(data, int4, layout{Shape: []int{6}}))
	part := expect.Must(a.Slice(0, 2, 5))
	expect.Same(t, part.ByteSize(), 2)
	expect.OK(t, part.CopyFromBytes([]byte{0xba, 0xfc}))
	expect.Same(t, data, []byte{0x21, 0xba, 0x6c})
}

// positions lists the byte offset of each element, in row-major order.
func positions(l layout, width int) []int {
	at := []int{l.Offset}
	for axis, n := range l.Shape {
		var next []int
		for _, p := range at {
			for i := range n {
				next = append(next, p+i*l.Strides[axis]*width)
			}
		}
		at = next
	}
	return at
}

// scattered lays a shape out in any order, with gaps and reversals, at any byte.
func scattered(r *rand.Rand, shape []int, width int) layout {
	l, step := layout{Shape: shape, Strides: make([]int, len(shape)), Offset: r.IntN(9)}, 1
	order := r.Perm(len(shape))
	if r.IntN(2) == 0 {
		slices.SortFunc(order, func(a, b int) int { return b - a })
	}
	for _, axis := range order {
		step += r.IntN(4) / 3
		l.Strides[axis] = step
		if r.IntN(5) == 0 && shape[axis] > 0 {
			l.Strides[axis], l.Offset = -step, l.Offset+(shape[axis]-1)*step*width
		}
		step *= max(shape[axis], 1)
	}
	return l
}

func TestCopiesAgainstAPlainLoop(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 600 {
		shape, width := make([]int, r.IntN(5)), []int{1, 2, 3, 4, 8, 16}[r.IntN(6)]
		for i := range shape {
			shape[i] = r.IntN(5)
		}
		if len(shape) == 2 {
			shape[r.IntN(2)] = 150
		}
		dt := dlpack.DataType{Code: dlpack.Uint, Bits: 8, Lanes: uint16(width)}
		to, from := scattered(r, shape, width), scattered(r, shape, width)
		src := make([]byte, slices.Max(slices.Concat(positions(to, width), positions(from, width), []int{0}))+width)
		for i := range src {
			src[i] = byte(r.Int())
		}
		dst := src // overlapping
		if r.IntN(2) == 0 {
			dst = make([]byte, len(src))
		}
		want, rows := slices.Clone(dst), []byte{}
		for _, p := range positions(from, width) {
			rows = append(rows, src[p:p+width]...)
		}
		for i, p := range positions(to, width) {
			copy(want[p:p+width], rows[i*width:])
		}
		a, b := expect.Must(dlpack.WrapBytes(dst, dt, to)), expect.Must(dlpack.WrapBytes(src, dt, from))
		got := make([]byte, len(rows))
		expect.OK(t, errors.Join(b.CopyToBytes(got), a.CopyFrom(b)))
		copied := slices.Equal(dst, want)
		expect.OK(t, errors.Join(a.CopyFromBytes(make([]byte, len(rows))), a.CopyFromBytes(rows), a.Close(), b.Close()))
		if !slices.Equal(got, rows) || !copied || !slices.Equal(dst, want) {
			t.Fatalf("%v from %+v to %+v", dt, from, to)
		}
	}
}

func TestMistakes(t *testing.T) {
	data := counting(6)
	a := expect.Must(dlpack.Wrap(data, layout{Shape: []int{2, 3}}))
	turned, closed := expect.Must(a.Transpose()), expect.Must(a.Share())
	closed.Close()
	gpu := expect.Must(dlpack.WrapPointer(0x1000, dlpack.Device{Type: dlpack.CUDA, ID: 1}, f32, layout{Shape: []int{2, 3}}, nil))
	other := expect.Must(dlpack.WrapPointer(0x1000, dlpack.Device{Type: dlpack.Metal}, f32, layout{Shape: []int{2, 3}}, nil))
	odd := expect.Must(a.View(f32, layout{Shape: []int{2}, Offset: 1}))
	var none *dlpack.Array
	wrap := func(l layout) error { return expect.Failure(dlpack.Wrap(data, l)) }
	for i, c := range []struct {
		err, kind error
		text      string
	}{
		{wrap(layout{Shape: []int{7}}), axle.ErrShape, "takes bytes 0 to 28, but there are only 0 to 24"},
		{wrap(layout{Shape: []int{2, 3}, Strides: []int{4, 1}}), axle.ErrShape, "strides [4 1]"},
		{wrap(layout{Shape: []int{2}, Strides: []int{-1}}), axle.ErrShape, "bytes -4 to 4"},
		{wrap(layout{Shape: []int{6}, Offset: 1}), axle.ErrShape, "offset 1"},
		{wrap(layout{Shape: []int{1}, Offset: -4}), axle.ErrShape, "offset -4"},
		{wrap(layout{Shape: []int{5}, Strides: []int{1 << 62}}), axle.ErrShape, "overflows"},
		{wrap(layout{Shape: []int{2}, Strides: []int{math.MinInt}}), axle.ErrShape, "overflows"},
		{wrap(layout{Shape: []int{2, 3}, Strides: []int{1}}), axle.ErrShape, "do not match"},
		{expect.Failure(dlpack.Wrap[float32](nil, layout{})), axle.ErrShape, "only 0 to 0"},
		{expect.Failure(dlpack.New(f32, 2, -1)), axle.ErrShape, "negative"},
		{expect.Failure(dlpack.New(f32, 1<<32, 1<<32)), axle.ErrShape, "overflows"},
		{expect.Failure(dlpack.New(f32, 1<<46)), axle.ErrOutOfMemory, "out of memory"},
		{expect.Failure(dlpack.New(dlpack.DataType{}, 1)), axle.ErrDType, "no bits"},
		{expect.Failure(dlpack.WrapPointer(0, dlpack.Host, f32, layout{}, nil)), nil, "data pointer is nil"},
		{expect.Failure(dlpack.Get[int32](a, 0, 0)), axle.ErrDType, "for int32"},
		{expect.Failure(dlpack.Get[float32](a, 0)), axle.ErrShape, "takes 2 indices"},
		{expect.Failure(dlpack.Get[float32](a, 0, 3)), axle.ErrIndex, "index 3"},
		{dlpack.Fill[float32](a, 0, 2, 7), axle.ErrIndex, "2 to 7"},
		{expect.Failure(dlpack.Values[float32](turned)), axle.ErrShape, "not contiguous"},
		{expect.Failure(dlpack.Values[float32](odd)), axle.ErrUnsupported, "not aligned"},
		{expect.Failure(turned.Reshape(6)), axle.ErrShape, "not contiguous"},
		{expect.Failure(a.Reshape(5)), axle.ErrShape, "has 6 elements"},
		{expect.Failure(a.Slice(1, 2, 4)), axle.ErrIndex, "2 to 4"},
		{expect.Failure(a.Index(2, 0)), axle.ErrIndex, "axis 2"},
		{expect.Failure(a.Transpose(1, 1)), axle.ErrShape, "not an order"},
		{expect.Failure(a.View(f32, layout{Shape: []int{2}, Offset: -4})), axle.ErrShape, "takes bytes"},
		{a.CopyFrom(turned), axle.ErrShape, "float32[3 2] on cpu:0 to float32[2 3]"},
		{a.CopyFrom(expect.Must(dlpack.New(dlpack.TypeOf(axle.Int32), 2, 3))), axle.ErrDType, "types differ"},
		{a.CopyFromBytes(make([]byte, 23)), axle.ErrShape, "takes 24 bytes, but the slice has 23"},
		{a.CopyToBytes(make([]byte, 25)), axle.ErrShape, "has 25"},
		{a.CopyFrom(closed), axle.ErrClosed, "closed"},
		{expect.Failure(closed.Export()), axle.ErrClosed, "closed"},
		{expect.Failure(dlpack.Get[float32](gpu, 0, 0)), axle.ErrUnsupported, "cuda:1 is not in host memory"},
		{expect.Failure(dlpack.Values[float32](gpu)), axle.ErrUnsupported, "host memory"},
		{dlpack.Fill[float32](gpu, 0, 0, 1), axle.ErrUnsupported, "host memory"},
		{a.CopyFrom(other), axle.ErrUnsupported, "host memory"},
		{other.CopyFrom(a), axle.ErrUnsupported, "host memory"},
		{dlpack.ToTensor(nil, other).Err(), axle.ErrUnsupported, "host memory"},
		{expect.Failure(other.To(dlpack.Host, 0)), axle.ErrUnsupported, "host memory"},
		{expect.Failure(dlpack.NewLikeOn(other, 0)), axle.ErrUnsupported, "for metal:0 use its own library"},
		{expect.Failure(dlpack.NewOn(dlpack.Device{Type: dlpack.CUDA, ID: 999}, 0, f32, 1)), axle.ErrUnavailable, ""},
		{gpu.UseOn(2), axle.ErrUnsupported, "per-thread default stream"},
		{closed.UseOn(0), axle.ErrClosed, "closed"},
		{none.Wait(t.Context()), nil, "array is nil"},
		{expect.Failure(none.To(dlpack.Host, 0)), nil, "array is nil"},
		{expect.Failure(dlpack.NewLikeOn(nil, 0)), nil, "array is nil"},
		{dlpack.ToTensor(nil, a).Err(), nil, "nil"},
		{a.CopyFrom(none), nil, "array is nil"},
		{expect.Failure(none.Clone()), nil, "array is nil"},
		{expect.Failure(new(dlpack.Array).ExportUnversioned()), nil, "array is nil"},
		{expect.Failure(dlpack.NewLike(nil)), nil, "array is nil"},
		{expect.Failure(dlpack.Import(nil)), nil, "is nil"},
		{expect.Failure(dlpack.ImportUnversioned(nil)), nil, "is nil"},
		{expect.Failure(dlpack.WrapTensor(nil, nil)), nil, "is nil"},
		{expect.Failure(dlpack.FromTensor(t.Context(), nil)), nil, "nil"},
	} {
		if c.err == nil || c.kind != nil && !errors.Is(c.err, c.kind) || !strings.Contains(c.err.Error(), c.text) ||
			!strings.Contains(c.err.Error(), "array_test.go:") {
			t.Errorf("case %d: got %v, want %v with %q and this file's name", i, c.err, c.kind, c.text)
		}
	}
	expect.Same(t, data, counting(6))
	expect.Same(t, expect.Must(gpu.Index(0, 1)).Address(), 0x100c)
}

func TestANilArrayPrintsAsNil(t *testing.T) {
	expect.Same(t, fmt.Sprint((*dlpack.Array)(nil), new(dlpack.Array)), "<nil> <nil>")
}

func TestTheHostIgnoresStreams(t *testing.T) {
	x := axle.FromSlice(devicetest.Open(t, "cpu"), counting(3))
	for _, stream := range []dlpack.Stream{2, ^dlpack.Stream(0)} {
		a := expect.Must(dlpack.FromTensorOn(t.Context(), x, stream))
		expect.OK(t, errors.Join(a.UseOn(stream), a.Close()))
	}
}
