package random

import (
	"math"
	"math/bits"

	"github.com/axle/axle"
)

// Permutation returns 0 to n-1 in a random order, as Int64. Take with it shuffles a tensor.
//
// It is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012). Each element's value is computed from
// its position alone, so it needs no sort and no memory but the result.
func Permutation(key *axle.Tensor, n int) *axle.Tensor {
	g := begin("random.Permutation", key)
	if !g.Require(n >= 0 && n <= math.MaxUint32, axle.ErrShape, "the length %d is not within 0 to 2^32-1", n) {
		return g.End(nil)
	}
	// A round leaves the distance between two values as it is half the time. After this many,
	// the chance that any of the n²/2 pairs has always kept its distance is 2^-21.
	rounds := []int{2*bits.Len(uint(n)) + 20}
	pivots, salts := g.below(uint64(max(n, 1)), rounds).Cast(axle.Uint32), g.draw(2, rounds).uint32()

	x := g.Own(axle.Arange(g.device, axle.Uint32, n))
	for r := range rounds[0] {
		pivot, salt := pivots.Slice(0, r, r+1), salts.Slice(0, r, r+1)
		// x and its partner sum to the pivot, modulo n. Both toss the same coin, and so swap or stay together.
		partner := pivot.Sub(x)
		partner = axle.Where(x.Greater(pivot), partner.Add(n), partner)
		x = axle.Where(coin(x.Maximum(partner).Xor(salt)), partner, x)
	}
	return g.endDraw(x.Cast(axle.Int64))
}

// coin is the top bit of MurmurHash3's finaliser, which takes a twentieth of Threefry's work.
func coin(x *axle.Tensor) *axle.Tensor {
	x = x.Xor(x.ShiftRight(16)).Mul(uint32(0x85ebca6b))
	x = x.Xor(x.ShiftRight(13)).Mul(uint32(0xc2b2ae35))
	return x.Bitcast(axle.Int32).Less(0)
}
