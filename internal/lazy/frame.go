package lazy

import (
	"sync"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/multicore"
)

// frame is the working storage of one read or launch. Frames are reused, so that a steady call allocates little.
type frame struct {
	job     job
	nodes   []*graph.Node
	buffers []device.Buffer
	spare   []bool
	stored  []*storage
	donors  map[device.Buffer]*storage
	reads   []device.Read
}

// The lists start at a cache line or more, so that those of two cores share none.
var frames = sync.Pool{New: func() any {
	return &frame{
		nodes: make([]*graph.Node, 0, 8), buffers: make([]device.Buffer, 0, 8), spare: make([]bool, 0, 64),
		stored: make([]*storage, 0, 8), donors: make(map[device.Buffer]*storage), reads: make([]device.Read, 0, 4),
	}
}}

func newFrame() *frame { return frames.Get().(*frame) }

// free leaves no reference in f, which could keep a dropped tensor from the collector.
func (f *frame) free() {
	f.job, f.nodes, f.buffers, f.spare = job{}, multicore.Emptied(f.nodes), multicore.Emptied(f.buffers), multicore.Emptied(f.spare)
	f.stored, f.reads = multicore.Emptied(f.stored), multicore.Emptied(f.reads)
	clear(f.donors)
	frames.Put(f)
}
