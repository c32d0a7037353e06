package dist

import (
	"math"

	"github.com/axle/axle"
)

// folded makes a family on the positive numbers of a standard density, given without its constant,
// of its probability within z of 0 and its log probability beyond z, and of draws from it.
func folded(name string, scale parameter, constant float64, kernel, inside, beyond func(z term) term, draw func(*sampler) term) Distribution {
	return Distribution{
		name: name, params: []parameter{scale},
		logProb: func(x term, p []term) term {
			return excluding(x.less(zero), x, zero, func(x term) term { return kernel(x.div(p[0])).sub(p[0].log().plus(-math.Ln2 - constant)) })
		},
		tails: func(x term, p []term) tails {
			return onPositives(x, func(x term) tails {
				z := x.div(p[0])
				high := one.less(z)
				return fromOne(high, high.pick(beyond(z).plus(math.Ln2), inside(z).log()))
			})
		},
		sample: func(s *sampler, p []term) term { return draw(s).abs().mul(p[0]) },
	}
}

// HalfNormal is the absolute value of Normal(0, sigma).
func HalfNormal(sigma axle.Operand) Distribution {
	return folded("HalfNormal", scalar("sigma", sigma, positive), -logSqrtTwoPi, normalKernel, normalInside, normalBeyond, (*sampler).normal)
}

// HalfCauchy is the absolute value of Cauchy(0, scale).
func HalfCauchy(scale axle.Operand) Distribution {
	return folded("HalfCauchy", scalar("scale", scale, positive), -logPi, cauchyKernel, cauchyInside, cauchyBeyond, (*sampler).cauchy)
}

// Exponential has mean 1/rate.
func Exponential(rate axle.Operand) Distribution {
	return Distribution{
		name: "Exponential", params: []parameter{scalar("rate", rate, positive)},
		logProb: func(x term, p []term) term {
			return excluding(x.less(zero), x, zero, func(x term) term { return p[0].log().sub(x.mul(p[0])) })
		},
		tails: func(x term, p []term) tails {
			return onPositives(x, func(x term) tails { return hazardTails(x.log().add(p[0].log())) })
		},
		sample: func(s *sampler, p []term) term { return s.exponential().div(p[0]) },
	}
}

// belowZero and upToZero are what is outside a support. Both count +Inf, where a formula would give Inf - Inf.
func belowZero(x term) test { return x.less(zero).or(x.equal(infinity)) }
func upToZero(x term) test  { return belowZero(x).or(x.equal(zero)) }

// LogNormal is the exponential of Normal(mu, sigma).
func LogNormal(mu, sigma axle.Operand) Distribution {
	normal := Normal(mu, sigma)
	return Distribution{
		name: "LogNormal", params: normal.params,
		logProb: func(x term, p []term) term {
			return excluding(upToZero(x), x, one, func(x term) term {
				y := x.log()
				return normal.logProb(y, p).sub(y)
			})
		},
		tails: func(x term, p []term) tails {
			return onPositives(x, func(x term) tails { return normal.tails(x.log(), p) })
		},
		sample: func(s *sampler, p []term) term { return normal.sample(s, p).exp() },
	}
}

func gammaDensity(x, shape, rate term) term {
	plain := logPower(x, shape.plus(-1)).sub(x.mul(rate)).add(shape.mul(rate.log()).sub(shape.lgamma()))
	return unlessLarge(shape, x.equal(zero), x, plain, func(x term) term {
		return gammaFront(shape, x.log().add(rate.log()), x.mul(rate).sub(shape)).sub(x.log())
	})
}

// Gamma has mean shape/rate and variance shape/rate².
func Gamma(shape, rate axle.Operand) Distribution {
	return Distribution{
		name: "Gamma", wideTails: true, params: []parameter{scalar("shape", shape, positive), scalar("rate", rate, positive)},
		logProb: func(x term, p []term) term {
			return excluding(belowZero(x), x, one, func(x term) term {
				return vanishing(x.equal(zero).and(p[1].equal(p[1])), p[0].plus(-1), x, func(x term) term { return gammaDensity(x, p[0], p[1]) })
			})
		},
		tails: func(x term, p []term) tails {
			return onPositives(x, func(x term) tails { return gammaTails(p[0], x.mul(p[1]), x.log().add(p[1].log())) })
		},
		sample: func(s *sampler, p []term) term { return s.logGamma(p[0]).exp().div(p[1]) },
	}
}

// InverseGamma is the reciprocal of Gamma(shape, scale).
func InverseGamma(shape, scale axle.Operand) Distribution {
	return Distribution{
		name: "InverseGamma", wideTails: true, params: []parameter{scalar("shape", shape, positive), scalar("scale", scale, positive)},
		logProb: func(x term, p []term) term {
			shape, scale := p[0], p[1]
			return excluding(upToZero(x), x, one, func(x term) term {
				return gammaFront(shape, scale.log().sub(x.log()), scale.div(x).sub(shape)).sub(x.log())
			})
		},
		tails: func(x term, p []term) tails {
			return onPositives(x, func(x term) tails { return gammaTails(p[0], p[1].div(x), p[1].log().sub(x.log())).swapped() })
		},
		sample: func(s *sampler, p []term) term { return s.logGamma(p[0]).neg().exp().mul(p[1]) },
	}
}

func weibullDensity(x, shape, scale term) term {
	edge, logScale := x.equal(zero), scale.log()
	// log(x) must stay out of the value at 0, which is finite only with a shape of 1, and out of its gradient.
	logZ := edge.pick(zero, edge.pick(one, x).log().sub(logScale))
	hazard := edge.pick(x.div(scale), logZ.mul(shape).exp())
	density := logZ.mul(shape.plus(-1)).sub(hazard).add(shape.log().sub(logScale))
	return vanishing(edge.and(scale.equal(scale)), shape.plus(-1), x, func(term) term { return density })
}

// Weibull exceeds x with probability exp(-(x/scale)^shape).
func Weibull(shape, scale axle.Operand) Distribution {
	return Distribution{
		name: "Weibull", params: []parameter{scalar("shape", shape, positive), scalar("scale", scale, positive)},
		logProb: func(x term, p []term) term {
			return excluding(belowZero(x), x, p[1], func(x term) term { return weibullDensity(x, p[0], p[1]) })
		},
		tails: func(x term, p []term) tails {
			return onPositives(x, func(x term) tails { return hazardTails(x.log().sub(p[1].log()).mul(p[0])) })
		},
		sample: func(s *sampler, p []term) term { return s.exponential().log().div(p[0]).exp().mul(p[1]) },
	}
}
