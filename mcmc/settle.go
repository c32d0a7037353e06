package mcmc

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/axle/axle"
)

// Warm-up ends with two choices that need the final metric: a step size for all chains, and a least depth.

// poolStepSizes gives the chains their median step size, since one chain's estimate is noisy and a step
// that is a little too long diverges. A chain that is far from the median may be in another mode, and keeps its own.
func (s *sampler) poolStepSizes() error {
	steps, err := readFloats(nil, s.logStep)
	if err != nil {
		return err
	}
	median := middle(steps)
	for i, step := range steps {
		if math.Abs(step-median) < math.Ln2 {
			steps[i] = median
		}
	}
	s.replace(fields{&s.logStep}, tensors{fromFloats(s.device, s.DType, steps, s.Chains)})
	return nil
}

func middle(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// trialLength is that of each of the two blocks that try the step size and the depth, or 0 if warm-up is too short for that.
func (s *sampler) trialLength() int {
	const length, leastWarmup = 50, 600
	if s.Warmup < leastWarmup || s.rows < length {
		return 0
	}
	return length
}

// runTrials shortens the steps if they diverge, and otherwise tries doubling every trajectory once more.
// Among hundreds of parameters, the U-turn comes when most have turned, and the slowest then move
// by a random walk: twice the length takes them four times the squared distance.
// But a hierarchical scale may be slow for want of energy, which no length mends. So the gain is measured.
// The last block, of the given length, says which elements are slowest.
func (s *sampler) runTrials(ctx context.Context, lastLength int) error {
	const watched, slow, margin, cut = 4, 0.3, 1.2, 0.75
	before, err := s.measure(ctx, lastLength)
	if err != nil {
		return err
	}
	// The effective sample size of a draw, were the element an autoregression of order 1.
	ess := func(m movement, i int) float64 {
		jump := min(m.jumps[i]/before.variances[i], 2)
		return jump / (4 - jump)
	}
	elements := make([]int, s.Dim())
	for i := range elements {
		elements[i] = i
	}
	slices.SortStableFunc(elements, func(i, j int) int { return cmp.Compare(ess(before, i), ess(before, j)) })
	trial := func() (m movement, slowest float64, err error) {
		if err = s.runBlock(ctx, s.trialLength(), false, nil); err == nil {
			m, err = s.measure(ctx, s.trialLength())
		}
		if err != nil {
			return m, 0, err
		}
		slowest = math.Inf(1)
		for _, i := range elements[:min(watched, len(elements))] {
			slowest = min(slowest, ess(m, i))
		}
		return m, slowest, nil
	}

	usual, usualESS, err := trial()
	switch {
	case err != nil:
		return err
	case usual.diverged:
		s.shortenSteps(cut)
	case usualESS < slow && usual.depth+1 < s.MaxDepth:
		s.leastDepth = usual.depth + 1
	}
	longer, longerESS, err := trial()
	if longer.diverged && s.leastDepth == 0 {
		s.shortenSteps(cut)
	}
	cost := (1 + longer.steps/usual.steps) / 2 // of a run that is half warm-up
	if longer.diverged || !(longerESS > margin*cost*usualESS) {
		s.leastDepth = 0
	}
	return err
}

// divergences counts those among some transitions.
type divergences struct{ count, transitions int }

// countDivergences adds those of the last block, of count iterations, in which the step size was tuned.
// Steps that were much longer than the one that a chain settled on say nothing against it.
func (s *sampler) countDivergences(ctx context.Context, count int, d *divergences) error {
	records := s.records.Slice(0, 0, s.fitter.chains)
	defer records.Close()
	host, err := fetchFloats(ctx, records, s.logStep)
	if err != nil {
		return err
	}
	for chain := range s.fitter.chains {
		for record := range slices.Chunk(host[0][chain*s.rows*recordSize:][:count*recordSize], recordSize) {
			if record[atStepSize] <= 1.25*math.Exp(host[1][chain]) {
				d.count, d.transitions = d.count+int(record[atDivergent]), d.transitions+1
			}
		}
	}
	return nil
}

// shortenSteps answers divergences. Dual averaging cannot, since it tries long steps on purpose, and sees only their mean acceptance.
func (s *sampler) shortenSteps(factor float64) {
	s.replace(fields{&s.logStep}, tensors{s.logStep.Add(math.Log(factor))})
}

// movement describes a block of the chains that are pooled.
type movement struct {
	jumps, variances []float64 // of each element; a jump is the mean squared change in a transition
	steps            float64
	depth            int  // the median
	diverged         bool // more than rarely
}

// measure describes the last block, of count iterations.
func (s *sampler) measure(ctx context.Context, count int) (m movement, err error) {
	chains, dim := s.fitter.chains, s.Dim()
	some := tensors{s.draws.Slice(0, 0, chains), s.records.Slice(0, 0, chains)}
	defer axle.Close(some...)
	host, err := fetchFloats(ctx, some...)
	if err != nil {
		return m, err
	}
	draws, records := host[0], host[1]
	m.jumps, m.variances = make([]float64, dim), make([]float64, dim)
	means, n := make([]float64, dim), float64(chains*count)
	var depths []float64
	divergent := 0.0
	for chain := range chains {
		for row := chain * s.rows; row < chain*s.rows+count; row++ {
			record, previous := records[row*recordSize:], draws[max(row-1, chain*s.rows)*dim:]
			m.steps, divergent, depths = m.steps+record[atSteps], divergent+record[atDivergent], append(depths, record[atDepth])
			for i, x := range draws[row*dim:][:dim] {
				jump, offset := x-previous[i], x-draws[i]
				m.jumps[i] += jump * jump / n
				means[i] += offset / n
				m.variances[i] += offset * offset / n
			}
		}
	}
	for i, mean := range means {
		m.variances[i] -= mean * mean
	}
	m.depth, m.diverged = int(middle(depths)), divergent > n/250
	return m, nil
}
