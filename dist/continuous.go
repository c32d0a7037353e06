package dist

import (
	"math"

	"github.com/axle/axle"
)

// located makes a family of a standard density, given without its constant, of its log probability beyond z, and of draws from it.
func located(name string, loc, scale parameter, constant float64, kernel, beyond func(z term) term, draw func(*sampler) term) Distribution {
	return Distribution{
		name: name, params: []parameter{loc, scale},
		logProb: func(x term, p []term) term { return kernel(x.sub(p[0]).div(p[1])).sub(p[1].log().plus(-constant)) },
		tails: func(x term, p []term) tails {
			return onReals(x, func(x term) tails { return symmetric(x.sub(p[0]).div(p[1]), beyond) })
		},
		sample: func(s *sampler, p []term) term { return draw(s).mul(p[1]).add(p[0]) },
	}
}

func normalKernel(z term) term { return z.square().scale(-0.5) }
func cauchyKernel(z term) term { return log1pSquare(z, number(-1)) }

// Normal has mean mu and standard deviation sigma.
func Normal(mu, sigma axle.Operand) Distribution {
	return located("Normal", scalar("mu", mu, finite), scalar("sigma", sigma, positive), -logSqrtTwoPi, normalKernel, normalBeyond, (*sampler).normal)
}

// Cauchy has median loc and quartiles at loc ± scale.
func Cauchy(loc, scale axle.Operand) Distribution {
	return located("Cauchy", scalar("loc", loc, finite), scalar("scale", scale, positive), -logPi, cauchyKernel, cauchyBeyond, (*sampler).cauchy)
}

// Laplace has a density that falls as exp(-|x - loc| / scale).
func Laplace(loc, scale axle.Operand) Distribution {
	return located("Laplace", scalar("loc", loc, finite), scalar("scale", scale, positive), -math.Ln2,
		func(z term) term { return z.abs().neg() }, laplaceBeyond,
		func(s *sampler) term { return s.exponential().sub(s.exponential()) })
}

// Logistic has the distribution function Sigmoid((x - loc) / scale).
func Logistic(loc, scale axle.Operand) Distribution {
	return located("Logistic", scalar("loc", loc, finite), scalar("scale", scale, positive), 0,
		func(z term) term {
			z = negativeSide(z)
			return z.sub(z.softplus().scale(2))
		}, logisticBeyond,
		func(s *sampler) term { return s.exponential().div(s.exponential()).log() })
}

// negativeSide is -|z|, but with a slope at 0, so that a smooth function of it has the right derivatives there.
func negativeSide(z term) term { return zero.less(z).pick(z.neg(), z) }

// studentPeak is the standard log density at 0.
func studentPeak(nu term) term { return logRising(nu.scale(0.5), half).plus(-logSqrtTwoPi) }

// StudentT has nu degrees of freedom, and is shifted by mu and scaled by sigma.
func StudentT(nu, mu, sigma axle.Operand) Distribution {
	return Distribution{
		name: "StudentT", wideTails: true, params: []parameter{scalar("nu", nu, positive), scalar("mu", mu, finite), scalar("sigma", sigma, positive)},
		logProb: func(x term, p []term) term {
			nu, mu, sigma := p[0], p[1], p[2]
			constant := studentPeak(nu).sub(sigma.log())
			return log1pSquare(x.sub(mu).div(sigma.mul(nu.sqrt())), nu.plus(1).scale(-0.5)).add(constant)
		},
		tails: func(x term, p []term) tails {
			return onReals(x, func(x term) tails {
				return symmetric(x.sub(p[1]).div(p[2]), func(z term) term { return studentBeyond(p[0], z) })
			})
		},
		sample: func(s *sampler, p []term) term {
			shape := p[0].scale(0.5)
			return shape.log().sub(s.logGamma(shape)).scale(0.5).exp().mul(s.normal()).mul(p[2]).add(p[1])
		},
	}
}

// Uniform is flat from lo to hi, both included.
func Uniform(lo, hi axle.Operand) Distribution {
	return Distribution{
		name: "Uniform", params: []parameter{scalar("lo", lo, finite), scalar("hi", hi, finite)},
		check: func(c *call, p []term) { c.requireInterval(p[0], p[1]) },
		logProb: func(x term, p []term) term {
			flat := x.equal(x).pick(positive.guard(p[1].sub(p[0])).log().neg(), x) // a NaN stays one
			return x.less(p[0]).or(p[1].less(x)).and(p[0].less(p[1])).pick(never, flat)
		},
		tails: func(x term, p []term) tails {
			lo, hi := p[0], p[1]
			valid := lo.less(hi)
			return within(x.atMost(lo).and(valid), hi.atMost(x).and(valid), x, lo.add(hi).scale(0.5), func(x term) tails {
				high := hi.sub(x).less(x.sub(lo))
				return fromOne(high, high.pick(hi.sub(x), x.sub(lo)).div(positive.guard(hi.sub(lo))).log())
			})
		},
		sample: func(s *sampler, p []term) term { return s.uniform().mul(positive.guard(p[1].sub(p[0]))).add(p[0]) },
	}
}

func betaDensity(x, a, b term) term {
	plain := x.equal(x).pick(logPower(x, a.plus(-1)).add(logComplementPower(x, b.plus(-1))).sub(logBeta(a, b)), x)
	return unlessLarge(a.add(b), x.equal(zero).or(x.equal(one)), x, plain, func(x term) term {
		return betaFront(a, b, logOdds(x)).sub(x.log()).sub(x.neg().log1p())
	})
}

// Beta has a density in proportion to x^(a-1) (1-x)^(b-1), from 0 to 1.
func Beta(a, b axle.Operand) Distribution {
	return Distribution{
		name: "Beta", wideTails: true, params: []parameter{scalar("a", a, positive), scalar("b", b, positive)},
		logProb: func(x term, p []term) term {
			a, b := p[0], p[1]
			return excluding(probability.excludes(x), x, half, func(x term) term {
				return vanishing(x.equal(zero).and(b.equal(b)), a.plus(-1), x, func(x term) term {
					return vanishing(x.equal(one).and(a.equal(a)), b.plus(-1), x, func(x term) term { return betaDensity(x, a, b) })
				})
			})
		},
		tails: func(x term, p []term) tails {
			return within(x.atMost(zero), one.atMost(x), x, half, func(x term) tails { return betaTails(p[0], p[1], logOdds(x)) })
		},
		sample: func(s *sampler, p []term) term { return tensor(s.logGamma(p[0]).sub(s.logGamma(p[1])).t.Sigmoid()) },
	}
}
