package graph

import "slices"

// convolution is a MatMul whose left operand is windows, one element apart, over a tensor [images spatial... channels].
// The operand is [groups places taps*channels/groups].
type convolution struct {
	input   *Node   // below its padding
	windows []*Node // for each spatial axis
	before  []int   // the padding ahead of the input on each
}

// placesFirst is the order that takes [images place tap place tap ... channels] to [images places... taps... channels].
func placesFirst(spatial int) []int {
	places, taps := []int{0}, []int(nil)
	for i := range spatial {
		places, taps = append(places, 1+2*i), append(taps, 2+2*i)
	}
	return slices.Concat(places, taps, []int{1 + 2*spatial})
}

var groupsFirst = []int{2, 0, 1, 3}

// asConvolution recognises the views that package nn makes, or returns nil.
func asConvolution(product *Node) *convolution {
	if product.Op != MatMul || len(product.Shape) > 3 || product.Size() == 0 {
		return nil
	}
	grouped := product.In[0]
	for grouped.Op == Reshape {
		grouped = grouped.In[0]
	}
	if grouped.Op != Transpose || !slices.Equal(grouped.Axes, groupsFirst) {
		return nil
	}
	groups, places := Size(product.Shape[:len(product.Shape)-2]), product.Shape[len(product.Shape)-2]
	split := grouped.In[0] // [places taps groups channels]
	n := split
	if n.Op == Reshape {
		n = n.In[0]
	}
	spatial := len(n.Shape)/2 - 1
	if n.Op != Transpose || spatial < 1 || !slices.Equal(n.Axes, placesFirst(spatial)) ||
		split.Shape[0] != Size(n.Shape[:1+spatial]) || split.Shape[1] != Size(n.Shape[1+spatial:1+2*spatial]) ||
		groups != split.Shape[2] || places != split.Shape[0] {
		return nil
	}
	c := &convolution{windows: make([]*Node, spatial), before: make([]int, spatial)}
	for i := spatial - 1; i >= 0; i-- {
		if n = n.In[0]; n.Op != Windows || n.Axis != 1+2*i || n.Sliding().Step != 1 || n.Sliding().Dilation < 1 {
			return nil
		}
		c.windows[i] = n
	}
	for c.input = n.In[0]; c.input.Op == Concat && c.input.Axis >= 1 && c.input.Axis <= spatial; {
		parts := c.input.In
		at := slices.IndexFunc(parts, isData)
		if at < 0 || slices.ContainsFunc(parts[at+1:], isData) {
			break
		}
		for _, part := range parts[:at] {
			c.before[c.input.Axis-1] += part.Shape[c.input.Axis]
		}
		c.input = parts[at]
	}
	if c.input.Size() == 0 {
		return nil
	}
	return c
}

// isData reports whether n is anything but one constant, repeated.
func isData(n *Node) bool {
	for n.Op == Broadcast || n.Op == Reshape {
		n = n.In[0]
	}
	return n.Op != Const
}

// inputDerivative convolves the product's cotangent with the reversed weights. Going back through
// the views instead would store the cotangent of the windows, which is as many times larger as there are taps.
func (c *convolution) inputDerivative(weights, g *Node) *Node {
	last, spatial := len(g.Shape)-1, len(c.windows)
	groups, outs := Size(g.Shape[:last-1]), g.Shape[last]
	shape, taps := slices.Clone(c.input.Shape), 1
	for i, w := range c.windows {
		shape[1+i], taps = w.Shape[w.Axis], taps*w.Shape[w.Axis+1]
	}
	shape[1+spatial] = groups * outs
	g = g.Reshape(groups, g.Shape[last-1], outs).Transpose(1, 0, 2).Reshape(shape...)
	for i, w := range c.windows {
		reach := (w.Shape[w.Axis+1] - 1) * w.Sliding().Dilation
		before, length := reach+w.Start()-c.before[i], c.input.Shape[1+i]+reach
		g = g.Pad(1+i, max(before, 0), max(length-before-g.Shape[1+i], 0), 0).Slice(1+i, max(-before, 0), max(-before, 0)+length)
	}
	for i, w := range c.windows {
		g = g.Windows(1+2*i, 0, c.input.Shape[1+i], 1, w.Shape[w.Axis+1], w.Sliding().Dilation)
	}
	places, ins := Size(c.input.Shape[:1+spatial]), weights.Shape[last-1]/taps
	g = g.Transpose(placesFirst(spatial)...).Reshape(places, taps, groups, outs).Transpose(groupsFirst...).Reshape(groups, places, taps*outs)
	reversed := weights.Reshape(groups, taps, ins, outs).Stride(1, -1).Transpose(0, 1, 3, 2).Reshape(groups, taps*outs, ins)
	return g.MatMul(reversed).Transpose(1, 0, 2).Reshape(c.input.Shape...)
}
