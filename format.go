package axle

import (
	"encoding/binary"
	"strings"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/dtype"
)

// mostPrinted bounds the elements that String computes and shows.
const mostPrinted = 64

// String shows the dtype, the shape and the first elements, which it computes:
// "float32[2 2] [[1 2] [3 4]]". For a tensor that cannot be read it shows the error.
func (t *Tensor) String() string {
	if err := t.Err(); err != nil {
		return err.Error()
	}
	text := t.like().Type()
	if traced, _ := t.device.lazy.Check(&t.handle); traced {
		return text + " (traced)"
	}
	shown := min(t.Size(), mostPrinted)
	if shown == 0 {
		return text + " []"
	}
	head := t.apply("String", func(x *node) (*node, error) {
		if x = x.Reshape(x.Size()).Slice(0, 0, shown); x.DType.IsPacked() {
			x = x.Cast(dtype.Int8)
		}
		return x, nil
	})
	defer Close(head)
	data := make([]byte, shown*head.dtype.Size()+8)
	if _, err := head.ReadAt(data[:len(data)-8], 0); err != nil {
		return err.Error()
	}

	var w strings.Builder
	w.WriteString(text)
	for i := range shown {
		w.WriteString(" " + strings.Repeat("[", t.edges(i)))
		w.WriteString(head.dtype.Format(binary.LittleEndian.Uint64(data[i*head.dtype.Size():]) & head.dtype.Mask()))
		w.WriteString(strings.Repeat("]", t.edges(i+1)))
	}
	if shown < t.Size() {
		w.WriteString(" ..." + strings.Repeat("]", t.Rank()-t.edges(shown)))
	}
	return w.String()
}

// edges counts the axes along which a new run begins at element i.
func (t *Tensor) edges(i int) int {
	count := 0
	for axis := range t.shape {
		if i%graph.Size(t.shape[axis:]) == 0 {
			count++
		}
	}
	return count
}
