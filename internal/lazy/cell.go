package lazy

import (
	"sync"

	"github.com/axle/axle/internal/graph"
)

// The nodes of an upload and of a call are most of what a steady request allocates. They are reused,
// because each collection takes time from every core.

// cell is a node and its state in one allocation.
type cell struct {
	node  graph.Node
	state state
}

// callCells is a Call and its first result in one allocation. The others each have their own,
// or one that is kept would keep the collector from the buffers of those that are dropped.
type callCells struct {
	call, first   cell
	self, results [1]*graph.Node
}

// home is what a node is part of. recycle is called when its last handle is closed, if it was evaluated
// and nothing else refers to it. No list of nodes has it then, since evaluating ends those that do not count.
type home interface{ recycle() }

var (
	spareCells = sync.Pool{New: func() any { return new(cell) }}
	spareCalls = sync.Pool{New: func() any { return new(callCells) }}
)

func newCell() *cell {
	c := spareCells.Get().(*cell)
	c.state.home = c
	return c
}

func (c *cell) recycle() {
	*c = cell{}
	spareCells.Put(c)
}

func (c *callCells) recycle() {
	if c.call.state.refs == 0 { // or else its launch has not quite finished
		*c = callCells{}
		spareCalls.Put(c)
	}
}
