package onnx

import (
	"errors"
	"math"
	"slices"

	"github.com/axle/axle"
)

func init() {
	for name, f := range map[string]func(c *call) []*value{"If": ifOp, "Loop": loopOp, "Scan": scanOp} {
		registerValues(name, func(c *call) []*value { return c.frame.varying(f(c)) })
		operators[name].varies = true // a body sees names that are not the node's inputs
	}
}

func (c *call) subgraph(name string) *graph {
	c.require(c.attr(name).graph != nil, "attribute %s is not a graph", name)
	return c.attr(name).graph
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

// ifOp walks one branch if the host can know which, and otherwise leaves the choice to the device.
func ifOp(c *call) (out []*value) {
	branches := map[bool]*graph{true: c.subgraph("then_branch"), false: c.subgraph("else_branch")}
	var taken bool
	err := catch(func() { taken = c.truth(c.arg(0)) })
	if err == nil {
		return c.enter(branches[taken])
	}
	branch := func(which bool) axle.Func {
		return func(...*tensor) []*tensor { return c.tensors(c.enter(branches[which])) }
	}
	if !errors.Is(err, errNeedsValues) ||
		catch(func() { out = c.results(axle.Cond(c.in(0).Reshape(), branch(true), branch(false))) }) != nil {
		check(err)
	}
	return out
}

// loop is one call of Loop.
type loop struct {
	*call
	body    *graph
	carried []*value
}

// loopOp tries the device's loops, which need a state of constant shape, and then runs the loop from the host.
func loopOp(c *call) (out []*value) {
	l := loop{call: c, body: c.subgraph("body"), carried: c.args[min(2, len(c.args)):]}
	c.require(len(l.body.inputs) == 2+len(l.carried) && len(l.body.outputs) > len(l.carried) && !slices.Contains(l.carried, nil),
		"the body does not fit %d carried values", len(l.carried))
	for _, form := range []func() []*tensor{l.counted, l.conditional} {
		if catch(func() { out = c.results(form()) }) == nil {
			return out
		}
	}
	return l.fromHost()
}

var errOtherForm = errors.New("the loop is not of this form")

func alwaysTrue() *value { return hostValue(axle.Bool, []int{1}) }

// counted is for a loop whose number of steps the host knows. Grad works through it.
func (l loop) counted() []*tensor {
	steps := l.scalar(0, -1)
	if steps < 0 || steps > mostElements || l.has(1) && !l.truth(l.arg(1)) {
		check(errOtherForm)
	}
	final, stacked := axle.Scan(steps, func(carry []*tensor) (next, out []*tensor) {
		results := l.enter(l.body, slices.Insert(tensorValues(carry), 1, alwaysTrue())...)
		if l.has(1) && !l.truth(results[0]) {
			check(errOtherForm)
		}
		ts := l.tensors(results[1:])
		return append([]*tensor{carry[0].Add(1)}, ts[:len(l.carried)]...), ts[len(l.carried):]
	}, append([]*tensor{l.full(axle.Int64, 0)}, l.tensors(l.carried)...)...)
	return append(final[1:], stacked...)
}

// conditional is for a loop that stacks nothing.
func (l loop) conditional() []*tensor {
	if len(l.body.outputs) != 1+len(l.carried) {
		check(errOtherForm)
	}
	steps, going := l.full(axle.Int64, math.MaxInt64), l.full(axle.Bool, true)
	if l.has(0) {
		steps = l.in(0).Reshape()
	}
	if l.has(1) {
		going = l.in(1).Reshape()
	}
	return axle.While(func(carry []*tensor) *tensor {
		return carry[0].Less(steps).And(carry[1].Or(!l.has(1)))
	}, func(carry []*tensor) []*tensor {
		next := l.tensors(l.enter(l.body, slices.Insert(tensorValues(slices.Delete(slices.Clone(carry), 1, 2)), 1, alwaysTrue())...))
		return append([]*tensor{carry[0].Add(1), next[0].Reshape()}, next[1:]...)
	}, append([]*tensor{l.full(axle.Int64, 0), going}, l.tensors(l.carried)...)...)[2:]
}

// mostUnrolled is the steps of the longest loop that a trace repeats.
const mostUnrolled = 256

func (l loop) fromHost() []*value {
	steps, going, carried := l.scalar(0, math.MaxInt), !l.has(1) || l.truth(l.arg(1)), l.carried
	rows := make([][]*tensor, len(l.body.outputs)-1-len(carried))
	for i := 0; i < steps && going; i++ {
		if check(l.frame.ctx.Err()); l.frame.traced && i == mostUnrolled {
			check(errNeedsValues)
		}
		results := l.enter(l.body, append([]*value{hostValue(axle.Int64, []int{i}), alwaysTrue()}, carried...)...)
		going, carried = !l.has(1) || l.truth(results[0]), results[1:][:len(carried)]
		for j, v := range results[1+len(carried):] {
			rows[j] = append(rows[j], l.tensor(v))
		}
	}
	out := slices.Clone(carried)
	for j, port := range l.body.outputs[1+len(carried):] {
		if len(rows[j]) > 0 {
			out = append(out, l.result(axle.Stack(0, rows[j]...)))
			continue
		}
		shape := []int{0}
		for _, n := range port.Shape {
			shape = append(shape, max(n, 0))
		}
		out = append(out, &value{dtype: dtypeOf(port.element), shape: shape, data: []byte{}})
	}
	return out
}

func scanOp(c *call) []*value {
	if c.opset > 8 {
		return c.results(c.scan(c.all(), "scan_input_directions"))
	}
	// Opset 8 has a batch axis before all others.
	if c.has(0) {
		c.unsupported("sequence_lens")
	}
	return c.results(axle.Map(func(in ...*tensor) []*tensor { return c.scan(in, "directions") })(c.tensors(c.args[1:])...))
}

func (c *call) scan(in []*tensor, directions string) []*tensor {
	body, carries := c.subgraph("body"), len(in)-c.intAttr("num_scan_inputs", 0)
	c.require(0 <= carries && carries < len(in) && carries <= len(body.outputs), "num_scan_inputs does not fit the inputs and the body")
	setting := func(name string, i int) int {
		if list := c.intsAttr(name); i < len(list) {
			return list[i]
		}
		return 0
	}
	rows := slices.Clone(in[carries:])
	for i, x := range rows {
		if rows[i] = moveAxis(x, c.axis(setting("scan_input_axes", i), x.Rank()), 0); setting(directions, i) != 0 {
			rows[i] = rows[i].Stride(0, -1)
		}
	}
	final, stacked := axle.ScanRows(rows, func(carry, row []*tensor) (next, out []*tensor) {
		results := c.tensors(c.enter(body, tensorValues(slices.Concat(carry, row))...))
		return results[:carries], results[carries:]
	}, in[:carries]...)
	for i, y := range stacked {
		if check(y.Err()); setting("scan_output_directions", i) != 0 {
			y = y.Stride(0, -1)
		}
		final = append(final, moveAxis(y, 0, c.axis(setting("scan_output_axes", i), y.Rank())))
	}
	return final
}
