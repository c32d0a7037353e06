package lazy

import (
	"sync"

	"github.com/axle/axle/internal/compile/graph"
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

// home is what a node is part of. It is released for reuse when nothing refers to the node any more, if that was
// evaluated. Only pending nodes are ever in a list that does not count as a reference.
type home interface {
	releaser
	vacant() bool // nothing else in it is in use
}

var (
	spareCells = sync.Pool{New: func() any { return new(cell) }}
	spareCalls = sync.Pool{New: func() any { return new(callCells) }}
)

func newCell() *cell {
	c := spareCells.Get().(*cell)
	c.state.home = c
	return c
}

func (*cell) vacant() bool { return true }

func (c *cell) Release() {
	*c = cell{}
	spareCells.Put(c)
}

func (c *callCells) vacant() bool { return c.call.state.refs == 0 }

func (c *callCells) Release() {
	*c = callCells{}
	spareCalls.Put(c)
}
