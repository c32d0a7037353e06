package mcmc

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/axle/axle"
)

// Result holds the draws of a run, on the host. It is safe for concurrent use.
type Result struct {
	Chains int
	Draws  int // of each chain; fewer than asked for if the run was cancelled

	Metric                   Metric // the one that warm-up ended with
	WarmupTime, SamplingTime time.Duration

	// ParetoK says how well the approximation of Pathfinder or Laplace covers the posterior: badly, if it is above 0.7.
	// It is 0 for Sample.
	ParetoK float64

	approximation string  // the method, if it is not Sample
	options       Options // with the defaults filled in
	variables     []variable
	parameters    int            // how many of the first variables are
	transitions   [][]Transition // by chain

	summarised sync.Once
	summary    []Stat
}

// variable is a parameter, or a derived or generated value.
type variable struct {
	name   string
	shape  []int
	values [][]float64 // by chain: each draw's elements in turn, row-major
}

// size is the number of elements in a draw.
func (v variable) size() int {
	size := 1
	for _, d := range v.shape {
		size *= d
	}
	return size
}

// column is one element of a variable.
type column struct {
	*variable
	offset int // in a draw
}

// columns lists the elements of every variable, row-major.
func (r *Result) columns() []column {
	var all []column
	for i := range r.variables {
		for offset := range r.variables[i].size() {
			all = append(all, column{&r.variables[i], offset})
		}
	}
	return all
}

// index is the element's position on each axis, counted from 1.
func (c column) index() []string {
	index, rest := make([]string, len(c.shape)), c.offset
	for axis, d := range slices.Backward(c.shape) {
		index[axis], rest = strconv.Itoa(rest%d+1), rest/d
	}
	return index
}

func (c column) label() string {
	if len(c.shape) == 0 {
		return c.name
	}
	return c.name + "[" + strings.Join(c.index(), ",") + "]"
}

// read fills dst with a chain's draws, from the given one on.
func (c column) read(dst []float64, chain, first int) {
	values, size := c.values[chain], c.size()
	for i := range dst {
		dst[i] = values[(first+i)*size+c.offset]
	}
}

// Transition says how the sampler came to one draw. For Pathfinder and Laplace, only LogDensity is set.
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

// Names lists the parameters in the model's order, then the derived values and then the generated ones,
// each in alphabetical order.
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

// Tensor puts a variable's draws on d, one chain's after another: [Chains*Draws shape...], of the run's Options.DType.
// It is the way to compute something from each draw after the run. The caller closes it.
func (r *Result) Tensor(d *axle.Device, name string) *axle.Tensor {
	v := r.variable(name)
	if v.values == nil {
		return failed("Tensor", fmt.Errorf("there is no variable %q; there are %q", name, r.Names()))
	}
	return fromFloats(d, r.options.DType, slices.Concat(v.values...), append([]int{r.Chains * r.Draws}, v.shape...)...)
}

// Series returns a copy of each chain's draws of one element, named as in the summary: "mu", "z[1]" or "m[1,2]".
// It is nil if there is none of that name.
func (r *Result) Series(name string) [][]float64 {
	for _, c := range r.columns() {
		if strings.HasPrefix(name, c.name) && c.label() == name {
			chains := make([][]float64, r.Chains)
			for chain := range chains {
				chains[chain] = make([]float64, r.Draws)
				c.read(chains[chain], chain, 0)
			}
			return chains
		}
	}
	return nil
}

// Transitions returns a copy of the sampler's record of each draw of a chain, or nil if there is no such chain.
func (r *Result) Transitions(chain int) []Transition { return ofChain(r.transitions, chain) }

func ofChain[T any](chains [][]T, chain int) []T {
	if chain < 0 || chain >= len(chains) {
		return nil
	}
	return slices.Clone(chains[chain])
}
