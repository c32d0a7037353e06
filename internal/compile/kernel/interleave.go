package kernel

import "slices"

// longChain is the least number of dependent float operations that a processor cannot see past by itself.
const longChain = 10

// Interleave reorders k in place, so that independent long chains of arithmetic advance in step.
// A processor overlaps only what fits in its scheduler, and that is too few whole chains to keep it busy.
// No two of k's instructions may share their Args, as is so after Optimise.
func Interleave(k *Kernel) {
	order := make([]Value, len(k.Body))
	heights := make([]height, len(k.Body))
	start := 1
	for v := 1; v <= len(k.Body); v++ {
		if v < len(k.Body) {
			order[v] = Value(v)
			if op := k.Body[v].Op; op.Pure() || op == Get || op == Set || op == Load || op == Prefetch {
				continue
			}
		}
		if measure(k, start, v, heights) >= longChain {
			slices.SortStableFunc(order[start:v], func(x, y Value) int { return heights[y].steps - heights[x].steps })
		}
		start = v + 1
	}

	body, number := slices.Clone(k.Body), make([]Value, len(k.Body))
	for to, from := range order {
		number[from], k.Body[to] = Value(to), body[from]
		for i, a := range body[from].Args {
			body[from].Args[i] = number[a]
		}
	}
}

// height is the length of the longest chain from an instruction to the end of its run, and of the longest of floats.
type height struct{ steps, floats int }

// measure finds the heights in a run of instructions that has no stores and no control flow, and returns its longest chain of floats.
func measure(k *Kernel, start, end int, heights []height) (longest int) {
	next := make(map[Value]int) // the steps of each variable's next use
	for v := end - 1; v >= start; v-- {
		in, h := &k.Body[v], heights[v]
		if in.Op == Get || in.Op == Set {
			h.steps = max(h.steps, next[in.Args[0]])
			next[in.Args[0]] = h.steps
		} else if h.steps++; in.Type.IsFloat() {
			h.floats++
		}
		heights[v], longest = h, max(longest, h.floats)
		for i, a := range in.Args {
			if in.Op == Fma && i == 2 { // a product's tile has many such chains, and is already in order
				h.floats = 0
			}
			heights[a] = height{max(heights[a].steps, h.steps), max(heights[a].floats, h.floats)}
		}
	}
	return longest
}
