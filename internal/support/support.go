// Package support finds the value that makes a model impossible. Package dist shows it each log density, package ode each solve,
// and package mcmc asks once it has failed to start.
package support

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/callstack"
)

// Density is one call of a distribution's LogProb, LogCDF or LogCCDF.
type Density struct {
	Name    string
	Labels  int          // how many categories there are, if the values are such
	X, LogP *axle.Tensor // X is nil unless the values are scalars

	Parameters func() []Parameter
}

// Parameter is a tensor of scalar parameters that must meet some condition.
type Parameter struct {
	Name, Must     string
	Value, Invalid *axle.Tensor
}

// search is one evaluation of a model. Of the elements of its densities that are not finite, only the first few count.
type search struct {
	keep, seen int
	last       error // describes the last one that counts

	solve, derivatives error // the first failures of a solver
	askDerivatives     bool
}

var (
	oneAtATime sync.Mutex
	current    atomic.Pointer[search]
)

// Blame evaluates a log density, and describes the failed solve or the element of a density that keeps it from being finite.
// If it is finite, Blame describes a solve whose derivatives failed. It returns nil if there is no such cause, or if that is
// not all that is wrong. It cannot see into a transform, such as a Scan.
func Blame(logDensity func() *axle.Tensor) error {
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	all := &search{keep: math.MaxInt}
	if all.isFinite(logDensity) {
		again := &search{keep: math.MaxInt, askDerivatives: true}
		again.isFinite(logDensity)
		return again.derivatives
	}
	if all.solve != nil {
		return all.solve
	}
	// The model may discard some elements, with a Where, so the one to blame is the first that spoils the total.
	first := &search{keep: sort.Search(all.seen, func(keep int) bool { return !(&search{keep: keep}).isFinite(logDensity) })}
	first.isFinite(logDensity)
	return first.last
}

func (s *search) isFinite(logDensity func() *axle.Tensor) bool {
	current.Store(s)
	defer current.Store(nil)
	v, err := axle.Item[float64](logDensity().Cast(axle.Float64))
	return err == nil && !math.IsNaN(v) && !math.IsInf(v, 0)
}

// searching returns the search of this goroutine, if it has one. The densities of others must be left alone.
func searching() *search {
	if current.Load() == nil || callstack.Depth(callstack.NameOf(Blame)) == 0 {
		return nil
	}
	return current.Load()
}

// WatchSolve calls its arguments, which say why a solve and that of its derivatives failed, only from within Blame.
func WatchSolve(solve, derivatives func() error) {
	switch s := searching(); {
	case s == nil:
	case s.askDerivatives:
		s.derivatives = cmp.Or(s.derivatives, derivatives())
	case s.keep == math.MaxInt:
		s.solve = cmp.Or(s.solve, solve())
	}
}

// Watch returns d.LogP, which only a call from within Blame changes.
func Watch(d Density) *axle.Tensor {
	s := searching()
	if s == nil {
		return d.LogP
	}
	dropped, err := axle.Read[bool](d.LogP.Abs().Less(math.Inf(1)).Not())
	if err != nil || !slices.Contains(dropped, true) {
		return d.LogP
	}
	for at, bad := range dropped {
		if bad {
			s.seen++
			if dropped[at] = s.seen > s.keep; s.seen == s.keep {
				s.last = d.describe(at)
			}
		}
	}
	mask := axle.FromSlice(d.LogP.Device(), dropped)
	defer axle.Close(mask)
	return axle.Where(mask.Reshape(d.LogP.Shape()...), 0, d.LogP)
}

// describe says what is wrong with an element. It returns nil for a NaN whose cause it cannot see.
func (d Density) describe(at int) error {
	shape := d.LogP.Shape()
	element := func(t *axle.Tensor) float64 {
		v, _ := axle.Item[float64](t.BroadcastTo(shape...).Reshape(-1).Index(0, at).Cast(axle.Float64)) // LogP was read, and needed t
		return v
	}
	where, index, rest := "", make([]int, len(shape)), at
	for i, size := range slices.Backward(shape) {
		index[i], rest = rest%size, rest/size
	}
	if len(index) > 0 {
		where = fmt.Sprint(" at index ", index)
	}
	what := "the value" + where
	if d.X != nil {
		x := element(d.X)
		if math.IsNaN(x) {
			return fmt.Errorf("%s of dist.%s is NaN; if it is a missing observation, drop it", what, d.Name)
		}
		what = fmt.Sprint("the value ", x, where)
	}
	for _, p := range d.Parameters() {
		if element(p.Invalid) != 0 {
			return fmt.Errorf("%s of dist.%s is %v%s; it must be %s", p.Name, d.Name, element(p.Value), where, p.Must)
		}
	}
	switch logp := element(d.LogP); {
	case math.IsNaN(logp):
		return nil
	case logp > 0:
		return fmt.Errorf("%s has an infinite density under dist.%s", what, d.Name)
	case d.Labels > 0:
		return fmt.Errorf("%s has probability 0 under dist.%s, whose labels range from 0 to %d", what, d.Name, d.Labels-1)
	}
	return fmt.Errorf("%s has probability 0 under dist.%s; check that it is in that distribution's range", what, d.Name)
}
