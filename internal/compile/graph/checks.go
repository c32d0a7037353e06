package graph

import (
	"slices"

	"github.com/axle/axle/internal/dtype"
)

// An index check is an ordinary reduction to a flag: an unsigned scalar that is zero if every index is in range, and otherwise
// the bits of one that is not. Zero itself is out of range only on an empty axis, and there the flag is 1.

// Site is where a program asked for a checked index, kept for the error message.
type Site struct {
	Op   string
	What string // the op's operands
	PCs  []uintptr

	// Problem words the error, given the flag.
	Problem func(flag uint64) string

	// Within names the part of a model that the op belongs to, if any.
	Within string
}

// Check asserts that every element of n is in [0, limit). given is the indices as the caller gave them, for the error.
func (n *Node) Check(limit int, given *Node, site *Site) *Node {
	return &Node{Op: Checked, DType: n.DType, Shape: n.Shape, In: []*Node{n, given}, Attrs: checkAttrs{limit, site}}
}

// HasChecks reports whether g has a Checked node.
func (g *Graph) HasChecks() bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n.Op == Checked })
}

// flag computes that of a Checked node.
func (n *Node) flag() *Node {
	given := n.In[1].Reshape(n.Size()).Bitcast(n.In[1].DType.Unsigned())
	limit := n.Attrs.(checkAttrs).limit
	if limit <= 0 {
		given = given.Number(1)
	}
	return n.In[0].Reshape(n.Size()).below(limit).Select(given.Number(0), given).Reduce(Max, 0).Reshape()
}

// withoutChecks repeats g's nodes, with a flag for each check. That of a check whose every use is salvaged is the constant zero.
func (g *Graph) withoutChecks() (outputs, flags []*Node, sites []*Site) {
	counts := func(*Node) bool { return true }
	if isSalvage := func(n *Node) bool { return n.Op == Salvage }; slices.ContainsFunc(g.Nodes, isSalvage) {
		reached := make(map[*Node]bool)
		Walk(g.Outputs, isSalvage, func(n *Node, _ bool) { reached[n] = true })
		counts = func(n *Node) bool { return reached[n] }
	}
	outputs = g.Replay(g.Params, func(old, n *Node) *Node {
		if n.Op == Checked {
			flag := n.flag()
			if !counts(old) {
				flag = flag.Number(0)
			}
			flags, sites = append(flags, flag), append(sites, n.Site())
		}
		if n.Op == Checked || n.Op == After || n.Op == Salvage {
			return n.In[0]
		}
		return n
	})
	return outputs, flags, sites
}

// Failure is how the first failed check of a body gets out to the node that runs it: a Uint64 flag, and if that is not zero,
// the Int32 number of the check. It is nil for a body with no checks.
type Failure []*Node

// NoFailure is the constant Failure that has not happened.
func NoFailure() Failure { return Failure{Splat(dtype.Uint64, 0, nil), Splat(dtype.Int32, 0, nil)} }

// FailureSize is the length of a Failure.
const FailureSize = 2

// Happened returns the Bool that says so.
func (f Failure) Happened() *Node { return f[0].Apply(NotEqual, f[0].Number(0)) }

// Or returns f if it has happened, and otherwise the later one.
func (f Failure) Or(later Failure) Failure {
	switch {
	case f == nil:
		return later
	case later == nil:
		return f
	}
	happened := f.Happened()
	return Failure{happened.Select(f[0], later[0]), happened.Select(f[1], later[1])}
}

// OfRows returns one of the Failures that a Map has stacked, which has happened if any has.
func (f Failure) OfRows() Failure {
	flag := f[0].Reduce(Max, 0)
	check := f[0].Apply(Equal, flag.BroadcastTo(f[0].Shape...)).Select(f[1], f[1].Number(0)).Reduce(Max, 0)
	return Failure{flag.Reshape(), check.Reshape()}
}

// Checks carries the index checks of bodies out to the node that runs them.
type Checks struct{ sites []*Site }

// Strip repeats g's nodes on args, with its checks turned into a Failure.
func (c *Checks) Strip(g *Graph, args []*Node) ([]*Node, Failure) {
	outputs, flags, sites := g.withoutChecks()
	var first Failure
	for i, flag := range flags {
		first = first.Or(Failure{flag.Cast(dtype.Uint64), Splat(dtype.Int32, uint64(len(c.sites)), nil)})
		c.sites = append(c.sites, sites[i])
	}
	all := New(g.Params, append(outputs, first...)).Inline(args)
	if first == nil {
		return all, nil
	}
	return all[:len(outputs):len(outputs)], all[len(outputs):]
}

// Raise returns results that fail an index check if f has happened.
func (c *Checks) Raise(results []*Node, f Failure) []*Node {
	flag, check := f[0], f[1]
	token := check
	for i, site := range c.sites {
		failed := check.Apply(Equal, check.Integer(i)).Cast(dtype.Int32)
		token = token.Apply(After, failed.Check(1, flag, site))
	}
	out := make([]*Node, len(results))
	for i, r := range results {
		out[i] = r.Apply(After, token)
	}
	return out
}
