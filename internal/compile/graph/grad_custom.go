package graph

import (
	"fmt"
	"slices"

	"github.com/axle/axle/internal/ints"
)

// Rule is the caller's own derivative of a function, which a CustomGrad marks the values of.
// That node's inputs are those values, the function's arguments, what Forward captured, and what Back captured.
type Rule struct {
	Arguments int

	// Forward takes the arguments, and then what it captured. The values are computed outside the node,
	// so it serves only for the derivatives with respect to the latter.
	Forward *Graph

	// Back takes the arguments, the values, their cotangents, and then what it captured.
	// It gives a cotangent for each argument. If it is nil, Problem says why.
	Back    *Graph
	Problem error
}

func (r *Rule) String() string {
	return fmt.Sprintf("%d values of %d arguments", len(r.Forward.Outputs), r.Arguments)
}

func (r *Rule) appendKey(key []byte) []byte {
	key = r.Forward.appendKey(ints.AppendKey(key, r.Arguments, ints.Bit(r.Back != nil)))
	if r.Back == nil {
		return key
	}
	return r.Back.appendKey(key)
}

// NewCustomGrad returns r.Forward's outputs for the given inputs, with r as their derivative.
func NewCustomGrad(r *Rule, in, capturedByBack []*Node) []*Node {
	n := &Node{Op: CustomGrad, In: slices.Concat(r.Forward.Inline(in), in, capturedByBack), Attrs: r}
	return n.AllResults()
}

func (n *Node) rule() *Rule { return n.Attrs.(*Rule) }

func wellTypedCustomGrad(n *Node) bool {
	forward := n.rule().Forward
	like := slices.Concat(forward.Outputs, forward.Params)
	return sameTypes(n.In[:len(like)], like)
}

// customDerivative is controlDerivative for a CustomGrad. The values get no cotangents, since the rule stands in for theirs.
func customDerivative(n *Node, cotangents []*Node, wanted []bool) ([]*Node, error) {
	r, values := n.rule(), len(cotangents)
	firstCaptured, end := values+r.Arguments, values+len(r.Forward.Params)
	parts := make([]*Node, len(n.In))
	if slices.Contains(wanted[values:firstCaptured], true) {
		if r.Back == nil {
			return nil, r.Problem
		}
		// Back is given the marked results, so that a further derivative follows the rule too.
		in := slices.Concat(n.In[values:firstCaptured], n.AllResults(), orZeros(slices.Clone(cotangents), n.In), n.In[end:])
		for i, part := range r.Back.Inline(in) {
			if wanted[values+i] {
				parts[values+i] = part
			}
		}
	}
	if slices.Contains(wanted[firstCaptured:end], true) {
		given, captured := present(cotangents), slices.Concat(make([]bool, r.Arguments), wanted[firstCaptured:end])
		back, _, err := transposed(r.Forward.differentiable(true), given, captured)
		if err != nil {
			return nil, err
		}
		grads := back.Inline(slices.Concat(n.In[values:end], pick(cotangents, given)))
		copy(parts[firstCaptured:], place(grads, captured[r.Arguments:]))
	}
	return parts, nil
}
