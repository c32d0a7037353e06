package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// The order of a graph's nodes becomes that of its launches, and so decides what is live at once and what can be overwritten.

const (
	// smallestUpdated is the least number of elements that is worth updating in place, rather than copying.
	smallestUpdated = 64
	// dependenceReach bounds the search for a path between two nodes. Past it, there is taken to be one.
	dependenceReach = 4096
	// deeperBy is how much longer a later operand's chain must be for it to be computed first.
	deeperBy = 8
)

// antidependences lists, for each Update and ScatterAdd, the small reads of its base that do not depend on it.
// Done first and stored, they let it overwrite its base, so a loop that reads one row and writes another copies no table.
type antidependences map[*graph.Node][]*graph.Node

func findAntidependences(g *graph.Graph) antidependences {
	var users map[*graph.Node][]*graph.Node
	found := make(antidependences)
	for _, n := range g.Nodes {
		if n.Op != graph.Update && n.Op != graph.ScatterAdd || n.Size() < smallestUpdated {
			continue
		}
		base := unshaped(n.In[:1])[0]
		if kindOf(base) == pointwise {
			continue // it is computed into the result's place
		}
		if users == nil {
			users = usersOf(g)
		}
		for _, read := range smallReads(base, base.Size()/narrowShare, users) {
			if !found.leads(read, n) {
				found[n] = append(found[n], read)
			}
		}
	}
	return found
}

// smallReads returns the views and Gathers of n that have at most the given size.
func smallReads(n *graph.Node, size int, users map[*graph.Node][]*graph.Node) (reads []*graph.Node) {
	for _, u := range users[n] {
		switch {
		case u == nil || !isView(u) && (u.Op != graph.Gather || u.In[0] != n):
		case u.Size() <= size:
			reads = append(reads, u)
		case isView(u):
			reads = append(reads, smallReads(u, size, users)...)
		}
	}
	return reads
}

// leads reports whether from may have to wait for to.
func (a antidependences) leads(from, to *graph.Node) bool {
	seen := map[*graph.Node]bool{from: true}
	for queue := []*graph.Node{from}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == to || len(seen) > dependenceReach {
			return true
		}
		for _, in := range slices.Concat(queue[0].In, a[queue[0]]) {
			if !seen[in] {
				seen[in], queue = true, append(queue, in)
			}
		}
	}
	return false
}

// sequenced returns g with its nodes in an order that keeps the antidependences. As in Sethi and Ullman's numbering,
// the far deeper of two large operands comes first: so a running sum meets each term as it is made, on whichever side that is.
func sequenced(g *graph.Graph, first antidependences) *graph.Graph {
	depths := make(map[*graph.Node]int, len(g.Nodes))
	for _, n := range g.Nodes {
		depth := 0
		for _, in := range n.In {
			depth = max(depth, depths[in])
		}
		depths[n] = depth + 1
	}
	out := &graph.Graph{Params: g.Params, Nodes: make([]*graph.Node, 0, len(g.Nodes)), Outputs: g.Outputs, Fixed: g.Fixed}
	var visit func(n *graph.Node)
	seen := make(map[*graph.Node]bool, len(g.Nodes))
	visit = func(n *graph.Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		if n.Op.Elementwise() && n.Bytes() >= smallestHeld {
			if deepest := slices.MaxFunc(n.In, func(x, y *graph.Node) int { return depths[x] - depths[y] }); depths[deepest] > depths[n.In[0]]+deeperBy {
				visit(deepest)
			}
		}
		for _, in := range n.In {
			visit(in)
		}
		for _, read := range first[n] {
			visit(read)
		}
		out.Nodes = append(out.Nodes, n)
	}
	for _, n := range g.Outputs {
		visit(n)
	}
	return out
}
