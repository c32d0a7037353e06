package random

import "github.com/axle/axle"

// maxSplit bounds the handles that one call makes.
const maxSplit = 1 << 20

// Key returns the key for a seed.
func Key(d *axle.Device, seed uint64) *axle.Tensor {
	return axle.FromSlice(d, []uint32{uint32(seed >> 32), uint32(seed)})
}

// Split returns n new keys: Fold(key, 0) to Fold(key, n-1).
// If n is negative or over 2^20, it returns one tensor, which carries the error.
func Split(key *axle.Tensor, n int) []*axle.Tensor {
	g := begin("random.Split", key)
	if n < 0 || n > maxSplit {
		g.Require(false, axle.ErrShape, "%d keys are not within 0 to %d; Fold makes any number", n, maxSplit)
		n = 1
	}
	b := g.draw(0, []int{n})
	all := axle.Stack(-1, b.hi, b.lo)
	keys := make([]*axle.Tensor, n)
	for i := range keys {
		keys[i] = all.Slice(0, i, i+1).Reshape(2)
	}
	return g.EndAll(keys)
}

// Fold returns a new key for each number, such as a step or an epoch, without making the keys before it.
// The number is a Go integer or an integer tensor. A tensor of shape S gives keys of shape [S... 2].
func Fold(key *axle.Tensor, number axle.Operand) *axle.Tensor {
	g := begin("random.Fold", key)
	t, ok := number.(*axle.Tensor)
	if ok {
		t = g.Use(t)
		g.Require(t.DType().IsInt(), axle.ErrDType, "the number is %v, not an integer", t.DType())
	} else if t = g.Own(axle.Full(g.device, axle.Int64, number)); t.Err() != nil {
		t = g.Own(axle.Full(g.device, axle.Uint64, number))
	}
	b := threefry(g.key, halves(t))
	return g.End(axle.Stack(-1, b.hi, b.lo))
}
