package plan

import (
	"fmt"
	"strings"
)

// String lists the slots and the steps, without the kernels' code.
func (p *Plan) String() string {
	var w strings.Builder
	fmt.Fprintf(&w, "plan: %d inputs, %d outputs, %d steps\n", p.Inputs, p.Outputs, len(p.Steps))
	for i, s := range p.Slots {
		fmt.Fprintf(&w, "  slot %d: %d bytes", i, s.Bytes)
		if s.Donor >= 0 {
			fmt.Fprintf(&w, ", may take over slot %d", s.Donor)
		}
		if s.Kept {
			w.WriteString(", kept")
		}
		w.WriteByte('\n')
	}
	for _, s := range p.Steps {
		if s.Kernel == nil {
			fmt.Fprintf(&w, "  copy slot %d to slot %d", s.Buffers[1], s.Buffers[0])
		} else {
			fmt.Fprintf(&w, "  %s: %d groups of %d lanes, slots %v", s.Label, s.Groups, s.Kernel.Lanes, s.Buffers)
		}
		if s.Once {
			w.WriteString(", once")
		}
		w.WriteByte('\n')
	}
	return w.String()
}
