package axle

import (
	"slices"
	"sync"
	"weak"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/lru"
)

// A layer takes longer to record op by op than to run on small tensors. So the graphs of the latest few are kept.
const keptFormulas = 256

type formulaKey struct {
	device weak.Pointer[Device] // an op may pick its form by the device
	name   string               // with the settings and the operands' types
}

var (
	formulasMu sync.Mutex
	formulas   = lru.New[formulaKey, *graph.Graph](keptFormulas, nil)
)

// formula is f(in...), recorded from a kept graph if there can be one. name tells f from every other function.
// Whatever goes wrong is left for f to report.
func formula(op string, name []byte, f Func, in []*Tensor) []*Tensor {
	d, err := usable(in)
	if err != nil {
		return f(in...)
	}
	placeholders := 0
	for _, t := range in {
		name = t.like().AppendType(name)
		if isPlaceholder(t) {
			placeholders++
		}
	}
	key := formulaKey{weak.Make(d), string(name)}
	formulasMu.Lock()
	g, ok := formulas.Get(key)
	formulasMu.Unlock()
	if !ok {
		if g = graphOf(op, f, d, in); g == nil {
			return f(in...)
		}
		formulasMu.Lock()
		formulas.Put(key, g)
		formulasMu.Unlock()
	}
	record := g.AsComposite
	if placeholders > 0 && placeholders < len(in) { // the transform must see what depends on captured tensors alone
		record = g.Inline
	}
	return applyAll(op, d, in, len(g.Outputs), func(in []*node) ([]*node, error) { return record(in), nil })
}

// graphOf returns f's graph for operands like in, or nil if that cannot stand for f.
func graphOf(op string, f Func, d *Device, in []*Tensor) *graph.Graph {
	r, err := trace(op, f, d, likeAll(in), conditional)
	if err != nil {
		return nil
	}
	defer r.Close()
	if len(r.Captured()) > 0 || !r.Graph.Composable() || r.HeapBytes() > largestKept || slices.ContainsFunc(r.Graph.Outputs, isOperand) {
		return nil
	}
	return r.Graph
}

// isOperand reports whether a result needs no computing, and so should share its operand's buffer.
func isOperand(n *node) bool { return n.Unshaped().Op == graph.Param }
