package schedule

import (
	"slices"

	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/plan"
)

// Tuner times launches that all give the same results, and returns the place of the fastest.
// Their Buffers are places in bytes, which gives the sizes; any contents are safe.
type Tuner func(candidates []plan.Step, bytes []int) int

// Tunes reports whether work of so many flops is worth autotuning.
func (s *Scheduler) Tunes(flops int) bool {
	return s.options.Tuner != nil && flops >= s.options.TunedFlops
}

// LaunchFastest adds the one of the candidates that the tuner picks.
func (s *Scheduler) LaunchFastest(candidates []memory.Launch) {
	choice := 0
	if len(candidates) > 1 {
		choice = s.options.Tuner(stepsToTime(candidates))
	}
	s.Launches = append(s.Launches, candidates[choice])
}

func stepsToTime(candidates []memory.Launch) (steps []plan.Step, bytes []int) {
	var buffers []*memory.Buffer
	for _, c := range candidates {
		step := c.Step
		step.Const = false
		for _, buf := range c.Arrays {
			if !slices.Contains(buffers, buf) {
				buffers, bytes = append(buffers, buf), append(bytes, buf.Bytes())
			}
			step.Buffers = append(step.Buffers, slices.Index(buffers, buf))
		}
		steps = append(steps, step)
	}
	return steps, bytes
}
