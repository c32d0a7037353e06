package graph

import "context"

// Pass is a rewrite of a whole graph.
type Pass struct {
	Name string
	Run  func(*Graph) *Graph
}

// Run applies the passes in turn, and verifies the result of each. It stops as StopIfDone does.
func (g *Graph) Run(ctx context.Context, passes []Pass) *Graph {
	for _, pass := range passes {
		StopIfDone(ctx)
		g = pass.Run(g).Verified(pass.Name)
	}
	return g
}

// stop unwinds a compilation that nobody waits for any more.
type stop struct{ err error }

// StopIfDone unwinds the compiler, if ctx is done, to the nearest caller that has deferred Stopped.
func StopIfDone(ctx context.Context) {
	if err := ctx.Err(); err != nil {
		panic(stop{err})
	}
}

// Stopped, when deferred, sets err to that of the context that has ended a compilation.
func Stopped(err *error) {
	switch r := recover().(type) {
	case nil:
	case stop:
		*err = r.err
	default:
		panic(r)
	}
}
