package ints

import "slices"

// Broadcast returns the shape that two shapes broadcast to under NumPy's rules, as a new slice.
// It reports false if they are not compatible.
func Broadcast(a, b []int) (shape []int, ok bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape = slices.Clone(a)
	trailing := shape[len(a)-len(b):]
	for i, size := range b {
		switch {
		case trailing[i] == 1:
			trailing[i] = size
		case size != 1 && size != trailing[i]:
			return nil, false
		}
	}
	return shape, true
}
