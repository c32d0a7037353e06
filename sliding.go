package axle

// Stride keeps every step'th element along axis, as NumPy's t[::step]. A negative step starts from
// the last element, so a step of -1 reverses the axis.
func (t *Tensor) Stride(axis, step int) *Tensor {
	return t.onAxis("Stride", axis, func(x *node, axis int) (*node, error) {
		if step == 0 {
			return nil, shapeError("the step is 0")
		}
		return x.Stride(axis, step), nil
	})
}

// Windows slides a window of the given size along axis, step elements at a time, for as long as it fits.
// The axis becomes two, and element [i j] of those is element i*step + j*dilation of the old one.
// Like the other views it copies nothing: an op on the result reads t.
func (t *Tensor) Windows(axis, size, step, dilation int) *Tensor {
	return t.onAxis("Windows", axis, func(x *node, axis int) (*node, error) {
		length := x.Shape[axis]
		switch {
		case min(size, step, dilation) < 1:
			return nil, shapeError("size %d, step %d and dilation %d must all be positive", size, step, dilation)
		case length == 0 || size-1 > (length-1)/dilation:
			return nil, shapeError("a window of size %d and dilation %d does not fit in axis %d of size %d", size, dilation, axis, length)
		}
		count := 1 + (length-1-(size-1)*dilation)/step
		if err := checkShape([]int{count, size, max(x.Size()/length, 1)}); err != nil {
			return nil, err
		}
		return x.Windows(axis, 0, count, step, size, dilation), nil
	})
}
