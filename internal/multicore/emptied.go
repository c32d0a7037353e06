package multicore

// Emptied zeroes s and returns it with no elements, for scratch space that goes back to a sync.Pool.
// The zeroing keeps the pool from holding on to what s pointed to.
func Emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
