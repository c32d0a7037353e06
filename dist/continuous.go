package dist

import (
	"math"

	"github.com/axle/axle"
)

// located makes a family of a standard density, given without its constant, and of draws from that.
func located(name string, loc, scale parameter, constant float64, kernel func(z term) term, draw func(*sampler) term) Distribution {
	return Distribution{
		name: name, params: []parameter{loc, scale},
		logProb: func(x term, p []term) term { return kernel(x.sub(p[0]).div(p[1])).sub(p[1].log().plus(-constant)) },
		sample:  func(s *sampler, p []term) term { return draw(s).mul(p[1]).add(p[0]) },
	}
}

func normalKernel(z term) term { return z.square().scale(-0.5) }
func cauchyKernel(z term) term { return log1pSquare(z, number(-1)) }

// Normal has mean mu and standard deviation sigma.
func Normal(mu, sigma axle.Operand) Distribution {
	return located("Normal", scalar("mu", mu, finite), scalar("sigma", sigma, positive), -logSqrtTwoPi, normalKernel, (*sampler).normal)
}

// Cauchy has median loc and quartiles at loc ± scale.
func Cauchy(loc, scale axle.Operand) Distribution {
	return located("Cauchy", scalar("loc", loc, finite), scalar("scale", scale, positive), -logPi, cauchyKernel, (*sampler).cauchy)
}

// Laplace has a density that falls as exp(-|x - loc| / scale).
func Laplace(loc, scale axle.Operand) Distribution {
	return located("Laplace", scalar("loc", loc, finite), scalar("scale", scale, positive), -math.Ln2,
		func(z term) term { return z.abs().neg() },
		func(s *sampler) term { return s.exponential().sub(s.exponential()) })
}

// Logistic has the distribution function Sigmoid((x - loc) / scale).
func Logistic(loc, scale axle.Operand) Distribution {
	return located("Logistic", scalar("loc", loc, finite), scalar("scale", scale, positive), 0,
		func(z term) term {
			z = negativeSide(z)
			return z.sub(z.softplus().scale(2))
		},
		func(s *sampler) term { return s.exponential().div(s.exponential()).log() })
}

// negativeSide is -|z|, but with a slope at 0, so that a smooth function of it has the right derivatives there.
func negativeSide(z term) term { return zero.less(z).pick(z.neg(), z) }

// StudentT has nu degrees of freedom, and is shifted by mu and scaled by sigma.
func StudentT(nu, mu, sigma axle.Operand) Distribution {
	return Distribution{
		name: "StudentT", params: []parameter{scalar("nu", nu, positive), scalar("mu", mu, finite), scalar("sigma", sigma, positive)},
		logProb: func(x term, p []term) term {
			nu, mu, sigma := p[0], p[1], p[2]
			constant := logRising(nu.scale(0.5), half).plus(-logSqrtTwoPi).sub(sigma.log())
			return log1pSquare(x.sub(mu).div(sigma.mul(nu.sqrt())), nu.plus(1).scale(-0.5)).add(constant)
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
		name: "Uniform", params: []parameter{scalar("lo", lo, finite), scalar("hi", hi, finite)}, interval: true,
		logProb: func(x term, p []term) term {
			flat := x.equal(x).pick(positive.guard(p[1].sub(p[0])).log().neg(), x) // a NaN stays one
			return x.less(p[0]).or(p[1].less(x)).and(p[0].less(p[1])).pick(never, flat)
		},
		sample: func(s *sampler, p []term) term { return s.uniform().mul(positive.guard(p[1].sub(p[0]))).add(p[0]) },
	}
}

// Beta has a density in proportion to x^(a-1) (1-x)^(b-1), from 0 to 1.
func Beta(a, b axle.Operand) Distribution {
	return Distribution{
		name: "Beta", params: []parameter{scalar("a", a, positive), scalar("b", b, positive)},
		logProb: func(x term, p []term) term {
			a, b := p[0], p[1]
			constant := a.add(b).lgamma().sub(a.lgamma()).sub(b.lgamma())
			return excluding(probability.excludes(x), x, half, func(x term) term {
				return x.equal(x).pick(logPower(x, a.plus(-1)).add(logComplementPower(x, b.plus(-1))).add(constant), x)
			})
		},
		sample: func(s *sampler, p []term) term { return tensor(s.logGamma(p[0]).sub(s.logGamma(p[1])).t.Sigmoid()) },
	}
}
