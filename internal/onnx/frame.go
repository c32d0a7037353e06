package onnx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/axle/axle"
	ir "github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// frame is one walk over one graph.
type frame struct {
	*pass
	scope  *axle.Scope // of the values that are not fixed
	outer  *frame      // whose names this graph can see
	names  map[string]*value
	reused map[any]*tensor // see [call.reuse]

	// speculative says that the graph is in a branch or a loop's body that the device may never run.
	// So nothing of it is kept for other walks, and nothing costly is computed while it is walked.
	speculative bool
}

// pass is what the frames of one walk over the model share.
type pass struct {
	ctx       context.Context
	program   *Program
	traced    bool // the walk is under Jit
	isDryRun  bool
	guessing  bool       // the dry run is at a node that depends on a guessed size
	unflushed *unflushed // nil under Jit

	placeholders []*tensor // of the graph's inputs, under Jit
	symbols      *symbols  // of a padded walk

	steps  int // nodes so far
	budget *budget
	paid   map[*ir.Node]bool // see payFor
}

func (p *Program) newFrame(ctx context.Context, traced bool) *frame {
	shared := &pass{ctx: ctx, program: p, traced: traced, budget: newBudget(ctx, p.memory), paid: make(map[*ir.Node]bool)}
	if !traced {
		shared.unflushed = &unflushed{lastUses: p.lastUses()}
	}
	return &frame{pass: shared, scope: axle.NewScope()}
}

// errNeedsValues ends a trace that cannot go on without the value of a placeholder.
var errNeedsValues = errors.New("a size or a branch depends on the values of the inputs")

// nested returns a frame for a subgraph.
func (f *frame) nested() *frame {
	inner := *f
	inner.outer = f
	return &inner
}

func (f *frame) bindWeights(g *graph) {
	f.budget.spend(bytesInPart*(len(g.weights)+len(g.inputs)+len(g.outputs)), "'s graph")
	f.names = make(map[string]*value, len(g.nodes)+len(g.weights))
	f.reused = make(map[any]*tensor)
	for _, s := range g.weights {
		f.names[s.name] = s.value
	}
}

// walk returns the outputs of g. Inputs past g's own replace its defaults, unless they are nil.
func (f *frame) walk(g *graph, in []*value) []*value {
	f.bindWeights(g)
	for i, p := range slices.Concat(g.inputs, g.defaults) {
		if i < len(in) && in[i] != nil {
			f.names[p.Name] = in[i]
		} else if f.names[p.Name] == nil {
			f.names[p.Name] = nil // an optional input of a function
		}
	}
	for i, n := range g.nodes {
		f.visit(n)
		if f.unflushed != nil && g == f.program.graph {
			f.noteResults(i, n)
		}
	}
	out := make([]*value, len(g.outputs))
	for i, p := range g.outputs {
		if out[i] = f.lookUp(p.Name); out[i] == nil {
			fail("output %q has no value", p.Name)
		}
	}
	return out
}

// visit runs a node, and names it in any error.
func (f *frame) visit(n *node) {
	check(f.ctx.Err())
	if f.steps++; f.traced && f.steps > mostNodes || f.isDryRun && f.steps > mostDryRunNodes {
		check(errNeedsValues)
	}
	if f.guessing && (n.is("If") || n.is("Loop") || n.is("Scan")) { // it could take a path that no run takes
		check(errNeedsValues)
	}
	if err := catch(func() { f.step(n) }); err != nil {
		check(fmt.Errorf("%s: %w", n.label(), err))
	}
}

func (f *frame) lookUp(name string) *value {
	for ; f != nil; f = f.outer {
		if v, ok := f.names[name]; ok {
			return v
		}
	}
	fail("nothing named %q has been computed", name)
	return nil
}

func (f *frame) step(n *node) {
	// An operator may make a primitive for each input and output before any of them is paid for.
	f.budget.afford((len(n.inputs)+len(n.outputs))*heapForPrimitive/4, "'s graph")
	args, fixed := make([]*value, len(n.inputs)), true
	for i, name := range n.inputs {
		if name != "" {
			args[i] = f.lookUp(name)
			fixed = fixed && (args[i] == nil || args[i].fixed)
		}
	}
	var out []*value
	switch {
	case n.body != nil:
		inner := *f
		inner.outer = nil
		out = inner.walk(n.body, args)
	case f.symbols != nil && f.needsPaddingRule(n, args):
		out = f.applyPadded(n, args)
	case fixed && !n.operator.varies:
		out = f.share(&n.folded, func() []*value { return f.apply(n, args) })
	default:
		out = f.apply(n, args)
	}
	for i, name := range n.outputs {
		if name == "" {
			continue
		}
		if i >= len(out) || out[i] == nil {
			fail("it has no output %d", i)
		}
		f.budget.spend(heapForNode+len(out[i].data)+8*len(out[i].items), "'s values")
		f.names[name] = out[i]
	}
}

func (f *frame) apply(n *node, args []*value) []*value {
	c := &call{node: n, device: f.program.device, frame: f, args: args, scope: axle.NewScope()}
	defer c.scope.Close()
	half := slices.ContainsFunc(args, isHalf)
	if !half && f.program.options.Half == 0 {
		return n.operator.run(c)
	}
	first := n.magnitudeOf(args)
	var out []*value
	switch {
	case half:
		out = c.onHalves(first)
	case n.multiplies(0) && slices.ContainsFunc(args, isFloat32) && !c.isOuterProduct():
		out = c.onNarrowed()
	case n.multiplies(0):
		out, first = n.operator.run(c), unknown
	default:
		out = n.operator.run(c)
	}
	// Some operators pass on a value that others have too.
	if len(out) > 0 && out[0] != nil && !out[0].fixed && !slices.Contains(args, out[0]) && first != unknown {
		out[0].magnitude = first
	}
	if f.program.options.Half != 0 && !n.operator.varies && slices.ContainsFunc(args, func(v *value) bool { return v != nil && !v.fixed }) {
		out = slices.Clone(out)
		c.narrowResults(out)
	}
	return out
}

// share computes values once for the program. If two walks race, the loser's stay unused.
func (f *frame) share(slot *atomic.Pointer[[]*value], compute func() []*value) []*value {
	if f.speculative || f.isDryRun {
		return compute()
	}
	if slot.Load() == nil {
		out := slices.Clone(compute())
		for i, v := range out {
			if v != nil && !v.fixed {
				out[i] = &value{dtype: v.dtype, shape: v.shape, data: v.data, fixed: true, magnitude: v.magnitude}
				if v.data == nil {
					out[i].tensor = f.program.scope.Track(v.tensor)
				}
			}
		}
		slot.CompareAndSwap(nil, &out)
	}
	return *slot.Load()
}

// tensor returns the value's own handle.
func (f *frame) tensor(v *value) *axle.Tensor {
	if v.items != nil {
		fail("a sequence is given for a tensor")
	}
	if isTable(v) {
		return f.tableOnDevice(v)
	}
	if v.data == nil {
		return v.tensor
	}
	if !v.fixed {
		return f.scope.Track(onDevice(f.program.device, v.dtype, v.data, v.shape))
	}
	v.upload.Do(func() { v.tensor = f.program.scope.Track(onDevice(f.program.device, v.dtype, v.data, v.shape)) })
	return v.tensor
}

// read returns a value's bytes, computing them on the device if it must.
func (f *frame) read(v *value) []byte {
	if v.dtype.Bits() < 8 {
		fail("a size or an index is %v", v.dtype)
	}
	if v.data != nil {
		return v.data
	}
	provided(!isPadded(v))
	if f.isDryRun || f.speculative && f.payFor(v.tensor) {
		check(errNeedsValues)
	}
	f.budget.afford(dtype.T(v.dtype).Bytes(sizeOf(v.shape)), "'s work on values")
	if f.unflushed != nil && !v.fixed {
		f.flush(v.tensor)
	}
	data, err := axle.Fetch(f.ctx, v.tensor)
	if errors.Is(err, axle.ErrTraced) {
		err = f.whyUnknown(v.tensor)
	}
	check(err)
	return data[0]
}

// varying returns values that are not known to be the same in every run, so that nothing is folded from them.
func (f *frame) varying(values []*value) []*value {
	values = slices.Clone(values)
	for i, v := range values {
		switch {
		case v == nil || !v.fixed:
		case v.data != nil:
			values[i] = &value{dtype: v.dtype, shape: v.shape, data: v.data}
		default:
			values[i] = tensorValue(f.scope.Track(v.tensor.To(f.program.device)))
		}
	}
	return values
}
