package cpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/ints"
)

// In decoding, a few rows meet many keys, so copying the keys would take as long as using them.
// Q·Kᵀ then has its lanes along the features:
//
//	for each vector's worth of keys:
//		for each few of them: multiply-add along the features, in place
//		reduce the sums over their lanes by a tree that leaves one key in each lane

// dotsInPlace is dots for keys that are read where they lie.
func (a *attention) dotsInPlace(panel, from, keys kernel.Value) {
	b := a.B
	together := min(a.lanes, a.t.hw.Registers/2/ints.CeilPow2(a.height)) // keys
	a.each(keys, a.lanes, func(left kernel.Value) {
		// dots gives each row a vector in which each of n keys has one lane in n, to be summed.
		var dots func(first, n int) []kernel.Value
		sums := make([][]kernel.Value, a.lanes)
		dots = func(first, n int) []kernel.Value {
			if n == together {
				copy(sums[first:], a.multiplyInPlace(panel, a.Add(a.Add(from, left), a.Fixed(first)), n))
			}
			if n == 1 {
				return sums[first]
			}
			xs, ys := dots(first, n/2), dots(first+n/2, n/2)
			low := a.Equal(b.Op(kernel.And, a.Lane(), a.Fixed(n/2)), a.Fixed(0))
			for i, x := range xs {
				xs[i] = a.Add(b.Select(low, x, ys[i]), b.ShuffleXor(b.Select(low, ys[i], x), n/2))
			}
			return xs
		}
		for i, x := range dots(0, a.lanes) {
			a.setVector(a.weights, a.Add(left, a.Fixed(i*tileKeys)), x)
		}
	})
}

// multiplyInPlace returns, for n keys and each row of a panel, a vector whose lanes add up to their dot product.
func (a *attention) multiplyInPlace(panel, first kernel.Value, n int) (products [][]kernel.Value) {
	sums := a.ZeroSums(a.SumType, n*a.height)
	a.along(a.Features, a.deep, func(f kernel.Value, feature *index.Index, guard kernel.Value) {
		queries := make([]kernel.Value, a.height)
		for i := range queries {
			queries[i] = a.getVector(a.queries, a.Add(a.offset(panel, a.deep, f), a.Fixed(i*a.deep)))
		}
		for j := range n {
			k := a.OrZero(guard, a.ReadKey(a.Emitter, a.block.Batch, a.keyAt(first, j), feature, guard))
			for i, q := range queries {
				a.AddProduct(sums[j*a.height+i], q, k)
			}
		}
	})
	return slices.Collect(slices.Chunk(a.GetAll(sums), a.height))
}
