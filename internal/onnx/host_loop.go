package onnx

import (
	"errors"
	"slices"

	"github.com/axle/axle"
)

// mostUnrolled is the steps of the longest loop that a trace repeats.
const mostUnrolled = 256

// hostLoop is a Loop or a Scan whose body the host walks for each step. Under a trace that unrolls it. Otherwise the
// loop's state is evaluated as it goes, and all else that the steps made is freed, so that it runs in constant memory.
type hostLoop struct {
	outer   *call
	body    *graph
	carried []*value

	inner  *call      // owns what has been made since the last flush
	rows   [][]*value // for each stacked output, since the last flush
	blocks [][]*tensor
	steps  int   // since the last flush
	spent  int64 // of the budget, at the last flush
}

// repeat calls step until it returns false, and returns the carried values and then the stacked ones.
func (c *call) repeat(body *graph, carried []*value, stacked int, step func(l *hostLoop, i int) bool) []*value {
	l := &hostLoop{outer: c, body: body, carried: carried, rows: make([][]*value, stacked), blocks: make([][]*tensor, stacked), spent: c.frame.budget.spent}
	l.inner = c.inNewScope()
	defer func() { l.inner.scope.Close() }()
	unrolls := c.frame.traced || c.frame.speculative
	err := catch(func() {
		for i := 0; step(l, i); i++ {
			check(c.frame.ctx.Err())
			if !unrolls {
				l.flushIfDue()
			} else if i == mostUnrolled {
				check(errNeedsValues)
			}
		}
	})
	if unrolls && errors.Is(err, axle.ErrOutOfMemory) {
		err = errNeedsValues
	}
	check(err)
	l.stackRows()
	out := c.adopt(l.carried)
	for j, port := range body.outputs[len(body.outputs)-stacked:] {
		if len(l.blocks[j]) > 0 {
			out = append(out, c.result(axle.Concat(0, l.blocks[j]...)))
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

// take records a step's results: the next carried values, and then a row of each stacked output.
func (l *hostLoop) take(results []*value) {
	l.carried = results[:len(l.carried)]
	for j, v := range results[len(l.carried):] {
		l.rows[j] = append(l.rows[j], v)
	}
}

func (l *hostLoop) stackRows() (fresh []*tensor) {
	for j, rows := range l.rows {
		if len(rows) > 0 {
			block := l.outer.own(axle.Stack(0, l.inner.tensors(rows)...))
			checkUsable(block)
			l.blocks[j], l.rows[j], fresh = append(l.blocks[j], block), nil, append(fresh, block)
		}
	}
	return fresh
}

// flushIfDue evaluates the state and frees the rest after every step, or less often if a long sequence is carried, each
// of whose tensors a flush handles.
func (l *hostLoop) flushIfDue() {
	const itemsForStep = 16
	items, b := 0, l.outer.frame.budget
	for _, v := range l.carried {
		items += len(v.items)
	}
	if l.steps++; l.steps*itemsForStep < items && b.spent-l.spent < (b.limit-l.spent)/4 {
		return
	}
	blocks, old := l.stackRows(), l.inner
	l.inner, l.steps = l.outer.inNewScope(), 0
	l.carried = l.inner.adopt(l.carried)
	old.scope.Close()
	err := axle.Eval(l.outer.frame.ctx, slices.Concat(blocks, tensorsOf(l.carried))...)
	switch {
	case errors.Is(err, axle.ErrTraced): // the caller's own transform is unrolling the loop
		return
	case !errors.Is(err, axle.ErrIndex): // which a read reports, if it depends on it
		check(err)
	}
	clear(l.outer.frame.paid)
	b.spent = l.spent
	b.spend(len(blocks)*heapForPrimitive, "'s loop")
	l.spent = b.spent
}

// inNewScope returns a copy of the call, all of whose tensors close with its scope.
func (c *call) inNewScope() *call {
	inner, f := *c, *c.frame
	inner.scope = axle.NewScope()
	inner.frame, f.scope = &f, inner.scope
	return &inner
}

// adopt returns values whose handles belong to the call's frame.
func (c *call) adopt(values []*value) []*value {
	values = slices.Clone(values)
	for i, v := range values {
		switch {
		case v.items != nil:
			values[i] = &value{items: c.adopt(v.items)}
		case v.data == nil:
			values[i] = tensorValue(c.frame.scope.Track(v.tensor.To(c.device)))
		}
	}
	return values
}

// tensorsOf returns the handles of those values, and items of sequences, that are on the device.
func tensorsOf(values []*value) (ts []*tensor) {
	for _, v := range values {
		if v.items != nil {
			ts = append(ts, tensorsOf(v.items)...)
		} else if v.data == nil {
			ts = append(ts, v.tensor)
		}
	}
	return ts
}
