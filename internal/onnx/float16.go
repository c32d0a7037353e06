package onnx

import (
	"context"
	"slices"

	"github.com/axle/axle"
)

// narrows reports whether [Options.Float16] applies to a node.
func (p *Program) narrows(n *node) bool {
	return p.options.Float16 && slices.ContainsFunc([]string{"MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum"}, n.is)
}

// inFloat16 runs the operator on float16 operands, and gives its results as float32 again. The casts fuse
// with their neighbours. Sums, norms and masks stay in float32, where models count on its range.
func (c *call) inFloat16() []*value {
	c.args, c.narrowed = slices.Clone(c.args), true
	for i, v := range c.args {
		switch {
		case v == nil || v.dtype != axle.Float32:
		case v.fixed:
			v.narrow.Do(func() {
				t := c.frame.program.scope.Track(c.tensor(v).Cast(axle.Float16))
				v.half = &value{dtype: axle.Float16, shape: v.shape, tensor: t, fixed: true}
			})
			c.args[i] = v.half
		default:
			c.args[i] = tensorValue(c.tensor(v).Cast(axle.Float16))
		}
	}
	var out []*axle.Tensor
	for _, v := range c.operator.run(c) {
		out = append(out, c.tensor(v).Cast(axle.Float32))
		v.tensor.Close()
	}
	return c.results(out)
}

// onlyNarrowed returns the weights of the main graph that nothing needs in float32.
func (p *Program) onlyNarrowed() map[*stored]bool {
	wide := p.graph.usedOtherwise(func(n *node, _ int) bool { return p.narrows(n) })
	narrow := make(map[*stored]bool)
	for _, s := range p.graph.weights {
		narrow[s] = p.options.Float16 && !wide[s.name] && dtypes[s.element] == axle.Float32
	}
	return narrow
}

// narrowWeight stores a weight in float16 alone.
func (p *Program) narrowWeight(ctx context.Context, v *value) {
	v.narrow.Do(func() {
		v.half = tensorValue(v.tensor.Cast(axle.Float16))
		v.half.fixed = true
		v.tensor.Close()
		check(axle.Eval(ctx, v.half.tensor))
	})
}
