package axle

import (
	"slices"
	"sync"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/lazy"
	"github.com/axle/axle/internal/lru"
)

// Differentiating a function takes longer than running it on small tensors, and so does recording the result node by node.
// So the latest few derivatives are kept, for a program that calls Grad again and again without Jit.
const (
	keptDerivatives = 32
	largestKept     = 4 << 20 // bytes of the function's graph, and half those of its derivative's

	// largestInOneOp is the elements of a derivative's largest tensor. One op stores all its open results once any is read,
	// which is worth the host's time only while they are small.
	largestInOneOp = 1 << 19
)

// derivative is a function's graph, with its gradients as further outputs.
type derivative struct {
	*graph.Graph
	isOneOp bool // outside a transform
}

type derivativeKey struct {
	structure string
	arguments int
}

var (
	derivativesMu sync.Mutex
	derivatives   = lru.New[derivativeKey, derivative](keptDerivatives, nil)
)

// derivative differentiates the outline r with respect to so many arguments.
func (r traced) derivative(arguments int) (derivative, error) {
	keeps := r.Graph.Composable() && r.HeapBytes() <= largestKept
	var key derivativeKey
	if keeps {
		key = derivativeKey{r.Graph.Key(), arguments}
		derivativesMu.Lock()
		d, ok := derivatives.Get(key)
		derivativesMu.Unlock()
		if ok {
			return d, nil
		}
	}
	outputs, err := r.Graph.ExpandComposites().Gradients(arguments)
	if err != nil {
		return derivative{}, err
	}
	d := derivative{Graph: graph.New(r.Graph.Params, outputs)}
	if keeps && d.Composable() && len(d.Nodes)*lazy.HeapForNode <= 2*largestKept {
		d.isOneOp = !slices.ContainsFunc(d.Nodes, func(n *node) bool { return n.Size() > largestInOneOp })
		derivativesMu.Lock()
		defer derivativesMu.Unlock()
		derivatives.Put(key, d)
	}
	return d, nil
}
