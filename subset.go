package axle

import (
	"context"
	"math/bits"
	"sync"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/subset"
)

// NonZero returns the Int64 coordinates of the elements that are not zero, in row-major order, with a row for each axis of t.
// The result's size depends on t's values. So NonZero waits for the device, and inside a transform it is ErrTraced.
func (t *Tensor) NonZero() *Tensor {
	const op = "NonZero"
	flags, err := readDerived[uint8](op, t, func(x *node) *node { return x.Cast(dtype.Bool).Cast(dtype.Uint8) })
	if err != nil {
		return &Tensor{device: t.Device(), err: err}
	}
	return t.coordinatesOf(op, flags, t.shape...)
}

// Unique returns t's distinct elements in ascending order, and how often each occurs. inverse has t's shape, and values.Take(inverse, 0)
// is t. Both zeros count as one value, and so do all NaNs. Like [Tensor.NonZero], it waits for the device and cannot be traced.
func (t *Tensor) Unique() (values, inverse, counts *Tensor) {
	const op = "Unique"
	n := t.Size()
	places := t.flatOrder(op)
	defer func() { _ = places.Close() }()
	// The host only counts the groups, since the shapes of the results depend on that.
	begins := apply(op, []*Tensor{t, places}, func(in []*node) (*node, error) {
		keys := in[0].Reshape(1, n, 1).Gather(in[1]).KnownInRange().SortKeys()
		return keys.Slice(1, min(n, 1), n).Apply(graph.NotEqual, keys.Slice(1, 0, max(n-1, 0))).Pad(1, min(n, 1), 0, 1).Cast(dtype.Uint8), nil
	})
	defer func() { _ = begins.Close() }()
	_ = Eval(context.Background(), places, begins) // so that the order is found once; the read reports an error
	flags, err := readAll[uint8](op, begins)
	if err != nil {
		failed := &Tensor{device: t.Device(), err: err}
		return failed, failed, failed
	}
	groups := subset.Count(flags)
	bounds := t.coordinatesOf(op, append(flags, 1), n+1)
	defer func() { _ = bounds.Close() }()
	out := applyAll(op, t.device, []*Tensor{t, places, begins, bounds}, 3, func(in []*node) ([]*node, error) {
		x, places, bounds := in[0].Reshape(1, n, 1), in[1], in[3].Reshape(1, groups+1, 1)
		first := bounds.Slice(1, 0, groups)
		numbers := plus(in[2].Cast(graph.IndexType(n+1)).CumSum(1, false), -1).Cast(dtype.Int64)
		return []*node{
			x.Gather(places.Gather(first)).Reshape(groups),
			numbers.Number(0).Scatter(graph.Update, places, numbers).Reshape(t.shape...),
			bounds.Slice(1, 1, groups+1).Sub(first).Reshape(groups),
		}, nil
	})
	return out[0], out[1], out[2]
}

// flatOrder is the stable order of all t's elements, as [1 n 1]. Integers often span a small part of their type's range,
// so it waits to learn that. Narrow keys take one sort in place of two, or one of half the width.
func (t *Tensor) flatOrder(op string) *Tensor {
	const leastMeasured = 1 << 11
	n := t.Size()
	if t.failure() == nil && n >= leastMeasured && t.like().DType.IsInt() && t.dtype.Bits() >= 32 {
		aboveLeast := func(x *node) *node {
			keys := x.Reshape(1, n, 1).SortKeys()
			return keys.Sub(keys.Reduce(graph.Min, 1).BroadcastTo(1, n, 1))
		}
		span, err := readDerived[uint64](op, t, func(x *node) *node {
			return aboveLeast(x).Bitcast(x.DType.Unsigned()).Reduce(graph.Max, 1).Cast(dtype.Uint64)
		})
		for _, key := range []int{32, t.dtype.Bits()} { // any other width would be one more program
			if width := key - bits.Len(uint(n-1)); err == nil && bits.Len64(span[0]) < width {
				return t.each(op, anyType, func(x *node) *node { return aboveLeast(x).OrderOfKeys(width, n).Cast(dtype.Int64) })
			}
		}
	}
	return t.each(op, anyType, func(x *node) *node { return order(x.Reshape(1, n, 1), n, 1, false) })
}

// readDerived reads a function of t, on behalf of op.
func readDerived[T Element](op string, t *Tensor, f func(x *node) *node) ([]T, error) {
	derived := t.each(op, anyType, f)
	defer func() { _ = derived.Close() }()
	return readAll[T](op, derived)
}

// coordinateBuffers spares the collector, which would otherwise take longer than NonZero itself.
var coordinateBuffers = sync.Pool{New: func() any { return new([]int64) }}

// coordinatesOf is NonZero for flags of the given shape, as a result of an op on t.
func (t *Tensor) coordinatesOf(op string, flags []byte, shape ...int) *Tensor {
	found := subset.Count(flags)
	room, size := coordinateBuffers.Get().(*[]int64), len(shape)*found
	defer coordinateBuffers.Put(room)
	if len(*room) < size {
		var err error
		if *room, err = lazy.MakeOnHost[int64](t.device.lazy, size); err != nil {
			return &Tensor{device: t.device, err: describe(op, t.like().Type(), err)}
		}
	}
	matrix := (*room)[:size]
	subset.Coordinates(matrix, flags, shape)
	out := FromSlice(t.device, matrix, len(shape), found)
	if out.err == nil {
		out.draws = t.draws
		out.moveTo(t.scope.Load())
	}
	return out
}
