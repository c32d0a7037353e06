package mcmc

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/multicore"
)

// Stat summarises the draws of one element of a variable, over all chains. The diagnostics are those of
// Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), as Stan and ArviZ compute them.
//
// What cannot be computed is NaN: everything if a draw is NaN, the diagnostics with fewer than four draws
// in a chain, and the RHat of a constant.
type Stat struct {
	Name string // counted from 1, as in Stan: "mu", "z[1]", "m[1,2]"

	Mean, SD        float64
	Q5, Median, Q95 float64

	MCSE    float64 // the Monte Carlo standard error of Mean
	MCSESD  float64 // and of SD
	ESSBulk float64 // the effective sample size for the centre of the distribution
	ESSTail float64 // and for Q5 and Q95
	RHat    float64 // rank-normalised split R-hat; above 1.01, the chains disagree

	_ struct{}
}

// Summary has a Stat for each element of each variable, in the order of Names and then row-major.
func (r *Result) Summary() []Stat {
	r.summarised.Do(func() {
		columns := r.columns()
		r.summary = make([]Stat, len(columns))
		scores := normalScores(r.Chains * (r.Draws / 2) * 2)
		multicore.Workers(len(columns), func() func(int) {
			s := &summariser{chains: r.Chains, draws: r.Draws, ranker: ranker{scores: scores}}
			return func(i int) { r.summary[i] = s.summarise(columns[i]) }
		})
	})
	return slices.Clone(r.summary)
}

// Summarize is Summary for one quantity's draws from any sampler. Chains are cut to the length of the shortest.
func Summarize(name string, chains [][]float64) Stat {
	r := Result{Chains: len(chains), variables: []variable{{name: name, values: chains}}}
	if len(chains) > 0 {
		r.Draws = len(slices.MinFunc(chains, func(x, y []float64) int { return len(x) - len(y) }))
	}
	return r.Summary()[0]
}

// summariser keeps its memory from one column to the next.
type summariser struct {
	chains, draws int
	x, work       []float64
	ranker
	correlator
}

const fewestDraws = 4 // for diagnostics: each half of a chain needs a variance

func (s *summariser) summarise(c column) Stat {
	nan := math.NaN()
	stat := Stat{Name: c.label(), Mean: nan, SD: nan, Q5: nan, Median: nan, Q95: nan, MCSE: nan, MCSESD: nan, ESSBulk: nan, ESSTail: nan, RHat: nan}
	x, half := s.split(c), s.draws/2
	if len(x) == 0 || slices.ContainsFunc(x, math.IsNaN) {
		return stat
	}
	mean, variance := moments(x)
	sorted := s.sort(x)
	stat.Mean, stat.SD = mean, math.Sqrt(variance)
	stat.Q5, stat.Median, stat.Q95 = quantile(sorted, 0.05), quantile(sorted, 0.5), quantile(sorted, 0.95)
	if s.draws < fewestDraws {
		return stat
	}

	s.work = resize(s.work, len(x))
	for i, v := range x {
		s.work[i] = (v - mean) * (v - mean)
	}
	square, spread := moments(s.work)
	spread *= 1 - 1/float64(len(x))
	x = x[:2*s.chains*half]
	stat.MCSESD = math.Sqrt(spread / s.ess(s.work[:len(x)], half) / max(4*square, math.SmallestNonzeroFloat64))

	sorted = slices.DeleteFunc(sorted, func(d draw) bool { return d.at >= len(x) })
	s.work = append(s.work[:0], x...)
	stat.MCSE = stat.SD / math.Sqrt(s.ess(s.work, half))

	stat.ESSTail = math.Inf(1)
	for _, q := range []float64{stat.Q5, stat.Q95} {
		for i, v := range x {
			s.work[i] = 0
			if v <= q {
				s.work[i] = 1
			}
		}
		stat.ESSTail = min(stat.ESSTail, s.ess(s.work, half))
	}

	s.normalise(s.work, sorted)
	stat.RHat = rHat(s.work, half)
	stat.ESSBulk = s.ess(s.work, half)
	s.normalise(s.work, s.fold(sorted))
	if spread := rHat(s.work, half); spread > stat.RHat {
		stat.RHat = spread
	}
	return stat
}

// split returns the halves of each chain in turn, and after them the middle draws of chains of odd length.
func (s *summariser) split(c column) []float64 {
	s.x = resize(s.x, s.chains*s.draws)
	half, odd := s.draws/2, s.draws%2
	for chain := range s.chains {
		c.read(s.x[2*chain*half:][:half], chain, 0)
		c.read(s.x[(2*chain+1)*half:][:half], chain, half+odd)
		c.read(s.x[2*s.chains*half+chain*odd:][:odd], chain, half)
	}
	return s.x
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// moments returns the mean and the unbiased variance. Those of a constant are exact.
func moments(x []float64) (mean, variance float64) {
	origin := x[0]
	if math.IsInf(origin, 0) {
		origin = 0
	}
	for _, v := range x {
		mean += v - origin
	}
	mean = origin + mean/float64(len(x))
	for _, v := range x {
		variance += (v - mean) * (v - mean)
	}
	return mean, variance / float64(len(x)-1)
}
