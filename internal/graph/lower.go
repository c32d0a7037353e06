package graph

import "slices"

// Lower returns the simplified graph that a driver compiles. It has no Scan, StopGrad, check or packed
// dtype: a packed Param or output has become a vector of its bytes.
//
// After g's own outputs come Bool flags that are true when an index is out of range.
// flags has one entry for each Checked node of g, in order: its flag's place among those,
// or -1 if it cannot fail.
func (g *Graph) Lower() (lowered *Graph, flags []int) {
	outputs, failed, _ := g.withoutChecks()
	lowered = g.withOutputs(append(outputs, failed...)).expandLinear().prune().lowerScans().unpack().Simplify()

	own := len(g.Outputs)
	var distinct []*Node
	for _, flag := range lowered.Outputs[own:] {
		at := slices.Index(distinct, flag)
		if at < 0 && !flag.Is(0) {
			at = len(distinct)
			distinct = append(distinct, flag)
		}
		flags = append(flags, at)
	}
	if len(distinct) < len(failed) {
		lowered = lowered.withOutputs(append(lowered.Outputs[:own:own], distinct...))
	}
	return lowered, flags
}

// withoutChecks repeats g's nodes, with a Bool scalar for each check that is true when it fails.
func (g *Graph) withoutChecks() (outputs, failed []*Node, sites []*Site) {
	outputs = g.Replay(g.Params, func(_, n *Node) *Node {
		if n.Op == Checked {
			failed, sites = append(failed, outOfRange(n.In[0], n.Index)), append(sites, n.Site)
		}
		if n.Op == Checked || n.Op == After {
			return n.In[0]
		}
		return n
	})
	return outputs, failed, sites
}

// lowerScans turns every Scan into a While, and drops every StopGrad and Surrogate.
func (g *Graph) lowerScans() *Graph {
	return g.RewriteControl(func(n *Node) []*Node {
		if n.mapBodies((*Graph).lowerScans); n.Op == Scan {
			return n.scanAsWhile()
		}
		return nil
	}).Rewrite(func(_, n *Node) *Node {
		if n.Op == StopGrad || n.Op == Surrogate {
			return n.In[0]
		}
		return n
	})
}

func outOfRange(indices *Node, limit int) *Node {
	unsigned := indices.Reshape(indices.Size()).Bitcast(indices.DType.Unsigned())
	return unsigned.Integer(limit).Apply(LessEqual, unsigned).Reduce(Max, 0).Reshape()
}
