package mcmc

import (
	"fmt"
	"math"
	"slices"

	"github.com/axle/axle/internal/multicore"
)

// variances takes chains of n draws, and returns the mean of their variances, the estimate of
// the posterior's variance that also counts how far apart they are, and their means.
func variances(x []float64, n int) (within, pooled float64, means []float64) {
	for chain := range slices.Chunk(x, n) {
		mean, variance := moments(chain)
		means, within = append(means, mean), within+variance
	}
	within /= float64(len(means))
	_, between := moments(means)
	return within, within*float64(n-1)/float64(n) + between, means
}

func rHat(x []float64, n int) float64 {
	within, pooled, _ := variances(x, n)
	return math.Sqrt(pooled / within)
}

// NestedRHat is the convergence diagnostic for many short chains, whose ordinary R-hat stays high however well
// they have warmed up (Margossian and others, 2024). It has a value for each Stat of the summary.
//
// It takes the chains as that many groups of neighbours. Give the chains of a group the same starting point, and each
// group another, in Options.Init. Values near sqrt(1 + 1/ESS of one group) mean that the starts are forgotten.
func (r *Result) NestedRHat(groups int) ([]float64, error) {
	if groups < 2 || groups > r.Chains || r.Chains%groups != 0 {
		return nil, fmt.Errorf("mcmc: NestedRHat: %d chains do not make %d equal groups; it takes two or more", r.Chains, groups)
	}
	columns := r.columns()
	nested := make([]float64, len(columns))
	multicore.Each(len(columns), func(i int) { nested[i] = nestedRHat(columns[i], groups, r.Chains/groups, r.Draws) })
	return nested, nil
}

func nestedRHat(c column, groups, members, draws int) float64 {
	if draws == 0 || draws == 1 && members == 1 {
		return math.NaN()
	}
	chain, chainMeans, groupMeans := make([]float64, draws), make([]float64, members), make([]float64, groups)
	var within float64
	// add returns the mean of x, and adds a share of its variance, if it has one, to that within groups.
	add := func(x []float64, shares int) float64 {
		mean, variance := moments(x)
		if len(x) > 1 {
			within += variance / float64(shares)
		}
		return mean
	}
	for g := range groupMeans {
		for m := range chainMeans {
			c.read(chain, g*members+m, 0)
			chainMeans[m] = add(chain, groups*members)
		}
		groupMeans[g] = add(chainMeans, groups)
	}
	_, between := moments(groupMeans)
	return math.Sqrt(1 + between/within)
}
