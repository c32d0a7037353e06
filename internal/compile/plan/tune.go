package plan

import "slices"

// Tuner times launches that all give the same results, and returns the place of the fastest.
// Their Buffers are places in bytes, which gives the sizes; any contents are safe.
type Tuner func(candidates []Step, bytes []int) int

func (p *planner) tunes(flops int) bool {
	return p.options.Tuner != nil && flops >= p.options.TunedFlops
}

func (p *planner) fastest(candidates []launch) launch {
	if len(candidates) == 1 {
		return candidates[0]
	}
	var buffers []*buffer
	var bytes []int
	steps := make([]Step, len(candidates))
	for i, c := range candidates {
		steps[i] = c.Step
		steps[i].Once = false
		for _, buf := range c.buffers {
			if !slices.Contains(buffers, buf) {
				buffers, bytes = append(buffers, buf), append(bytes, buf.bytes())
			}
			steps[i].Buffers = append(steps[i].Buffers, slices.Index(buffers, buf))
		}
	}
	return candidates[p.options.Tuner(steps, bytes)]
}
