package conformance

import (
	"math"

	"github.com/axle/axle"
)

// input adds an input of the Go numbers that at returns. Integers wrap.
func (p *program) input(dt axle.DType, shape []int, at func(i int) any) *value {
	return p.add("", nil, p.machine.Generate(twin(dt), shape, at))
}

// vector adds an input of the given Go numbers.
func (p *program) vector(dt axle.DType, values ...any) *value {
	return p.input(dt, []int{len(values)}, func(i int) any { return values[i] })
}

// random adds an input of floats in (-2, 2), or of integers from the whole range.
func (p *program) random(dt axle.DType, shape ...int) *value {
	switch {
	case dt.IsFloat():
		return p.between(dt, -2, 2, shape...)
	case dt == axle.Bool:
		return p.indices(dt, 0, 2, shape...)
	}
	return p.input(dt, shape, func(int) any { return p.rng.Uint64() })
}

// number returns a random Go number for a dtype, more often small than large.
func (p *program) number(dt axle.DType) any {
	if dt.IsFloat() {
		return p.rng.NormFloat64() * 3
	}
	return int64(p.rng.Uint64()) >> (63 - p.rng.IntN(dt.Bits()))
}

// between adds an input of floats in (low, high).
func (p *program) between(dt axle.DType, low, high float64, shape ...int) *value {
	return p.input(dt, shape, func(int) any { return low + (high-low)*p.rng.Float64() })
}

// indices adds an input of whole numbers in [low, high).
func (p *program) indices(dt axle.DType, low, high int, shape ...int) *value {
	return p.input(dt, shape, func(int) any { return low + p.rng.IntN(high-low) })
}

// small adds an input of small whole numbers. Their sums and products do not round in any order,
// so one term that is lost or taken twice shows, however many there are.
func (p *program) small(dt axle.DType, shape ...int) *value { return p.indices(dt, -3, 4, shape...) }

// edges lists the values of a dtype at which an op is most likely to go wrong.
func edges(dt axle.DType) []any {
	if dt == axle.Bool {
		return []any{false, true}
	}
	if !dt.IsFloat() {
		top, bits := uint64(1)<<(dt.Bits()-1), dt.Bits()
		return []any{
			0, 1, 2, 3, 7, 100, -1, -2, -3, -7, -100, bits - 1, bits, bits + 1, 32, 64,
			top - 1, top, top + 1, top >> 1, uint64(1)<<(bits/2) + 1, uint64(0x9e3779b97f4a7c15),
		}
	}
	t := twin(dt)
	u, tiny := t.Roundoff(), t.SmallestNormal()
	all := []any{math.NaN()}
	for _, v := range []float64{
		0, 2 * u * tiny, tiny / 2, tiny, 1e-3, 0.5 - u/2, 0.5, 1 - u, 1, 1 + 2*u, 1.5, 2, 2.5, 3, 10.3, 77,
		1/(2*u) - 0.5, 1 / u, t.Largest(), math.Inf(1),
	} {
		all = append(all, v, -v)
	}
	return all
}

// pairs adds two inputs that hold every pair of the values.
func (p *program) pairs(dt axle.DType, values []any) (x, y *value) {
	n := len(values)
	return p.input(dt, []int{n * n}, func(i int) any { return values[i/n] }),
		p.input(dt, []int{n * n}, func(i int) any { return values[i%n] })
}

// awkwardShapes are empty, single, prime, one short of and one past a vector, a tile and a group, and of high rank.
var awkwardShapes = [][]int{
	{}, {0}, {1}, {2}, {7}, {8}, {17}, {31}, {257}, {1024}, {1025}, {4099}, {65537},
	{3, 0, 5}, {1, 1}, {13, 17}, {33, 65}, {64, 32}, {2, 1, 3, 2, 1, 2, 3, 2},
}
