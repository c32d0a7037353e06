package mathtest

import (
	"math"
	"math/big"
	"sync"
)

// The functions here use textbook series in math/big, and share neither method nor constants with package mathlib.

const (
	precision = 160
	piBits    = 1400 // enough to reduce the largest float64
)

type number = *big.Float

func fresh() number            { return new(big.Float).SetPrec(precision) }
func num(x float64) number     { return fresh().SetFloat64(x) }
func add(x, y number) number   { return fresh().Add(x, y) }
func sub(x, y number) number   { return fresh().Sub(x, y) }
func mul(x, y number) number   { return fresh().Mul(x, y) }
func quo(x, y number) number   { return fresh().Quo(x, y) }
func neg(x number) number      { return fresh().Neg(x) }
func abs(x number) number      { return fresh().Abs(x) }
func nearest(x number) float64 { f, _ := x.Float64(); return f }

// series sums the terms first, first*x*ratio(1), ..., where ratio is a fraction of small integers.
func series(first, x number, ratio func(n int64) (top, bottom int64)) number {
	sum, term, integer := new(big.Float).Copy(first), new(big.Float).Copy(first), new(big.Float)
	for n := int64(1); term.Sign() != 0 && term.MantExp(nil) > sum.MantExp(nil)-int(first.Prec()); n++ {
		top, bottom := ratio(n)
		term.Mul(term, x)
		term.Mul(term, integer.SetInt64(top))
		term.Quo(term, integer.SetInt64(bottom))
		sum.Add(sum, term)
	}
	return sum
}

func oddPowers(n int64) (top, bottom int64) { return 2*n - 1, 2*n + 1 }

func twiceAtanh(x number) number { return series(add(x, x), mul(x, x), oddPowers) }

var ln2 = sync.OnceValue(func() number { return twiceAtanh(quo(num(1), num(3))) })

// pi is 16 atan(1/5) - 4 atan(1/239).
var pi = sync.OnceValue(func() number {
	long := func() number { return new(big.Float).SetPrec(piBits) }
	atan := func(factor, n float64) number {
		return series(long().Quo(num(factor), num(n)), long().Quo(num(-1), num(n*n)), oddPowers)
	}
	return long().Sub(atan(16, 5), atan(4, 239))
})

func expm1(x number) number {
	if math.Abs(nearest(x)) > 0.5 {
		return sub(exp(x), num(1))
	}
	return series(x, x, func(n int64) (int64, int64) { return 1, n + 1 })
}

// exp saturates far outside the range of float64.
func exp(x number) number {
	f := nearest(x)
	if math.Abs(f) > 2000 {
		return exp(num(math.Copysign(2000, f)))
	}
	n := math.Round(f / math.Ln2)
	return fresh().SetMantExp(add(expm1(sub(x, mul(num(n), ln2()))), num(1)), int(n))
}

func log(x number) number {
	k := mul(x, num(math.Sqrt2/2)).MantExp(nil)
	return add(mul(num(float64(k)), ln2()), log1p(sub(fresh().SetMantExp(x, -k), num(1))))
}

func log1p(x number) number {
	if math.Abs(nearest(x)) > 0.5 {
		return log(add(x, num(1)))
	}
	return twiceAtanh(quo(x, add(x, num(2))))
}

// withinTurn is x less a whole number of turns.
func withinTurn(x number) number {
	turn := new(big.Float).SetMantExp(pi(), 1)
	whole, _ := new(big.Float).Quo(x, turn).Int(nil)
	return sub(x, turn.Mul(turn, new(big.Float).SetInt(whole)))
}

func sin(x number) number {
	r := withinTurn(x)
	return series(r, mul(r, r), func(n int64) (int64, int64) { return -1, 2 * n * (2*n + 1) })
}

func cos(x number) number {
	r := withinTurn(x)
	return series(num(1), mul(r, r), func(n int64) (int64, int64) { return -1, 2 * n * (2*n - 1) })
}

func tanh(x number) number {
	t := expm1(add(x, x))
	return quo(t, add(t, num(2)))
}

func sigmoid(x number) number { return quo(num(1), add(num(1), exp(neg(x)))) }

func softplus(x number) number {
	if x.Sign() > 0 {
		return add(x, softplus(neg(x)))
	}
	return log1p(exp(x))
}

func rsqrt(x number) number { return quo(num(1), fresh().Sqrt(x)) }

func erf(x number) number {
	if math.Abs(nearest(x)) > 8 {
		return num(float64(x.Sign()))
	}
	z := mul(x, x)
	sum := series(add(x, x), z, func(n int64) (int64, int64) { return 2, 2*n + 1 })
	return mul(mul(sum, exp(neg(z))), rsqrt(pi()))
}

func pow(x, y number) number {
	z := exp(mul(y, log(abs(x))))
	if x.Sign() < 0 && !mul(y, num(0.5)).IsInt() {
		return neg(z)
	}
	return z
}

// bernoulli holds B₂, B₄, ..., by the Akiyama-Tanigawa triangle.
var bernoulli = sync.OnceValue(func() (even []number) {
	var row []*big.Rat
	for m := range int64(33) {
		row = append(row, big.NewRat(1, m+1))
		for j := m; j > 0; j-- {
			row[j-1].Sub(row[j-1], row[j]).Mul(row[j-1], big.NewRat(j, 1))
		}
		if m > 0 && m%2 == 0 {
			even = append(even, fresh().SetRat(row[0]))
		}
	}
	return even
})

// stepUp calls visit on x, x+1, ... and returns the first of them at which the asymptotic series are good to 120 bits.
func stepUp(x number, visit func(number)) number {
	for ; nearest(x) < 30; x = add(x, num(1)) {
		visit(x)
	}
	return x
}

// bernoulliSum is the sum of B_n / (divisor(n) x^n) over even n.
func bernoulliSum(x number, divisor func(n float64) float64) number {
	sum, power := num(0), num(1)
	for i, b := range bernoulli() {
		power = mul(power, mul(x, x))
		sum = add(sum, quo(b, mul(power, num(divisor(float64(2*i+2))))))
	}
	return sum
}

func lgamma(x number) number {
	if x.Sign() < 0 {
		return sub(log(abs(quo(pi(), sin(mul(pi(), x))))), lgamma(sub(num(1), x)))
	}
	if f := nearest(x); x.IsInt() && f <= 2 {
		return num(0)
	}
	product := num(1)
	x = stepUp(x, func(z number) { product = mul(product, z) })
	sum := add(sub(mul(sub(x, num(0.5)), log(x)), x), mul(x, bernoulliSum(x, func(n float64) float64 { return n * (n - 1) })))
	return add(sum, log(quo(fresh().Sqrt(add(pi(), pi())), product)))
}

func digamma(x number) number {
	if x.Sign() < 0 {
		angle := mul(pi(), x)
		return sub(digamma(sub(num(1), x)), quo(mul(pi(), cos(angle)), sin(angle)))
	}
	sum := num(0)
	x = stepUp(x, func(z number) { sum = add(sum, quo(num(1), z)) })
	return sub(log(x), add(add(sum, quo(num(0.5), x)), bernoulliSum(x, func(n float64) float64 { return n })))
}

func trigamma(x number) number {
	if x.Sign() < 0 {
		pole := quo(pi(), sin(mul(pi(), x)))
		return sub(mul(pole, pole), trigamma(sub(num(1), x)))
	}
	sum := num(0)
	x = stepUp(x, func(z number) { sum = add(sum, quo(num(1), mul(z, z))) })
	return add(sum, quo(add(add(num(1), quo(num(0.5), x)), bernoulliSum(x, func(float64) float64 { return 1 })), x))
}
