package plan

import "github.com/axle/axle/internal/compile/kernel"

// softmax turns the lane's products into weights, and fades its sums to match.
func (g *gpuAttention) softmax(from kernel.Value, dots []kernel.Value) (weights []kernel.Value) {
	b, e, columns := g.b, g.emitter, g.wide/g.across
	scores := make([]kernel.Value, len(dots))
	for j := range g.ownKeys {
		key := g.ownKey(from, j)
		for i, row := range g.own {
			scores[i*g.ownKeys+j] = b.Var(g.scoreAt(e, g.at.batch, row.at[0], key.at[0], kernel.None, dots[i*g.ownKeys+j]))
		}
	}
	b.If(g.less(g.at.to, g.add(from, g.fixed(g.width()))), func() {
		keys := g.sub(g.at.to, from)
		for at, score := range scores {
			first, offset := g.products.ownKey(at % g.ownKeys)
			b.Set(score, b.Select(g.less(g.fixed(offset), g.sub(keys, first)), b.Get(score), g.lowest(e)))
		}
	})
	greater, weigh := g.products.softmaxOps()
	for i := range g.own {
		r, own := running{g.peak[i], g.total[i], g.weighted[i*columns:][:columns]}, g.getAll(scores[i*g.ownKeys:][:g.ownKeys])
		peak := g.highest(greater, r.peakWith(e, greater, own), g.apart, g.apart*g.across)
		weights = append(weights, g.advance(e, r, peak, own, weigh)...)
	}
	return weights
}

// running is the variables that a lane keeps for a row.
type running struct {
	peak, total kernel.Value
	sums        []kernel.Value
}

func (r running) peakWith(e *emitter, greater kernel.Op, scores []kernel.Value) kernel.Value {
	peak := e.b.Get(r.peak)
	for _, score := range scores {
		peak = e.b.Op(greater, score, peak)
	}
	return peak
}

// weigher is attending.weigh, or what stands in for it.
type weigher func(e *emitter, score, shift kernel.Value) (inTotal, inSums kernel.Value)

// advance returns the weights of a row's next scores, and brings all but their values into r.
func (a *attending) advance(e *emitter, r running, peak kernel.Value, scores []kernel.Value, weigh weigher) (weights []kernel.Value) {
	shift, total := a.raise(e, r, peak), e.literal(a.sumType, 0)
	for _, score := range scores {
		inTotal, inSums := weigh(e, score, shift)
		total, weights = e.add(total, inTotal), append(weights, inSums)
	}
	e.b.Set(r.total, e.add(e.b.Get(r.total), total))
	return weights
}

// raise makes r relative to a new peak, and returns the shift that goes with that.
func (a *attending) raise(e *emitter, r running, peak kernel.Value) kernel.Value {
	b, shift := e.b, a.shiftFor(e, peak)
	inTotal, inSums := a.weigh(e, b.Get(r.peak), shift)
	b.Set(r.peak, peak)
	b.Set(r.total, e.mul(b.Get(r.total), inTotal))
	for _, sum := range r.sums {
		b.Set(sum, e.mul(b.Get(sum), inSums))
	}
	return shift
}
