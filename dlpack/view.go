package dlpack

import (
	"slices"

	"github.com/axle/axle/internal/fault"
)

// derive makes an array on a's memory, with the type and layout that change makes of a's own.
func (a *Array) derive(op string, change func(*DataType, *Layout) error) (*Array, error) {
	if err := a.hold(); err != nil {
		return nil, describe(op, err)
	}
	defer a.lease.Release()
	b, base := a.share.buffer, a.base
	dt, l := a.DType(), Layout{Shape: a.Shape(), Strides: a.Strides(), Offset: a.Offset()}
	if err := change(&dt, &l); err != nil {
		return nil, describe(op, err)
	}
	if l.Offset < 0 { // DLPack's offset has no sign
		base, l.Offset = base+uintptr(l.Offset), 0
	}
	g, err := measure(dt, l)
	if err == nil {
		err = g.within(int(b.start-base), int(b.start-base)+b.size)
	}
	if err != nil {
		return nil, describe(op, err)
	}
	return newArray(b, base, g), nil
}

// Share returns another array on the same elements, which is closed apart from a.
func (a *Array) Share() (*Array, error) {
	return a.derive("Share", func(*DataType, *Layout) error { return nil })
}

// View reads a's memory with any type and layout that stay inside it. The offset counts from a's first element.
func (a *Array) View(dt DataType, l Layout) (*Array, error) {
	return a.derive("View", func(to *DataType, own *Layout) error {
		if l.Offset > maxBytes || l.Offset < -maxBytes {
			return fault.New(fault.ErrShape, "byte offset %d is out of range", l.Offset)
		}
		l.Offset += own.Offset
		*to, *own = dt, l
		return nil
	})
}

// Slice views the positions from start up to end along an axis. Negative numbers count from the end.
func (a *Array) Slice(axis, start, end int) (*Array, error) {
	return a.derive("Slice", func(dt *DataType, l *Layout) error {
		axis, err := position("axis", axis, len(l.Shape))
		if err != nil {
			return err
		}
		n := l.Shape[axis]
		first, last := fromEnd(start, n), fromEnd(end, n)
		if first < 0 || first > last || last > n {
			return fault.New(fault.ErrIndex, "%d to %d is out of range for size %d", start, end, n)
		}
		l.Shape[axis] = last - first
		return l.skip(*dt, axis, first)
	})
}

// Index views one position along an axis, without that axis. Negative numbers count from the end.
func (a *Array) Index(axis, i int) (*Array, error) {
	return a.derive("Index", func(dt *DataType, l *Layout) error {
		axis, err := position("axis", axis, len(l.Shape))
		if err != nil {
			return err
		}
		if i, err = position("index", i, l.Shape[axis]); err != nil {
			return err
		}
		err = l.skip(*dt, axis, i)
		l.Shape, l.Strides = slices.Delete(l.Shape, axis, axis+1), slices.Delete(l.Strides, axis, axis+1)
		return err
	})
}

// skip moves the first element n places along an axis.
func (l *Layout) skip(dt DataType, axis, n int) error {
	if slices.Contains(l.Shape, 0) {
		return nil
	}
	bits := n * l.Strides[axis] * dt.bits()
	if bits%8 != 0 {
		return fault.New(fault.ErrUnsupported, "a view of %v must start at a whole byte", dt)
	}
	l.Offset += bits / 8
	return nil
}

// Transpose views the axes in the given order, or reversed if none is given.
func (a *Array) Transpose(axes ...int) (*Array, error) {
	return a.derive("Transpose", func(_ *DataType, l *Layout) error {
		if len(axes) == 0 {
			slices.Reverse(l.Shape)
			slices.Reverse(l.Strides)
			return nil
		}
		rank := len(l.Shape)
		used := make([]bool, rank)
		for i, axis := range axes {
			axis, err := position("axis", axis, rank)
			if err != nil || len(axes) != rank || used[axis] {
				return fault.New(fault.ErrShape, "%v is not an order of %d axes", axes, rank)
			}
			l.Shape[i], l.Strides[i], used[axis] = a.geometry.Shape[axis], a.geometry.Strides[axis], true
		}
		return nil
	})
}

// Reshape views a contiguous array with another shape of as many elements.
func (a *Array) Reshape(shape ...int) (*Array, error) {
	return a.derive("Reshape", func(dt *DataType, l *Layout) error {
		if !a.IsContiguous() {
			return a.notContiguous()
		}
		l.Shape, l.Strides = shape, nil
		g, err := measure(*dt, *l)
		if err == nil && g.size != a.Size() {
			err = fault.New(fault.ErrShape, "%v has %d elements, and shape %v has %d", a, a.Size(), shape, g.size)
		}
		return err
	})
}

func (a *Array) notContiguous() error {
	return fault.New(fault.ErrShape, "%v with strides %v is not contiguous; Clone it first", a, a.geometry.Strides)
}

func fromEnd(i, n int) int {
	if i < 0 {
		return i + n
	}
	return i
}

// position checks an index among n, and counts it from the front.
func position(what string, i, n int) (int, error) {
	if i < -n || i >= n {
		return 0, fault.New(fault.ErrIndex, "%s %d is out of range for %d", what, i, n)
	}
	return fromEnd(i, n), nil
}
