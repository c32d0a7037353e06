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

// Each slice starts at a cache line or more, to avoid false sharing between cores.
var frames = sync.Pool{New: func() any {
	return &frame{
		nodes:   make([]*graph.Node, 0, 8),
		buffers: make([]device.Buffer, 0, 8),
		spare:   make([]bool, 0, 64),
		stored:  make([]*storage, 0, 8),
		donors:  make(map[device.Buffer]*storage),
		reads:   make([]device.Read, 0, 4),
	}
}}

func newFrame() *frame { return frames.Get().(*frame) }

// free returns f to the pool, cleared so that it keeps no dropped tensor from the collector.
func (f *frame) free() {
	f.job = job{}
	f.nodes = multicore.Emptied(f.nodes)
	f.buffers = multicore.Emptied(f.buffers)
	f.spare = multicore.Emptied(f.spare)
	f.stored = multicore.Emptied(f.stored)
	f.reads = multicore.Emptied(f.reads)
	clear(f.donors)
	frames.Put(f)
}
