package mcmc

import (
	"fmt"
	"math"
	"strings"

	"github.com/axle/axle/internal/file/plaintext"
	"github.com/axle/axle/mcmc/internal/psis"
)

const (
	highestRHat = 1.01
	lowestBFMI  = 0.3
	lowestESS   = 400 // what R-hat and the MCSE need to be reliable themselves
	manyChains  = 32

	// A parameter may be of any size, so it has run away only if its chains also disagree widely.
	widestSpread, runawayRHat = 1e10, 1.1
)

// Warnings says in plain words why the draws may not be trusted, and what to try. A healthy run has none.
func (r *Result) Warnings() []string {
	if r.Draws < fewestDraws {
		return append(r.samplerWarnings(), fmt.Sprintf("Diagnostics need at least %d draws in each chain, and there are %d.", fewestDraws, r.Draws))
	}
	if names := r.runaways(); len(names) > 0 { // the other warnings would follow from this, and their advice would not help
		return []string{fmt.Sprintf("The draws of %s spread beyond %g and do not settle, so the posterior is probably improper. Add a missing prior, "+
			"or look for an unused or redundant parameter, or a predictor that separates the outcomes.", listSome(names), widestSpread)}
	}
	warnings, summary := r.samplerWarnings(), r.Summary()
	warn := func(bad func(Stat) bool, format string, args ...any) {
		var names []string
		for _, s := range summary {
			if bad(s) {
				names = append(names, plaintext.Name(s.Name))
			}
		}
		if len(names) > 0 {
			warnings = append(warnings, fmt.Sprintf(format, append([]any{listSome(names)}, args...)...))
		}
	}
	advice := "Run longer, or look for several modes."
	if r.Chains >= manyChains {
		advice = "Run longer, or judge many short chains by NestedRHat."
	}
	warn(func(s Stat) bool { return math.IsNaN(s.Mean) || math.IsInf(s.Mean, 0) }, "Some draws of %s are NaN or infinite.")
	warn(func(s Stat) bool { return s.RHat > highestRHat },
		"The chains disagree about %s: R-hat is above %v. %s", highestRHat, advice)
	warn(func(s Stat) bool { return min(s.ESSBulk, s.ESSTail) < lowestESS && s.SD > 0 },
		"The effective sample size of %s is below %d, too few for reliable estimates. Take more draws.", lowestESS)
	return warnings
}

// runaways names the elements of parameters that seem to be on their way to infinity.
func (r *Result) runaways() (names []string) {
	elements := 0
	for _, v := range r.variables[:r.parameters] {
		elements += v.size()
	}
	for _, s := range r.Summary()[:elements] {
		if !(s.SD < widestSpread) && !(s.RHat < runawayRHat) {
			names = append(names, plaintext.Name(s.Name))
		}
	}
	return names
}

func (r *Result) samplerWarnings() (warnings []string) {
	if highest := psis.HighestK(r.Chains * r.Draws); r.approximation != "" && r.ParetoK > highest {
		return []string{fmt.Sprintf("Pareto k is %.2f, above %.2g, so this approximation is far from the posterior. Use Sample.", r.ParetoK, highest)}
	}
	var divergent, saturated int
	var sluggish []string
	for chain, transitions := range r.transitions {
		for _, t := range transitions {
			if t.Divergent {
				divergent++
			} else if t.Depth >= r.options.MaxDepth {
				saturated++
			}
		}
		if bfmi(transitions) < lowestBFMI {
			sluggish = append(sluggish, fmt.Sprint("chain ", chain+1))
		}
	}
	share := func(n int) string {
		return fmt.Sprintf("%d of %d transitions (%.3g%%)", n, r.Chains*r.Draws, 100*float64(n)/float64(r.Chains*r.Draws))
	}
	if divergent > 0 {
		warnings = append(warnings, fmt.Sprintf("%s were divergent, so the draws may be biased. Raise TargetAccept above %v, or reparameterise the model.",
			share(divergent), r.options.TargetAccept))
	}
	if saturated > 0 {
		warnings = append(warnings, fmt.Sprintf("%s stopped at the maximum depth of %d, which slows exploration. Raise MaxDepth, or reparameterise the model.",
			share(saturated), r.options.MaxDepth))
	}
	if len(sluggish) > 0 {
		warnings = append(warnings, fmt.Sprintf("E-BFMI is below %v in %s, so the tails may be unexplored. Reparameterise the model.",
			lowestBFMI, listSome(sluggish)))
	}
	return warnings
}

// bfmi is the energy Bayesian fraction of missing information: how far the energy moves in a transition,
// against how far it has to move in all.
func bfmi(transitions []Transition) float64 {
	if len(transitions) < fewestDraws {
		return math.NaN()
	}
	energies, jumps := make([]float64, len(transitions)), 0.0
	for i, t := range transitions {
		energies[i] = t.Energy
		if i > 0 {
			jumps += (t.Energy - energies[i-1]) * (t.Energy - energies[i-1])
		}
	}
	_, variance := moments(energies)
	return jumps / float64(len(energies)-1) / variance
}

func listSome(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
