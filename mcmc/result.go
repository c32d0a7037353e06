package mcmc

import (
	"slices"
	"time"
)

// Result holds the draws of a run, on the host. It is safe for concurrent use.
type Result struct {
	Chains int
	Draws  int // of each chain; fewer than asked for if the run was cancelled

	Metric                   Metric // the one that warm-up ended with
	WarmupTime, SamplingTime time.Duration

	options     Options // with the defaults filled in
	variables   []variable
	transitions [][]Transition // by chain
}

// variable is a parameter or a derived value.
type variable struct {
	name   string
	shape  []int
	values [][]float64 // by chain: each draw's elements in turn, row-major
}

// Transition says how the sampler came to one draw.
type Transition struct {
	LogDensity float64 // on the unconstrained scale, Jacobian included
	Acceptance float64 // the mean Metropolis probability over the trajectory
	StepSize   float64
	Energy     float64
	Depth      int // doublings of the trajectory
	Steps      int // leapfrog steps
	Divergent  bool

	_ struct{}
}

// Names lists the parameters in the model's order, and then the derived values in alphabetical order.
func (r *Result) Names() []string {
	names := make([]string, len(r.variables))
	for i, v := range r.variables {
		names[i] = v.name
	}
	return names
}

func (r *Result) variable(name string) variable {
	if i := slices.IndexFunc(r.variables, func(v variable) bool { return v.name == name }); i >= 0 {
		return r.variables[i]
	}
	return variable{}
}

// Shape is the shape of one draw of a variable, or nil if there is none of that name.
func (r *Result) Shape(name string) []int { return slices.Clone(r.variable(name).shape) }

// Values returns a copy of one chain's draws of a variable: each draw's elements in turn, row-major.
// It is nil if there is no such variable or chain.
func (r *Result) Values(name string, chain int) []float64 {
	return ofChain(r.variable(name).values, chain)
}

// Transitions returns a copy of the sampler's record of each draw of a chain, or nil if there is no such chain.
func (r *Result) Transitions(chain int) []Transition { return ofChain(r.transitions, chain) }

func ofChain[T any](chains [][]T, chain int) []T {
	if chain < 0 || chain >= len(chains) {
		return nil
	}
	return slices.Clone(chains[chain])
}
