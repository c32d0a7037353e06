package plan

import (
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// Moving data keeps every bit, but a device's own conversions between the 16-bit floats and the float32 of its registers change
// NaNs. So a 16-bit float that is only moved, from where it may have any bits to where those can be seen, is verbatim:
// it is loaded and stored as an integer, and converted in software. In a plain move, the two conversions cancel.

// verbatimNodes marks the verbatim nodes of g, or returns nil if there are none.
func verbatimNodes(g *graph.Graph) (verbatim map[*graph.Node]bool) {
	anyBits := make(map[*graph.Node]bool)
	for _, n := range g.Nodes {
		if !n.DType.IsHalf() {
			continue
		}
		source := n.Op == graph.Param || n.Op == graph.Result || n.Op == graph.Bitcast || n.Op == graph.Const && math.IsNaN(n.DType.Float(n.Bits))
		anyBits[n] = source || slices.ContainsFunc(n.Moved(), func(in *graph.Node) bool { return anyBits[in] })
	}
	if len(anyBits) == 0 {
		return nil
	}
	verbatim = make(map[*graph.Node]bool)
	see := func(nodes ...*graph.Node) {
		for _, n := range nodes {
			if anyBits[n] {
				verbatim[n] = true
			}
		}
	}
	see(g.Outputs...)
	for _, n := range slices.Backward(g.Nodes) {
		switch {
		case n.Op == graph.Bitcast:
			see(n.In[0])
		case verbatim[n]:
			see(n.Moved()...)
		case n.Op == graph.While:
			see(n.In[:len(n.In)-n.Index]...)
		}
		for _, body := range n.Bodies {
			inner := verbatimNodes(body)
			for i, in := range n.In[len(n.In)-len(body.Params):] {
				if inner[body.Params[i]] {
					see(in)
				}
			}
		}
	}
	return verbatim
}

// verbatimBuffers returns those that an allocated group must load or store verbatim.
func (p *planner) verbatimBuffers(g *group) (buffers map[*buffer]bool) {
	if len(p.verbatim) == 0 {
		return nil
	}
	buffers, seen := make(map[*buffer]bool), make(map[*graph.Node]bool)
	var follow func(n *graph.Node)
	follow = func(n *graph.Node) {
		if !p.verbatim[n] || seen[n] {
			return
		}
		seen[n] = true
		s := p.stageOf[n]
		if s != nil && s.buf != nil {
			buffers[s.buf] = true
		}
		if s == nil || s.group == g {
			for _, in := range n.Moved() {
				follow(in)
			}
		}
	}
	for _, s := range g.stages {
		follow(s.node)
		for _, n := range s.bitcasts {
			follow(n.In[0])
		}
	}
	return buffers
}

// storedAs is the dtype by which the kernel accesses a buffer.
func (e *emitter) storedAs(buf *buffer) dtype.T {
	if e.verbatim[buf] {
		return dtype.Uint16
	}
	return buf.dtype
}

// decoded returns the value of an element that was loaded as storedAs says.
func (e *emitter) decoded(buf *buffer, x kernel.Value) kernel.Value {
	if e.verbatim[buf] {
		return e.halfValue(buf.dtype, x)
	}
	return x
}

// encoded is the inverse of decoded.
func (e *emitter) encoded(buf *buffer, x kernel.Value) kernel.Value {
	if e.verbatim[buf] {
		return e.halfBits(buf.dtype, x)
	}
	return x
}

// carrier returns the type in which a kernel keeps n's elements in a tile of its own, and the conversions to it and from it.
func (e *emitter) carrier(n *graph.Node) (t dtype.T, to, from func(kernel.Value) kernel.Value) {
	if len(e.verbatim) > 0 && n.DType.IsHalf() {
		to = func(x kernel.Value) kernel.Value { return e.halfBits(n.DType, x) }
		from = func(x kernel.Value) kernel.Value { return e.halfValue(n.DType, x) }
		return dtype.Uint32, to, from
	}
	same := func(x kernel.Value) kernel.Value { return x }
	return n.DType.Wide(), same, same
}
