package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/verify"
)

// Flow is a graph with control flow, ready to run: acts that pass buffers to one another by number.
// A loop or a Map whose rows are small is one kernel, and so one Plan. The host drives the others.
type Flow struct {
	Values  int   // the graph's Params come first
	Acts    []Act // in order
	Outputs []int // all different, and none a Param
}

// Act is a Plan, a While with one body, or a Cond with two. A While's state is new, and is its alone.
type Act struct {
	Plan   *Plan
	Bodies []*Flow
	Trips  int // of a While; negative if only its state can tell

	In, Out []int
	Last    []bool // for each of In: nothing else reads it from here on
	Dead    []int  // the values that no later act reads
}

// BuildFlow plans a graph that has been through graph.Lower. It gives up once ctx is done.
func BuildFlow(ctx context.Context, g *graph.Graph, t *kernel.Target, o Options) (_ *Flow, err error) {
	defer graph.Stopped(&err)
	if err := supported(g, t); err != nil {
		return nil, err
	}
	b := &flowBuilder{ctx: ctx, target: t, options: o, values: make(map[*graph.Node]int), teams: make(map[*graph.Graph]*Plan)}
	g = b.unmap(g).Verified("unmapping")
	b.flow.Values = len(g.Params)
	for i, p := range g.Params {
		b.values[p] = i
	}
	if g.HasControl() {
		if whole := buildTeam(b.ctx, g, teamRows{count: 1}, t); whole != nil {
			b.flow.Outputs = b.add(Act{Plan: whole}, b.valuesOf(g.Params), len(g.Outputs))
			return b.finish(len(g.Params)), nil
		}
	}

	b.users = make(map[*graph.Node][]*graph.Node, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, in := range n.In {
			b.users[in] = append(b.users[in], n)
		}
	}
	b.outputs = g.Outputs
	holds := make(map[*graph.Node]held)
	for _, n := range sequenced(g, nil).Nodes {
		if len(n.Bodies) > 0 {
			b.control(n)
			continue
		}
		for _, in := range n.In {
			if b.has(in) {
				holds[in] = holding(in)
			}
			holds[n] = holds[n].union(holds[in])
		}
		if n.Op.Elementwise() && holds[n].excessive(n.Bytes()) {
			b.compute([]*graph.Node{n}, never)
		}
	}
	b.outputs = nil
	b.flow.Outputs = b.compute(g.Outputs, func(i, v int) bool {
		return v < len(g.Params) || slices.Index(unshaped(g.Outputs), unshaped(g.Outputs[i : i+1])[0]) < i
	})
	if b.err != nil {
		return nil, b.err
	}
	return b.finish(len(g.Params)), nil
}

type flowBuilder struct {
	ctx     context.Context
	target  *kernel.Target
	options Options
	flow    Flow
	err     error

	values  map[*graph.Node]int
	users   map[*graph.Node][]*graph.Node
	outputs []*graph.Node
	teams   map[*graph.Graph]*Plan // by the body of a Map
}

// unmap makes every Map that cannot be one kernel work on all its rows at once.
func (b *flowBuilder) unmap(g *graph.Graph) *graph.Graph {
	for changed := true; changed; {
		changed = false
		g = g.RewriteControl(func(n *graph.Node) []*graph.Node {
			if n.Op != graph.Map || b.teams[n.Bodies[0]] != nil {
				return nil
			}
			body := n.Bodies[0]
			if slices.ContainsFunc(body.Nodes, func(m *graph.Node) bool { return kindOf(m) > pointwise }) {
				if b.teams[body] = buildTeam(b.ctx, body, teamRows{count: n.In[0].Shape[0], mapped: len(n.In) - n.Index}, b.target); b.teams[body] != nil {
					return nil
				}
			}
			changed = true
			return n.Unmap().Inline(n.In)
		})
	}
	return g
}

func (b *flowBuilder) add(act Act, in []int, outputs int) []int {
	act.In = in
	for range outputs {
		act.Out = append(act.Out, b.flow.Values)
		b.flow.Values++
	}
	b.flow.Acts = append(b.flow.Acts, act)
	return slices.Clone(act.Out)
}

func (b *flowBuilder) valuesOf(nodes []*graph.Node) []int {
	values := make([]int, len(nodes))
	for i, n := range nodes {
		values[i] = b.values[n]
	}
	return values
}

func (b *flowBuilder) has(n *graph.Node) bool {
	_, ok := b.values[n]
	return ok
}

func never(_, _ int) bool { return false }

func (b *flowBuilder) control(n *graph.Node) {
	graph.StopIfDone(b.ctx)
	var out []int
	results := len(n.Bodies[0].Outputs)
	if n.Op == graph.Map {
		out = b.add(Act{Plan: b.teams[n.Bodies[0]]}, b.compute(n.In, never), results)
	} else if out = b.asTeam(n); out == nil {
		out = b.inStrips(n)
	}
	if out == nil {
		act := Act{}
		act.Trips, _ = n.Trips()
		for _, body := range n.Bodies {
			flow, err := BuildFlow(b.ctx, body, b.target, b.options)
			if err != nil {
				b.err = err
			}
			act.Bodies = append(act.Bodies, flow)
		}
		out = b.add(act, b.compute(n.In, func(i, _ int) bool { return n.Op == graph.While && i < results }), results)
	}
	for _, r := range b.users[n] {
		b.values[r] = out[r.Index]
	}
}

// asTeam adds a While or a Cond as one kernel, with its constants inside, if it is small enough,
// and returns the values of its results.
func (b *flowBuilder) asTeam(n *graph.Node) []int {
	alone, in := graph.Extract(nil, n.AllResults(), func(m *graph.Node) bool {
		return m.Op != graph.Const && slices.Contains(n.In, m)
	})
	plan := buildTeam(b.ctx, alone, teamRows{count: 1}, b.target)
	if plan == nil {
		return nil
	}
	return b.add(Act{Plan: plan}, b.compute(in, never), len(alone.Outputs))
}

// compute returns the values of nodes, adding a plan for those that have none yet.
// Where fresh says so of the i'th, whose value is v if it has one, it gets a copy that nothing else will use.
func (b *flowBuilder) compute(nodes []*graph.Node, fresh func(i, v int) bool) []int {
	nodes = unshaped(nodes)
	values := make([]int, len(nodes))
	var missing []*graph.Node
	var places []int
	for i, n := range nodes {
		if v, ok := b.values[n]; ok && !fresh(i, v) {
			values[i] = v
		} else {
			missing, places = append(missing, n), append(places, i)
		}
	}
	if missing == nil {
		return values
	}
	asked := len(missing)
	missing = append(missing, b.neededLater(missing)...)
	g, leaves := graph.Extract(nil, missing, b.has)
	plan, err := Build(b.ctx, g.Simplify(), b.target, b.options)
	if err != nil {
		b.err = err
	}
	for j, v := range b.add(Act{Plan: plan}, b.valuesOf(leaves), len(missing)) {
		if j < asked {
			values[places[j]] = v
		}
		if j >= asked || !fresh(places[j], b.flow.Values) && !b.has(missing[j]) {
			b.values[missing[j]] = v
		}
	}
	return values
}

// neededLater returns the nodes on the way to roots that something after them uses too.
func (b *flowBuilder) neededLater(roots []*graph.Node) (later []*graph.Node) {
	if b.outputs == nil {
		return nil
	}
	inside := make(map[*graph.Node]bool)
	var order []*graph.Node
	graph.Walk(roots, b.has, func(n *graph.Node, isLeaf bool) {
		if !isLeaf {
			inside[n], order = true, append(order, n)
		}
	})
	var escapes func(n *graph.Node) bool
	escapes = func(n *graph.Node) bool {
		return slices.Contains(b.outputs, n) || slices.ContainsFunc(b.users[n], func(u *graph.Node) bool {
			if isView(u) {
				return escapes(u)
			}
			return !inside[u] && len(u.Bodies) == 0
		})
	}
	for _, n := range order {
		if len(n.In) > 0 && !isView(n) && !slices.Contains(roots, n) && escapes(n) {
			later = append(later, n)
		}
	}
	return later
}

// finish works out when each value is read for the last time.
func (b *flowBuilder) finish(params int) *Flow {
	f := &b.flow
	needed := make([]bool, f.Values)
	for _, v := range f.Outputs {
		needed[v] = true
	}
	for i := len(f.Acts) - 1; i >= 0; i-- {
		act := &f.Acts[i]
		reads := make(map[int]int)
		for _, v := range act.In {
			reads[v]++
		}
		for _, v := range act.In {
			act.Last = append(act.Last, !needed[v] && reads[v] == 1)
		}
		for _, v := range slices.Concat(act.In, act.Out) {
			if !needed[v] {
				act.Dead, needed[v] = append(act.Dead, v), true
			}
		}
	}
	verify.After("planning a flow", func() error { return f.verify(params) })
	return f
}

// String lists the acts and their plans.
func (f *Flow) String() string {
	var w strings.Builder
	for _, act := range f.Acts {
		inner := ""
		if act.Plan != nil {
			inner = act.Plan.String()
		}
		for _, body := range act.Bodies {
			inner += body.String()
		}
		fmt.Fprintf(&w, "%v = %s %v\n", act.Out, []string{"run", "while", "if"}[len(act.Bodies)], act.In)
		for line := range strings.Lines(inner) {
			w.WriteString("    " + line)
		}
	}
	fmt.Fprintf(&w, "return %v\n", f.Outputs)
	return w.String()
}
