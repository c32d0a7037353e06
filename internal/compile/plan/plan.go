// Package plan is what the compiler gives a device: kernel launches in order, and the buffers that they need.
package plan

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/axle/axle/internal/compile/external"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// Plan is a graph ready to run. Its steps name buffers by slot.
type Plan struct {
	// Slots holds the graph's Params, then its Outputs, then the temporaries.
	Slots           []Slot
	Inputs, Outputs int
	Steps           []Step // in order; each may depend on all before it

	// Control, if not zero, is the slot of two Int32 by which the steps run in time slices. Before each run
	// the host sets them to the pace and 0, and it runs the steps again if the second is then 1.
	// The pace says how many times the shortest slice's work a run may do. It is negated for the first run.
	Control int

	// MaxPace is more than 1 where the shortest time slice is very short, because the device may be slow at the plan's arithmetic.
	MaxPace int
}

// ControlWords returns what the host writes to a plan's Control slot before a run.
func ControlWords(pace int, first bool) []byte {
	if first {
		pace = -pace
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(uint32(pace)))
}

// Slot is a buffer that a run needs.
type Slot struct {
	Bytes int // may be zero, and then no step uses the slot

	// Donor, for an output, is an input of the same size whose buffer it may take over, or -1.
	// No two outputs have the same donor.
	Donor int

	// Const marks a temporary that Const steps write and later runs read, such as packed weights.
	Const bool
}

// Step is a kernel launch or, if Kernel is nil, a copy of slot Buffers[1] to slot Buffers[0]. Shared slots differ
// in size, so it copies as much as the smaller holds. It is skipped when a donation has made them one buffer.
type Step struct {
	Kernel  *kernel.Kernel // may hold transcendentals and dead code
	Groups  int            // at least 1, and below 2^31
	Params  []uint64
	Buffers []int // the slot for each Global array of the kernel

	// External is set if the Kernel stands for a Module. It has the grid, and constants in place of Params.
	External *external.Launch

	// Const marks a step that depends only on the graph's constant Params. It need run only the first time.
	Const bool

	// Level is zero unless SetLevels has set it. Steps of one level are independent, and depend only on those of lower ones.
	Level int

	// Bytes and Flops estimate the memory traffic and arithmetic of the whole launch.
	Bytes, Flops int

	// Label names a launch in a profile, and DType, if it has one, is that of its main operands.
	Label string
	DType dtype.T
}

// Writes says which of its buffers the step writes.
func (s *Step) Writes() (written []bool) {
	if s.Kernel == nil {
		return []bool{true, false}
	}
	for _, m := range s.Kernel.Mems {
		if m.Space == kernel.Global {
			written = append(written, m.Written)
		}
	}
	return written
}

// Reads says which of its buffers the step loads from.
func (s *Step) Reads() (read []bool) {
	if s.Kernel == nil {
		return []bool{false, true}
	}
	for id, loaded := range s.Kernel.Loaded() {
		if s.Kernel.Mems[id].Space == kernel.Global {
			read = append(read, loaded)
		}
	}
	return read
}

// String lists the slots and the steps, without the kernels' code.
func (p *Plan) String() string {
	var w strings.Builder
	fmt.Fprintf(&w, "plan: %d inputs, %d outputs, %d steps\n", p.Inputs, p.Outputs, len(p.Steps))
	for i, s := range p.Slots {
		fmt.Fprintf(&w, "  slot %d: %d bytes", i, s.Bytes)
		if s.Donor >= 0 {
			fmt.Fprintf(&w, ", may take over slot %d", s.Donor)
		}
		if s.Const {
			w.WriteString(", constant")
		}
		w.WriteByte('\n')
	}
	for _, s := range p.Steps {
		if s.Kernel == nil {
			fmt.Fprintf(&w, "  copy slot %d to slot %d", s.Buffers[1], s.Buffers[0])
		} else {
			fmt.Fprintf(&w, "  %s: %d groups of %d lanes, slots %v", s.Label, s.Groups, s.Kernel.Lanes, s.Buffers)
		}
		if s.Const {
			w.WriteString(", constant")
		}
		w.WriteByte('\n')
	}
	return w.String()
}
