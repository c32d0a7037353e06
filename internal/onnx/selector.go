package onnx

import (
	"context"
	"errors"
	"slices"

	"github.com/axle/axle"
	ir "github.com/axle/axle/internal/compile/graph"
)

// A selector is a small input of integers or bools whose value decides a shape: a merged decoder's use_cache_branch, or
// a size. A trace that has to read one says so. From then on each run reads it, and each value has its own trace.

const (
	mostInSelector = 16  // elements
	selectorSearch = 512 // primitives between the selectors and what is read
)

// needsInputs is errNeedsValues where the values of some selectors would do.
type needsInputs []int

func (needsInputs) Error() string { return errNeedsValues.Error() }
func (needsInputs) Unwrap() error { return errNeedsValues }

func (p Port) maySelect() bool {
	return p.Shape != nil && !slices.Contains(p.Shape, -1) && 0 < sizeOf(p.Shape) && sizeOf(p.Shape) <= mostInSelector &&
		!p.DType().IsFloat() && p.DType().Bits() >= 8
}

// whyUnknown returns the error of a trace that has tried to read t.
func (f *frame) whyUnknown(t *tensor) error {
	needed, ok := f.inputsBehind(t)
	if !ok || needed == nil || slices.ContainsFunc(needed, func(i int) bool { return !f.program.graph.inputs[i].maySelect() }) {
		return errNeedsValues
	}
	return needsInputs(needed)
}

// inputsBehind lists the graph's inputs that t is computed from. It gives up after a short search, or at a placeholder that is
// neither an input nor the sizes.
func (f *frame) inputsBehind(t *tensor) (inputs []int, ok bool) {
	asked := append([]*tensor{t}, f.placeholders...)
	if f.symbols != nil {
		asked = append(asked, f.symbols.vector)
	}
	device, handles := handlesOf(asked)
	if len(handles) < len(asked) {
		return nil, false
	}
	left := selectorSearch
	check(device.Build(handles, nil, func(nodes []*ir.Node) ([]*ir.Node, error) {
		ends := func(n *ir.Node) bool {
			left--
			return left < 0 || f.symbols != nil && n == nodes[len(nodes)-1]
		}
		ir.Walk(nodes[:1], ends, func(n *ir.Node, _ bool) {
			if at := slices.Index(nodes[1:1+len(f.placeholders)], n); at >= 0 {
				inputs = append(inputs, at)
			} else if n.Op == ir.Param && (f.symbols == nil || n != nodes[len(nodes)-1]) {
				left = -1
			}
		})
		return nil, nil
	}))
	return inputs, left >= 0
}

// readSelectors returns the elements of the given inputs, by input. It returns nil if there are none, or if the model is
// itself being traced.
func (p *Program) readSelectors(ctx context.Context, in []*tensor, selectors []int) ([][]byte, error) {
	if selectors == nil {
		return nil, nil
	}
	chosen := make([]*tensor, len(selectors))
	for i, at := range selectors {
		chosen[i] = in[at]
	}
	data, err := axle.Fetch(ctx, chosen...)
	if errors.Is(err, axle.ErrTraced) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	known := make([][]byte, len(p.graph.inputs))
	for i, at := range selectors {
		known[at] = data[i]
	}
	return known, nil
}
