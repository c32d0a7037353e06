package axle

import (
	"cmp"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// Scan runs body steps times on the device. The first step's carry is init, and each step gives the next carry,
// of the same dtypes and shapes, and any outputs. Scan returns the final carry, and each output's values stacked
// along a new first axis. Grad works through it, in time linear in steps.
func Scan(steps int, body func(carry []*Tensor) (next, out []*Tensor), init ...*Tensor) (final, stacked []*Tensor) {
	if body == nil {
		return failAll(len(init), nil, describe("Scan", "", errNilFunc)), nil
	}
	return scan("Scan", steps, func(carry, _ []*Tensor) (next, out []*Tensor) { return body(carry) }, init, nil)
}

// ScanRows is Scan with a step for each row of the given tensors, whose first axes have one size.
// body gets that step's row of each.
func ScanRows(rows []*Tensor, body func(carry, row []*Tensor) (next, out []*Tensor), init ...*Tensor) (final, stacked []*Tensor) {
	if body == nil {
		return failAll(len(init), nil, describe("ScanRows", "", errNilFunc)), nil
	}
	steps := -1
	if len(rows) > 0 {
		steps = rows[0].Dim(0)
	}
	return scan("ScanRows", steps, body, init, rows)
}

func scan(op string, steps int, body func(carry, row []*Tensor) (next, out []*Tensor), init, rows []*Tensor) (final, stacked []*Tensor) {
	in, carries := slices.Concat(init, rows), len(init)
	like, err := rowTypes(in, carries)
	if err == nil && steps < 0 {
		err = shapeError("the count of steps is %d; it must not be negative", steps)
		if op == "ScanRows" {
			err = shapeError("there are no tensors to take rows from")
		}
	}
	if err == nil && steps > maxElements {
		err = shapeError("the count of steps overflows: %d is more than 2^56", steps)
	}
	outs := 0
	r, err := traceBody(op, in, like, err, steps > 0, func(args ...*Tensor) []*Tensor {
		next, out := body(slices.Clone(args[:carries]), args[carries:])
		outs = len(out)
		return slices.Concat(sameState(op, next, args[:carries]), out)
	})
	results := failAll(carries+outs, r.device, err)
	if err == nil {
		defer r.Close()
		results = r.derive(op, in, func(in []*node) []*node {
			in = append(in, r.Captured()...)
			s := graph.Steps{Count: steps, Carries: carries, Rows: len(rows)}
			if !r.Graph.HasChecks() {
				return graph.NewScan(s, r.Graph, in)
			}
			var checks graph.Checks
			const size = graph.FailureSize
			s.Carries += size
			step := graph.Function(slices.Concat(graph.NoFailure(), r.Graph.Params), func(p []*node) []*node {
				out, failure := checks.Strip(r.Graph, p[size:])
				return slices.Concat(graph.Failure(p[:size]).Or(failure), out)
			})
			out := graph.NewScan(s, step, slices.Concat(graph.NoFailure(), in))
			return checks.Raise(out[size:], out[:size])
		})
	}
	return results[:carries:carries], results[carries:]
}

// While runs body on the device for as long as cond gives a true Bool scalar, and returns the last carry.
// body keeps the dtypes and shapes of init. Grad works inside either function, but not through the loop.
// Cancelling the context of Eval stops a loop that does not end, and so does closing the device.
func While(cond func(carry []*Tensor) *Tensor, body func(carry []*Tensor) []*Tensor, init ...*Tensor) []*Tensor {
	const op = "While"
	if cond == nil || body == nil {
		return failAll(len(init), nil, describe(op, "", errNilFunc))
	}
	if len(init) == 0 {
		return nil
	}
	like, err := rowTypes(init, len(init))
	test, err := traceBody(op, init, like, err, always, func(args ...*Tensor) []*Tensor { return []*Tensor{predicate(op, cond(args))} })
	if err != nil {
		return failAll(len(init), test.device, err)
	}
	defer test.Close()
	r, err := traceBody(op, init, like, nil, conditional, func(args ...*Tensor) []*Tensor { return sameState(op, body(slices.Clone(args)), args) })
	if err != nil {
		return failAll(len(init), r.device, err)
	}
	defer r.Close()

	return r.derive(op, init, func(in []*node) []*node {
		var checks graph.Checks
		// The state is the answer of cond, the carry, and the failure of a check if there are any.
		advance := func(carry, captured []*node, before graph.Failure) []*node {
			going, failure := checks.Strip(test.Graph, slices.Concat(carry, captured))
			if failure = before.Or(failure); failure == nil && r.Graph.HasChecks() {
				failure = graph.NoFailure()
			}
			if failure != nil {
				going[0] = going[0].Apply(graph.And, failure.Happened().Apply(graph.Not)) // what follows a failure might never end
			}
			return slices.Concat(going, carry, failure)
		}
		state, invariants := advance(in, test.Captured(), nil), slices.Concat(r.Captured(), test.Captured())
		step := graph.Function(slices.Concat(state, invariants), func(p []*node) []*node {
			own, tested := p[len(state):][:len(r.Captured())], p[len(state)+len(r.Captured()):]
			next, failure := checks.Strip(r.Graph, slices.Concat(p[1:][:len(in)], own))
			return advance(next, tested, failure)
		})
		out := graph.NewWhile(step, state, invariants)[1:]
		if len(out) > len(in) {
			return checks.Raise(out[:len(in)], out[len(in):])
		}
		return out
	}, test)
}

// Cond returns ifTrue(in...) if the Bool scalar pred is true, and ifFalse(in...) if not. It traces both,
// which must give the same dtypes and shapes, and runs one, without the host looking at pred first.
// What the other computes, also from captured tensors, has no effect on results, gradients or errors.
func Cond(pred *Tensor, ifTrue, ifFalse Func, in ...*Tensor) []*Tensor {
	const op = "Cond"
	if ifTrue == nil || ifFalse == nil {
		return failAll(1, nil, describe(op, "", errNilFunc))
	}
	all := append([]*Tensor{predicate(op, pred)}, in...)
	like, err := rowTypes(all, len(all))
	yes, err := traceBody(op, all, like, err, conditional, func(args ...*Tensor) []*Tensor { return ifTrue(args[1:]...) })
	if err != nil {
		return failAll(yes.results, yes.device, err)
	}
	defer yes.Close()
	no, err := traceBody(op, all, like, nil, conditional, func(args ...*Tensor) []*Tensor { return ifFalse(args[1:]...) })
	if err == nil {
		defer no.Close()
		err = describe(op, "", sameTypes("the second branch's results", no.Graph.Outputs, yes.Graph.Outputs))
	}
	if err != nil {
		return failAll(yes.results, yes.device, err)
	}

	return yes.derive(op, all, func(in []*node) []*node {
		var checks graph.Checks
		checked := yes.Graph.HasChecks() || no.Graph.HasChecks()
		operands := slices.Concat(in, yes.Captured(), no.Captured())
		branch := func(r traced, captured int) *graph.Graph {
			return graph.Function(operands, func(p []*node) []*node {
				out, failure := checks.Strip(r.Graph, slices.Concat(p[:len(in)], p[captured:]))
				if checked && failure == nil {
					failure = graph.NoFailure()
				}
				return slices.Concat(out, failure)
			})
		}
		out := graph.NewCond(in[0], branch(yes, len(in)), branch(no, len(in)+len(yes.Captured())), operands)
		if checked {
			return checks.Raise(out[:yes.results], out[yes.results:])
		}
		return out
	}, no)
}

// Map returns a function that applies f to each row of its arguments, whose first axes have one size,
// and stacks the results. What f captures is shared by the rows.
//
// If a row's work is small, all of it is one kernel, loops and branches included, and no row waits for another.
func Map(f Func) Func {
	const op = "Map"
	return func(in ...*Tensor) []*Tensor {
		if f == nil {
			return failAll(1, nil, describe(op, "", errNilFunc))
		}
		like, err := rowTypes(in, 0)
		if len(in) == 0 {
			err = shapeError("there are no tensors to take rows from")
		}
		r, err := traceBody(op, in, like, err, err == nil && in[0].Dim(0) > 0, f)
		if err != nil {
			return failAll(r.results, r.device, err)
		}
		defer r.Close()
		return r.derive(op, in, func(in []*node) []*node {
			if !r.Graph.HasChecks() {
				return graph.NewMap(r.Graph, in, r.Captured())
			}
			var checks graph.Checks
			out := graph.NewMap(graph.Function(r.Graph.Params, func(p []*node) []*node {
				out, failure := checks.Strip(r.Graph, p)
				return slices.Concat(out, failure)
			}), in, r.Captured())
			return checks.Raise(out[:r.results], graph.Failure(out[r.results:]).OfRows())
		})
	}
}

// rowTypes returns the types that a body sees: those of the first whole tensors, and of a row of the others.
func rowTypes(in []*Tensor, whole int) ([]*node, error) {
	if len(in) == 0 {
		return nil, nil
	}
	if _, err := usable(in); err != nil {
		return nil, err
	}
	like := likeAll(in)
	for i, t := range in[whole:] {
		if t.Rank() == 0 || t.Dim(0) != in[whole].Dim(0) {
			return nil, shapeError("%s do not all have a first axis of one size", typesOf("", in[whole:]))
		}
		like[whole+i] = graph.RowOf(like[whole+i])
	}
	return like, nil
}

// predicate returns t if it is a Bool scalar, and otherwise an error.
func predicate(op string, t *Tensor) *Tensor {
	var err error
	switch {
	case t.failure() != nil:
		return t
	case t.dtype != dtype.Bool:
		err = dtypeError("the condition is %s, not a bool scalar", t.like().Type())
	case t.Rank() != 0:
		err = shapeError("the condition is %s, not a bool scalar; reduce it with Max or Min, or use Where", t.like().Type())
	default:
		return t
	}
	return &Tensor{device: t.device, err: describe(op, "", err)}
}

// sameState returns next if it can take the place of carry, and otherwise as many errors.
func sameState(op string, next, carry []*Tensor) []*Tensor {
	var err error
	for _, t := range slices.Concat(carry, next) {
		err = cmp.Or(err, t.failure())
	}
	if err == nil {
		err = sameTypes("the next carry", likeAll(next), likeAll(carry))
	}
	if err != nil {
		return failAll(max(len(carry), 1), nil, describe(op, "", err))
	}
	return next
}

func sameTypes(what string, got, want []*node) error {
	if len(got) != len(want) {
		return shapeError("%s has %d tensors, not %d", what, len(got), len(want))
	}
	for i, n := range got {
		wrong := shapeError
		if n.DType != want[i].DType {
			wrong = dtypeError
		} else if slices.Equal(n.Shape, want[i].Shape) {
			continue
		}
		return wrong("tensor %d of %s is %s, not %s", i, what, n.Type(), want[i].Type())
	}
	return nil
}
