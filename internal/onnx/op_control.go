package onnx

import (
	"errors"
	"math"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ints"
	"github.com/axle/axle/internal/ops/composite"
)

func init() {
	for name, f := range map[string]func(c *call) []*value{"If": ifOp, "Loop": loopOp, "Scan": scanOp} {
		registerValues(name, func(c *call) []*value { return c.frame.varying(f(c)) })
		operators[name].varies = true // a body sees names that are not the node's inputs
	}
	checkAtLoad(func(c *call) {
		c.checkSubgraph("then_branch", 0, len(c.outputs))
		c.checkSubgraph("else_branch", 0, len(c.outputs))
	}, "If")
	checkAtLoad(func(c *call) {
		inputs, outputs := max(len(c.args), 2), len(c.attr("body").graph.outputs)
		c.checkSubgraph("body", inputs, max(outputs, inputs-1, 1+len(c.outputs)))
	}, "Loop")
	checkAtLoad(func(c *call) {
		inputs, scanned := len(c.args)-ints.Bit(c.opset == 8), c.intAttr("num_scan_inputs", 0)
		carries := inputs - scanned
		c.require(0 <= carries && carries <= len(c.outputs), "num_scan_inputs is %d, of %d inputs and for %d outputs", scanned, inputs, len(c.outputs))
		c.checkSubgraph("body", inputs, len(c.outputs))
		c.checkLengths(scanned, "directions", "scan_input_axes", "scan_input_directions")
		c.checkLengths(len(c.outputs)-carries, "scan_output_axes", "scan_output_directions")
	}, "Scan")
}

// checkSubgraph fails unless a subgraph, if the node has it, has so many inputs and outputs. An input that is also a weight may be left out.
func (c *call) checkSubgraph(name string, inputs, outputs int) {
	if !c.hasAttr(name) {
		return
	}
	g := c.attr(name).graph
	lacks := slices.ContainsFunc(g.inputs[min(inputs, len(g.inputs)):], func(p Port) bool {
		return !slices.ContainsFunc(g.weights, func(s *stored) bool { return s.name == p.Name })
	})
	c.require(len(g.inputs) >= inputs && !lacks && len(g.outputs) == outputs,
		"%s has %d inputs and %d outputs, not %d and %d", name, len(g.inputs), len(g.outputs), inputs, outputs)
}

// enter walks a subgraph.
func (c *call) enter(g *graph, in ...*value) []*value {
	return c.frame.nested().walk(g, c.frame.varying(in))
}

func (c *call) tensors(values []*value) []*tensor {
	ts := make([]*tensor, len(values))
	for i, v := range values {
		c.require(v != nil, "an input is missing")
		ts[i] = c.tensor(v)
	}
	return ts
}

func tensorValues(ts []*tensor) []*value {
	values := make([]*value, len(ts))
	for i, t := range ts {
		values[i] = tensorValue(t)
	}
	return values
}

func (c *call) truth(v *value) bool {
	c.require(sizeOf(v.shape) == 1 && v.dtype == axle.Bool, "the condition is %v%v, not one bool", v.dtype, v.shape)
	return c.frame.read(v)[0] != 0
}

// speculate calls f to trace a branch or a loop for the device, and returns its failure. Such a failure is no fault
// of the model's, whose subgraph may never run: the host then does the choosing, and meets it only if it does.
func (c *call) speculate(f func(c *call) []*tensor) (out []*value, err error) {
	inner, within, spent := *c, *c.frame, c.frame.budget.spent
	inner.frame, within.speculative = &within, true
	err = catch(func() { out = c.results(f(&inner)) })
	check(c.frame.ctx.Err())
	if err != nil && !c.frame.speculative {
		c.frame.budget.spent = spent
		clear(c.frame.paid)
	}
	return out, err
}

// ifOp walks one branch if the host can know which, and otherwise leaves the choice to the device.
func ifOp(c *call) []*value {
	branches := map[bool]*graph{true: c.attr("then_branch").graph, false: c.attr("else_branch").graph}
	var taken bool
	unknown := catch(func() { taken = c.truth(c.arg(0)) })
	if unknown == nil {
		return c.enter(branches[taken])
	}
	if !errors.Is(unknown, errNeedsValues) {
		check(unknown)
	}
	out, err := c.speculate(func(c *call) []*tensor {
		branch := func(which bool) axle.Func {
			return func(...*tensor) []*tensor { return c.tensors(c.enter(branches[which])) }
		}
		return axle.Cond(c.in(0).Reshape(), branch(true), branch(false))
	})
	if err != nil {
		check(unknown)
	}
	return out
}

// loop is one call of Loop. The operator's text says to ignore the body's condition if the node has none. But onnxscript
// writes "for ... break" so, and ONNX Runtime obeys the body, as this does.
type loop struct {
	body    *graph
	carried []*value
}

// loopOp tries the device's loops, which need a state of constant shape, and then runs the loop from the host.
func loopOp(c *call) []*value {
	l := loop{body: c.attr("body").graph, carried: c.args[min(2, len(c.args)):]}
	out, err := c.speculate(l.counted)
	if errors.Is(err, errOtherForm) {
		out, err = c.speculate(l.conditional)
	}
	if err != nil {
		return l.fromHost(c)
	}
	return out
}

var errOtherForm = errors.New("the loop is not of this form")

func alwaysTrue() *value { return hostValue(axle.Bool, []int{1}) }

// requireForm ends the attempt at one form of loop unless the host can tell that holds does.
func requireForm(holds func() bool) {
	var ok bool
	if catch(func() { ok = holds() }) != nil || !ok {
		check(errOtherForm)
	}
}

// counted is for a loop whose number of steps the host knows. Grad works through it.
func (l loop) counted(c *call) []*tensor {
	var steps int
	requireForm(func() bool {
		steps = c.scalar(0, -1)
		return 0 <= steps && steps <= mostElements && (!c.has(1) || c.truth(c.arg(1)))
	})
	final, stacked := axle.Scan(steps, func(carry []*tensor) (next, out []*tensor) {
		results := c.enter(l.body, slices.Insert(tensorValues(carry), 1, alwaysTrue())...)
		requireForm(func() bool { return c.truth(results[0]) })
		ts := c.tensors(results[1:])
		return append([]*tensor{carry[0].Add(1)}, ts[:len(l.carried)]...), ts[len(l.carried):]
	}, append([]*tensor{c.full(axle.Int64, 0)}, c.tensors(l.carried)...)...)
	return append(final[1:], stacked...)
}

// conditional is for a loop that stacks nothing.
func (l loop) conditional(c *call) []*tensor {
	requireForm(func() bool { return len(l.body.outputs) == 1+len(l.carried) })
	steps, going := c.full(axle.Int64, math.MaxInt64), c.full(axle.Bool, true)
	if c.has(0) {
		steps = c.in(0).Reshape()
	}
	if c.has(1) {
		going = c.in(1).Reshape()
	}
	return axle.While(func(carry []*tensor) *tensor {
		return carry[0].Less(steps).And(carry[1])
	}, func(carry []*tensor) []*tensor {
		in := tensorValues(carry)
		in[1] = alwaysTrue()
		next := c.tensors(c.enter(l.body, in...))
		return append([]*tensor{carry[0].Add(1), next[0].Reshape()}, next[1:]...)
	}, append([]*tensor{c.full(axle.Int64, 0), going}, c.tensors(l.carried)...)...)[2:]
}

func (l loop) fromHost(c *call) []*value {
	steps, going := c.scalar(0, math.MaxInt), !c.has(1) || c.truth(c.arg(1))
	return c.repeat(l.body, l.carried, len(l.body.outputs)-1-len(l.carried), func(h *hostLoop, i int) bool {
		if i >= steps || !going {
			return false
		}
		results := h.inner.enter(l.body, append([]*value{hostValue(axle.Int64, []int{i}), alwaysTrue()}, h.carried...)...)
		h.take(results[1:])
		going = h.inner.truth(results[0])
		return true
	})
}

func scanOp(c *call) []*value {
	if c.opset > 8 {
		return c.results(c.scan(c.all(), "scan_input_directions"))
	}
	// Opset 8 has a batch axis before all others.
	return c.results(axle.Map(func(in ...*tensor) []*tensor { return c.scan(in, "directions") })(c.tensors(c.args[1:])...))
}

func (c *call) scan(in []*tensor, directions string) []*tensor {
	body, carries := c.attr("body").graph, len(in)-c.intAttr("num_scan_inputs", 0)
	setting := func(name string, i int) int {
		if c.hasAttr(name) {
			return c.attr(name).ints[i]
		}
		return 0
	}
	rows := slices.Clone(in[carries:])
	for i, x := range rows {
		rows[i] = composite.MoveAxis(x, c.axis(setting("scan_input_axes", i), x.Rank()), 0)
		if setting(directions, i) != 0 {
			rows[i] = rows[i].Stride(0, -1)
		}
		c.require(rows[i].Dim(0) == rows[0].Dim(0), "the scanned axes have sizes %d and %d", rows[0].Dim(0), rows[i].Dim(0))
	}
	results, err := c.speculate(func(c *call) []*tensor {
		final, stacked := axle.ScanRows(rows, func(carry, row []*tensor) (next, out []*tensor) {
			results := c.tensors(c.enter(body, tensorValues(slices.Concat(carry, row))...))
			return results[:carries], results[carries:]
		}, in[:carries]...)
		return append(final, stacked...)
	})
	if err != nil {
		results = c.repeat(body, tensorValues(in[:carries]), len(body.outputs)-carries, func(h *hostLoop, i int) bool {
			if i == rows[0].Dim(0) {
				return false
			}
			args := slices.Clone(h.carried)
			for _, x := range rows {
				args = append(args, tensorValue(h.inner.own(x.To(c.device)).Slice(0, i, i+1).Squeeze(0)))
			}
			h.take(h.inner.enter(body, args...))
			return true
		})
	}
	out := c.tensors(results)
	for i, y := range out[carries:] {
		if setting("scan_output_directions", i) != 0 {
			y = y.Stride(0, -1)
		}
		out[carries+i] = composite.MoveAxis(y, 0, c.axis(setting("scan_output_axes", i), y.Rank()))
	}
	return out
}
