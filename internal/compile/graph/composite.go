package graph

import (
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Recipe is a function of many primitives, which are not made until a graph is. A call whose program is cached
// then records and looks up one node, however long its formula.
type Recipe struct {
	// Name and Args must tell it from every other function of the same inputs.
	Name string
	Args []int

	// Make may make no index check.
	Make func(in []*Node) []*Node

	whole *Graph // that Make inlines, if the Composite has no value of its own, but a Result for each output
}

// part is the Attrs of a Composite.
type part struct {
	*Recipe
	result int
}

func (p part) String() string { return fmt.Sprint(p.Name, p.Args, p.result) }

func (p part) appendKey(key []byte) []byte {
	return ints.AppendKey(append(ints.AppendKey(key, len(p.Name), p.result), p.Name...), p.Args...)
}

// Result makes the Composite for one of r's results, which has the given type. All calls on r must give the same inputs.
func (r *Recipe) Result(i int, dt dtype.T, shape []int, in ...*Node) *Node {
	return &Node{Op: Composite, DType: dt, Shape: shape, In: in, Attrs: part{r, i}}
}

// Compose is Recipe.Result for a function of n with one result.
func (n *Node) Compose(name string, args []int, dt dtype.T, shape []int, f func(x *Node) *Node) *Node {
	r := &Recipe{Name: name, Args: args, Make: func(in []*Node) []*Node { return []*Node{f(in[0])} }}
	return r.Result(0, dt, shape, n)
}

// Composable reports whether g can be a Composite. A key does not tell where an index check was asked for,
// and a caller's own kernel must be free to go.
func (g *Graph) Composable() bool {
	return min(len(g.Params), len(g.Outputs)) > 0 && !g.HasChecks() && !g.HasExternal()
}

// AsComposite is Inline for a Composable graph that has no Composite itself. It makes one node, with a Result for each output if there are several.
// Those are evaluated together, as a loop's are.
func (g *Graph) AsComposite(args []*Node) []*Node {
	r := &Recipe{Name: hex.EncodeToString(g.appendKey(nil)), Make: g.Inline}
	if out := g.Outputs[0]; len(g.Outputs) == 1 {
		return []*Node{r.Result(0, out.DType, out.Shape, slices.Clone(args)...)}
	}
	r.whole = g
	return (&Node{Op: Composite, In: slices.Clone(args), Attrs: part{Recipe: r}}).AllResults()
}

// Whole returns the graph that n stands for, if AsComposite made it with several results, and otherwise nil.
func (n *Node) Whole() *Graph {
	if n.Op != Composite {
		return nil
	}
	return n.Attrs.(part).whole
}

// Sources returns the inputs of such a node whose failed index checks would pass to one of its results.
func (n *Node) Sources(result int) (sources []*Node) {
	Walk(n.Whole().Outputs[result:][:1], func(m *Node) bool { return m.Op == Salvage }, func(m *Node, _ bool) {
		if m.Op == Param {
			sources = append(sources, n.In[m.Position()])
		}
	})
	return sources
}

// Primitives returns the nodes that a Composite will become, for an estimate of what it costs.
func (n *Node) Primitives() (all []*Node) {
	p := n.Attrs.(part)
	Walk(p.Make(n.In)[p.result:][:1], func(m *Node) bool { return slices.Contains(n.In, m) }, func(m *Node, isInput bool) {
		if !isInput {
			all = append(all, m)
		}
	})
	return all
}

// ExpandComposites replaces each Composite with its primitives.
func (g *Graph) ExpandComposites() *Graph {
	if !slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n.Op == Composite }) {
		return g
	}
	made := make(map[*Recipe][]*Node)
	return g.Rewrite(func(_, n *Node) *Node {
		if n.Op == Result && n.In[0].Whole() != nil {
			return made[n.In[0].Attrs.(part).Recipe][n.Position()]
		}
		p, ok := n.Attrs.(part)
		if !ok {
			return n
		}
		if made[p.Recipe] == nil {
			made[p.Recipe] = p.Make(n.In)
		}
		if p.whole != nil {
			return n
		}
		return made[p.Recipe][p.result]
	})
}
