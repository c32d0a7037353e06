package plan

import (
	"fmt"
	"slices"
	"strings"
)

// HostProgram is a graph with control flow, ready to run: steps that pass buffers to one another by number.
// A loop or a Map whose rows are small is one kernel, and so one Plan. The host drives the other loops and branches.
type HostProgram struct {
	Values  int        // the graph's Params come first
	Steps   []HostStep // in order
	Outputs []int      // all different, and none a Param
}

// HostStep is a Plan, a While with one body, or a Cond with two. A While's state is in buffers that nothing else uses.
type HostStep struct {
	Plan   *Plan
	Bodies []*HostProgram
	Trips  int // of a While; negative if only its state can tell

	In, Out []int
	Last    []bool // for each of In: nothing else reads it from here on
	Dead    []int  // the values that no later step reads
}

// String lists the steps and their plans.
func (h *HostProgram) String() string {
	var w strings.Builder
	for _, step := range h.Steps {
		inner := ""
		if step.Plan != nil {
			inner = step.Plan.String()
		}
		for _, body := range step.Bodies {
			inner += body.String()
		}
		fmt.Fprintf(&w, "%v = %s %v\n", step.Out, []string{"run", "while", "if"}[len(step.Bodies)], step.In)
		for line := range strings.Lines(inner) {
			w.WriteString("    " + line)
		}
	}
	fmt.Fprintf(&w, "return %v\n", h.Outputs)
	return w.String()
}

// Verify checks that each value is read only while it is live, and is freed unless it is an output.
func (h *HostProgram) Verify(params int) error {
	live := make([]bool, h.Values)
	for v := range params {
		live[v] = true
	}
	for i, step := range h.Steps {
		if slices.ContainsFunc(step.In, func(v int) bool { return !live[v] }) {
			return fmt.Errorf("step %d reads a value that is not live, in\n%v", i, h)
		}
		if !slices.ContainsFunc(step.Out, func(v int) bool { return !slices.Contains(step.Dead, v) }) {
			return fmt.Errorf("nothing reads the results of step %d, in\n%v", i, h)
		}
		for j, v := range step.In {
			live[v] = live[v] && !step.Last[j]
		}
		for _, v := range step.Out {
			live[v] = true
		}
		for _, v := range step.Dead {
			live[v] = false
		}
	}
	for _, v := range h.Outputs {
		if !live[v] || v < params {
			return fmt.Errorf("output %d is repeated, freed or a parameter, in\n%v", v, h)
		}
		live[v] = false
	}
	if leaked := slices.Index(live[params:], true); leaked >= 0 {
		return fmt.Errorf("value %d is never freed, in\n%v", params+leaked, h)
	}
	return nil
}
