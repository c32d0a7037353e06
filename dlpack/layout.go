package dlpack

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/fault"
)

// Layout says where an array's elements are in its memory.
type Layout struct {
	_ struct{}

	Shape   []int // empty for a scalar
	Strides []int // in elements, of any sign; nil means row-major
	Offset  int   // in bytes, to the element whose indices are all zero
}

const (
	maxRank = 64

	// maxBytes leaves room to count in bits, and to add up the reach of every axis.
	maxBytes = math.MaxInt / 8 / maxRank
)

// geometry is a checked Layout.
type geometry struct {
	Layout
	dtype      DataType
	size       int
	contiguous bool
	low, high  int // the bytes that the elements lie between, counted from the first element
}

func measure(dt DataType, l Layout) (geometry, error) {
	switch {
	case dt.bits() == 0:
		return geometry{}, fault.New(fault.ErrDType, "%v is not a type: it has no bits", dt)
	case len(l.Shape) > maxRank:
		return geometry{}, fault.New(fault.ErrShape, "rank %d is above the limit of %d", len(l.Shape), maxRank)
	case l.Strides != nil && len(l.Strides) != len(l.Shape):
		return geometry{}, fault.New(fault.ErrShape, "strides %v do not match shape %v", l.Strides, l.Shape)
	case l.Offset < 0 || l.Offset > maxBytes:
		return geometry{}, fault.New(fault.ErrShape, "byte offset %d is out of range", l.Offset)
	}
	rank, most := len(l.Shape), maxBytes/dt.bytes(1)
	both := make([]int, 2*rank)
	g := geometry{Layout: Layout{Shape: both[:rank:rank], Strides: both[rank:], Offset: l.Offset}, dtype: dt, size: 1, contiguous: true}
	for i, n := range slices.Backward(l.Shape) {
		stride := g.size
		if l.Strides != nil {
			stride = l.Strides[i]
		}
		if n < 0 {
			return geometry{}, fault.New(fault.ErrShape, "shape %v has a negative size", l.Shape)
		}
		g.Shape[i], g.Strides[i] = n, stride
		if n <= 1 {
			continue
		}
		if limit := most / (n - 1); n > most/g.size || stride > limit || stride < -limit {
			return geometry{}, fault.New(fault.ErrShape, "shape %v with strides %v overflows", l.Shape, l.Strides)
		}
		g.contiguous = g.contiguous && stride == g.size
		g.size *= n
		g.low, g.high = g.low+min(stride, 0)*(n-1), g.high+max(stride, 0)*(n-1)
	}
	if slices.Contains(l.Shape, 0) {
		g.size, g.low, g.high, g.contiguous = 0, 0, 0, true
		return g, nil
	}
	if dt.packed() && !g.contiguous {
		return geometry{}, fault.New(fault.ErrUnsupported, "%v is packed, so it cannot have strides %v", dt, l.Strides)
	}
	g.low, g.high = -dt.bytes(-g.low), dt.bytes(g.high+1)
	return g, nil
}

// rowMajor is the same type and shape, side by side.
func (g *geometry) rowMajor() geometry {
	packed, _ := measure(g.dtype, Layout{Shape: g.Shape}) // the shape has passed before
	return packed
}

// wholeBytes is false if packed elements fill only part of their last byte.
func (g *geometry) wholeBytes() bool { return g.size*g.dtype.bits()%8 == 0 }

// overlaps reports whether g may share bytes with another, whose first element is so many bytes further on.
func (g *geometry) overlaps(other *geometry, apart int) bool {
	return apart+other.low < g.high && g.low < apart+other.high
}

// within checks that every element lies between two byte offsets.
func (g *geometry) within(low, high int) error {
	if g.size > 0 && (g.Offset+g.low < low || g.Offset+g.high > high) {
		return fault.New(fault.ErrShape, "%v%v with strides %v and offset %d takes bytes %d to %d, but there are only %d to %d",
			g.dtype, g.Shape, g.Strides, g.Offset, g.Offset+g.low, g.Offset+g.high, low, high)
	}
	return nil
}
