package lazy

import (
	"sync"

	"github.com/axle/axle/internal/compile/graph"
)

// The nodes of uploads and calls are most of what a steady request allocates. They are pooled, because each garbage
// collection takes time from every core.

// cell is a node and its state in one allocation.
type cell struct {
	node  graph.Node
	state state
}

// callCells is a Call and its first result in one allocation. Further results are allocated separately. Otherwise a
// live result would keep the collector from freeing the buffers of its dropped siblings.
type callCells struct {
	call, first   cell
	self, results [1]*graph.Node
}

// owner is the pooled allocation that holds a node. It goes back to its pool when the last reference to the node is
// dropped, but only if the node was evaluated: a pending node may still be in a list that holds no reference.
type owner interface {
	releaser
	unused() bool // nothing else in it is in use
}

var (
	cellPool = sync.Pool{New: func() any { return new(cell) }}
	callPool = sync.Pool{New: func() any { return new(callCells) }}
)

func newCell() *cell {
	c := cellPool.Get().(*cell)
	c.state.owner = c
	return c
}

func (*cell) unused() bool { return true }

func (c *cell) Release() {
	*c = cell{}
	cellPool.Put(c)
}

func (c *callCells) unused() bool { return c.call.state.refs == 0 }

func (c *callCells) Release() {
	*c = callCells{}
	callPool.Put(c)
}
