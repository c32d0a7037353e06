package lazy

import "github.com/axle/axle/internal/compile/graph"

// A model's key-value cache is computed with zeros after it, and its caller gets a Slice without them. When that comes
// back as the next step's input, the step takes the tensor behind it, and nothing is copied in between.

// WithoutZeros sets the new handle out to the first length places of in along an axis. All its other elements are zero.
func (d *Device) WithoutZeros(in, out *Handle, axis, length int) error {
	tx := d.beginTxn(in)
	defer tx.end()
	err := tx.build([]*Handle{in}, []*Handle{out}, func(in []*graph.Node) ([]*graph.Node, error) {
		return []*graph.Node{in[0].Slice(axis, 0, length)}, nil
	})
	if err == nil && out.node != in.node {
		stateOf(out.node).beforeZeros = true
	}
	return err
}

// WithZeros sets the new handle out to in, with zeros after it along an axis up to the given length.
func (d *Device) WithZeros(in, out *Handle, axis, length int) error {
	return d.Build([]*Handle{in}, []*Handle{out}, func(in []*graph.Node) ([]*graph.Node, error) {
		x := in[0]
		if stateOf(x).beforeZeros && len(x.In) == 1 && x.Axis == axis { // then the program does not depend on the true length
			x = x.In[0]
		}
		if x.Shape[axis] >= length {
			return []*graph.Node{x.Slice(axis, 0, length)}, nil
		}
		return []*graph.Node{x.Pad(axis, 0, length-x.Shape[axis], 0)}, nil
	})
}
