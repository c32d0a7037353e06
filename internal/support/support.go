// Package support finds the value that makes a model impossible. Package dist shows it each log density,
// and package mcmc asks once it has failed to start.
package support

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/callstack"
)

// Density is one call of a distribution's LogProb.
type Density struct {
	Name    string
	Labels  int          // how many categories there are, if the values are such
	X, LogP *axle.Tensor // X is nil unless the values are scalars
}

// search is one evaluation of a model, in which the impossible values of all densities but one count for nothing.
type search struct {
	keep  int
	found []error
}

var (
	oneAtATime sync.Mutex
	current    atomic.Pointer[search]
)

// Blame evaluates a log density, and describes a value whose probability of 0 makes it infinite. It returns nil
// if there is none, or if that is not all that is wrong. It cannot see into a transform, such as a Scan.
func Blame(logDensity func() *axle.Tensor) error {
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	all := &search{keep: -1}
	if !all.isFinite(logDensity) {
		return nil
	}
	for i, err := range all.found { // the model may discard some, with a Where
		if one := (&search{keep: i}); !one.isFinite(logDensity) {
			return err
		}
	}
	return nil
}

func (s *search) isFinite(logDensity func() *axle.Tensor) bool {
	current.Store(s)
	defer current.Store(nil)
	v, err := axle.Item[float64](logDensity().Cast(axle.Float64))
	return err == nil && !math.IsNaN(v) && !math.IsInf(v, 0)
}

// Watch returns d.LogP, which only a call from within Blame changes.
func Watch(d Density) *axle.Tensor {
	if current.Load() == nil || !withinBlame() {
		return d.LogP
	}
	impossible := d.LogP.Equal(math.Inf(-1))
	flags, err := axle.Read[bool](impossible)
	at := slices.Index(flags, true)
	if err != nil || at < 0 {
		return d.LogP
	}
	s := current.Load()
	if s.found = append(s.found, d.describe(at)); len(s.found)-1 == s.keep {
		return d.LogP
	}
	return axle.Where(impossible, 0, d.LogP)
}

// withinBlame tells the goroutine that is searching from others, whose densities must be left alone.
func withinBlame() bool { return callstack.Depth(callstack.NameOf(Blame)) > 0 }

func (d Density) describe(at int) error {
	what, shape := "the value", d.LogP.Shape()
	if d.X != nil {
		if values, err := axle.Read[float64](d.X.BroadcastTo(shape...).Cast(axle.Float64)); err == nil {
			what = fmt.Sprint("the value ", values[at])
		}
	}
	index := make([]int, len(shape))
	for i, size := range slices.Backward(shape) {
		index[i], at = at%size, at/size
	}
	if len(index) > 0 {
		what += fmt.Sprint(" at index ", index)
	}
	if d.Labels > 0 {
		return fmt.Errorf("%s has probability 0 under dist.%s, whose labels range from 0 to %d", what, d.Name, d.Labels-1)
	}
	return fmt.Errorf("%s has probability 0 under dist.%s; check that it is in that distribution's range", what, d.Name)
}
