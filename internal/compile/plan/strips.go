package plan

import (
	"slices"

	"github.com/axle/axle/internal/compile/graph"
)

// A loop over long vectors whose elements never meet can be cut into strips, each a row for a team.
// It may also stack sums of those vectors, scaled and shifted: then each strip stacks its own share,
// and a second launch adds the shares up.

// strips describes the cut. The last strip overlaps the one before, so that all have one width.
type strips struct{ length, width int }

func (s strips) count() int { return ceilDiv(s.length, s.width) }

// long reports whether n's last axis is the one that is cut.
func (s strips) long(n *graph.Node) bool {
	return len(n.Shape) > 0 && n.Shape[len(n.Shape)-1] == s.length
}

const (
	gpuStrip = 256
	cpuStrip = 1024
)

// inStrips adds the acts for a While if it can be cut, and returns the values of its results.
func (b *flowBuilder) inStrips(n *graph.Node) []int {
	s := strips{width: cpuStrip}
	if b.target.GPU {
		s.width = gpuStrip
	}
	for _, in := range n.In {
		if len(in.Shape) > 0 {
			s.length = max(s.length, in.Shape[len(in.Shape)-1])
		}
	}
	if n.Op != graph.While || s.length <= s.width {
		return nil
	}
	g, in := graph.Extract(nil, n.AllResults(), func(m *graph.Node) bool {
		inside := m == n || m.Op == graph.Result && m.In[0] == n || m.Op == graph.Const || m.Op.Elementwise()
		return b.has(m) || !inside && (m.Op != graph.Broadcast || m.In[0].Size() > 1) && m.Op != graph.Reshape
	})
	c := cutter{strips: s, shares: make(map[*graph.Node]bool), stacks: make(map[*graph.Node]bool)}
	cut := c.graph(g, nil, []*graph.Node{graph.NewParam(0, graph.IndexType(s.length+s.width), nil)})
	if c.failed {
		return nil
	}
	plan := buildTeam(b.ctx, cut.Verified("cutting strips"), teamRows{count: s.count(), strips: s, whole: g}, b.target)
	if plan == nil {
		return nil
	}
	out := b.add(Act{Plan: plan}, b.compute(in, never), len(g.Outputs))
	for i, r := range cut.Outputs {
		if s.long(g.Outputs[i]) || !slices.ContainsFunc(b.users[n], func(u *graph.Node) bool { return u.Index == i }) {
			continue
		}
		each := graph.NewParam(0, r.DType, []int{s.count(), r.Size()})
		b.values[each] = out[i]
		total := each.Slice(0, 0, 1)
		if c.shares[r] {
			total = each.Reduce(graph.Sum, 0)
		}
		out[i] = b.compute([]*graph.Node{total}, never)[0]
	}
	return out
}

// cutter rewrites graphs for one strip.
type cutter struct {
	strips
	shares map[*graph.Node]bool // new nodes that hold a strip's share of the old one's value
	stacks map[*graph.Node]bool // new Params that are the stack of a Scan
	failed bool
}

// graph returns g for a strip, with a last Param like extra for the strip's number.
// If g is a loop's body, in is that loop's inputs.
func (c *cutter) graph(g *graph.Graph, in, extra []*graph.Node) *graph.Graph {
	like := slices.Concat(g.Params, extra)
	for i, p := range g.Params {
		like[i] = c.narrowed(p.With())
	}
	return graph.Function(like, func(p []*graph.Node) []*graph.Node {
		for i, n := range in {
			c.stacks[p[i]] = isStack(n)
		}
		return g.Replay(p, func(old, n *graph.Node) *graph.Node { return c.node(old, c.narrowed(n), p[len(p)-1]) })
	})
}

func (c *cutter) narrowed(n *graph.Node) *graph.Node {
	if c.long(n) {
		n.Shape = graph.WithDim(n.Shape, len(n.Shape)-1, c.width)
	}
	return n
}

func (c *cutter) node(old, n, strip *graph.Node) *graph.Node {
	shared := func(in *graph.Node) bool { return c.shares[in] }
	switch long := c.long(old); {
	case n.Op == graph.While && !slices.ContainsFunc(n.In, shared):
		n.Bodies = []*graph.Graph{c.graph(n.Bodies[0], n.In, []*graph.Node{strip})}
		n.In, n.Index = append(n.In, strip), n.Index+1
		c.checkStacks(n)
	case n.Op == graph.Result && !c.failed:
		c.shares[n] = c.shares[n.In[0].Bodies[0].Outputs[n.Index]]
	case len(n.Bodies) > 0:
		c.failed = true
	case slices.ContainsFunc(n.In, shared):
		c.failed = c.failed || long
		return c.share(n, strip)
	case n.Op == graph.Sum && old.Size() == 1 && old.In[0].Size() == c.length && c.long(old.In[0]) && !n.DType.IsHalf():
		// What the last strip repeats of the one before does not count.
		x := n.In[0]
		repeated := strip.Add(strip.Number(1)).Mul(strip.Integer(c.width)).Sub(strip.Integer(c.length)).BroadcastTo(x.Shape...)
		n.In[0] = graph.Range(strip.DType, c.width).Reshape(x.Shape...).Apply(graph.Less, repeated).Select(x.Number(0), x)
		c.shares[n] = true
	case !long:
		c.failed = c.failed || slices.ContainsFunc(old.In, c.long)
	case n.Op == graph.Reshape:
		c.failed = c.failed || !c.long(old.In[0])
	case n.Op == graph.Broadcast:
		c.failed = c.failed || old.In[0].Size() > 1
	case n.Op == graph.Update || n.Op == graph.Gather:
		c.failed = c.failed || c.long(old.In[1])
	default:
		c.failed = c.failed || n.Op != graph.Const && !n.Op.Elementwise()
	}
	return n
}

// share continues a strip's share through n, which must be linear in it.
func (c *cutter) share(n, strip *graph.Node) *graph.Node {
	x, y := n.In[0], n.In[len(n.In)-1]
	switch n.Op {
	case graph.Add, graph.Sub: // a term that is no share is added by the first strip alone
		first := strip.Apply(graph.Equal, strip.Number(0)).BroadcastTo(n.Shape...)
		for i, in := range n.In {
			if !c.shares[in] {
				n.In[i] = first.Select(in, in.Number(0))
			}
		}
	case graph.Mul:
		c.failed = c.failed || c.shares[x] && c.shares[y]
	case graph.Div:
		c.failed = c.failed || c.shares[y] || !n.DType.IsFloat()
	case graph.Update: // anything but shares beside the window would be counted once for each strip
		c.failed = c.failed || c.shares[n.In[1]] || !c.shares[y] || !c.shares[x] && !c.stacks[unshaped(n.In[:1])[0]]
	default:
		c.failed = c.failed || n.Op != graph.Neg && n.Op != graph.Reshape
	}
	c.shares[n] = true
	return n
}

// checkStacks allows a share in a loop's state only as the stack of a Scan, which nothing in the loop reads.
func (c *cutter) checkStacks(loop *graph.Node) {
	for i, out := range loop.Bodies[0].Outputs {
		if c.shares[out] && !isStack(loop.In[i]) {
			c.failed = true
		}
	}
}

// isStack reports whether n is what a Scan's stack begins as, of which every element will be overwritten.
func isStack(n *graph.Node) bool { return n.Op == graph.Const && n.Index == 1 }
