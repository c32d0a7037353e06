package composite

import (
	"fmt"
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/lazy/hook"
)

// Formula returns f(operands), for an op whose graph depends only on its name, on its settings as they print, and on its operands' types.
// It keeps that graph, so a later call records a single node, which still fuses with its neighbours. Some operands may be nil.
// f may be called twice, and must change nothing that it captures.
func Formula(name string, settings []any, f func(in []*axle.Tensor) *axle.Tensor, operands ...*axle.Tensor) *axle.Tensor {
	key, given := fmt.Appendln([]byte(name), settings...), make([]*axle.Tensor, 0, len(operands))
	for _, t := range operands {
		if t == nil {
			key = append(key, '-')
		} else {
			key, given = append(key, '+'), append(given, t)
		}
	}
	return hook.Formula(name, key, axle.Func(func(given ...*axle.Tensor) []*axle.Tensor {
		in := slices.Clone(operands)
		for i, t := range in {
			if t != nil {
				in[i], given = given[0], given[1:]
			}
		}
		return []*axle.Tensor{f(in)}
	}), given).([]*axle.Tensor)[0]
}
