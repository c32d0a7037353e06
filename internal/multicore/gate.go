package multicore

import (
	"runtime"
	"sync/atomic"
)

// Gate counts the users of something, so that it can be freed after the last.
type Gate struct {
	doors    []Door
	occupied atomic.Int32 // once closed, the doors that have yet to empty
	drained  func()
}

// Door is the way by which a user came in.
type Door struct {
	users atomic.Int64 // with closedBit
	gate  *Gate
	_     [lineBytes - 16]byte
}

const closedBit = 1 << 62

// NewGate returns an open gate. drained is called once, by Close or by the last user to leave after it.
func NewGate(drained func()) *Gate {
	g := &Gate{doors: make([]Door, min(runtime.GOMAXPROCS(0), Parts)), drained: drained}
	for i := range g.doors {
		g.doors[i].gate = g
	}
	return g
}

// Enter returns the door to leave by, or nil if the gate is closed.
func (g *Gate) Enter() *Door {
	d := &g.doors[Part()%len(g.doors)]
	for {
		users := d.users.Load()
		if users&closedBit != 0 {
			return nil
		}
		if d.users.CompareAndSwap(users, users+1) {
			return d
		}
	}
}

// Leave ends a use, from any goroutine.
func (d *Door) Leave() {
	if d.users.Add(-1) == closedBit {
		d.gate.emptied()
	}
}

func (g *Gate) emptied() {
	if g.occupied.Add(-1) == 0 {
		g.drained()
	}
}

// Close turns new users away. It is called once.
func (g *Gate) Close() {
	g.occupied.Store(int32(len(g.doors)))
	for i := range g.doors {
		if g.doors[i].users.Or(closedBit) == 0 {
			g.emptied()
		}
	}
}
