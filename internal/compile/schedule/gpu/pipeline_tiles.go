package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// lineLength is the number of elements in a line of a swizzled array.
func lineLength(dt dtype.T) int { return kernel.LineBytes / dt.Size() }

// stagedTiles is a swizzled array with a tile of a source for each stage of a ring.
type stagedTiles struct {
	*tileSource
	array         kernel.MemID
	height, width int  // lines and columns
	copied        int  // the first lines, which are usually all
	multicast     bool // the groups of a cluster all take the same tiles
	tensorMap     *int
}

func stageTiles(e *emit.Emitter, s *tileSource, stages, height, width int) *stagedTiles {
	array := e.B.Declare(kernel.Mem{Space: kernel.Shared, Type: s.dtype, Len: stages * height * width, Swizzled: true})
	return &stagedTiles{tileSource: s, array: array, height: height, width: width, copied: height}
}

// factor is the tile as an operand of a product.
func (t *stagedTiles) factor(alongK bool) kernel.Factor {
	return kernel.Factor{Mem: t.array, AlongK: alongK, Lines: t.height}
}

// start is where a stage's tile begins.
func (t *stagedTiles) start(e *emit.Emitter, stage kernel.Value) kernel.Value {
	return e.Mul(stage, e.Fixed(t.height*t.width))
}

// offset is where an element lies from there.
func (t *stagedTiles) offset(e *emit.Emitter, line, column kernel.Value) kernel.Value {
	length := lineLength(t.dtype)
	slab, within := e.SplitBits(column, length)
	return e.Add(e.Mul(e.Add(e.Mul(slab, e.Fixed(t.height)), line), e.Fixed(length)), within)
}

// tileAt is the tile with a given first line and column. The column starts a vector.
type tileAt struct {
	*stagedTiles
	batch        *index.Index
	line, column kernel.Value
	guard        kernel.Value // unless None, a mapped tile is copied only if this holds
}

// copier is a producer that has work.
type copier struct {
	*emit.Emitter
	lane  kernel.Value // among those of all such
	lanes int
	first kernel.Value // whether its subgroup is the first, or None if there is no other
}

// copy starts to copy a tile to a stage, whose barrier is given.
func (c copier) copy(t tileAt, stage, barrier kernel.Value) {
	switch start, guard := t.start(c.Emitter, stage), c.Both(c.first, t.guard); {
	case !t.mapped:
		c.copyVectors(t, start)
	case guard == kernel.None:
		c.copySlabs(t, start, barrier)
	default:
		c.B.If(guard, func() { c.copySlabs(t, start, barrier) })
	}
}

func (c copier) copySlabs(t tileAt, start, barrier kernel.Value) {
	st, ok := t.strides(c.Algebra, t.batch)
	if !ok { // the batch is a sum whose terms take too many axes, so it becomes the one variable that mapIfStrided tried
		st, _ = t.strides(c.Algebra, c.Variable(c.Compute(t.batch), t.tileSource.batch))
	}
	if t.tensorMap == nil {
		t.tensorMap = new(int)
		*t.tensorMap = c.declareMap(t.stagedTiles, st)
	}
	at := []kernel.Value{kernel.None, t.line}
	for _, axis := range st.batches {
		at = append(at, c.Compute(c.Alone(axis.Atom)))
	}
	for column := 0; column < t.width; column += lineLength(t.dtype) {
		at[0] = c.Add(t.column, c.Fixed(column))
		c.B.CopyTile(t.array, c.Add(start, c.Fixed(column*t.height)), barrier, *t.tensorMap, at...)
	}
}

func (c copier) declareMap(t *stagedTiles, st strides) int {
	param := func(n int) int { return int(c.B.Def(c.Size(n)).Imm) }
	m := kernel.TensorMap{
		Source: c.Array(t.buffer, t.dtype), Lines: t.copied, Multicast: t.multicast,
		Offset: param(st.offset), Sizes: []int{param(t.columns), param(t.lines)}, Strides: []int{param(st.line)},
	}
	for _, axis := range st.batches {
		m.Sizes, m.Strides = append(m.Sizes, param(axis.Hi+1)), append(m.Strides, param(axis.Times))
	}
	return c.B.DeclareMap(m)
}

// copyVectors has adjacent lanes take adjacent vectors of a line.
func (c copier) copyVectors(t tileAt, start kernel.Value) {
	length, width := lineLength(t.dtype), t.vector()
	ownLine, ownVector := c.SplitBits(c.lane, length/width)
	own := c.Add(start, c.Mul(c.lane, c.Fixed(width)))
	firstVector, _ := c.SplitBits(t.column, width)
	lines, vectors := c.Bound(t.lines, 3+2*int(t.array)), c.Bound(t.columns/width, 4+2*int(t.array))
	var slabs []clamped
	for column := 0; column < t.width; column += length {
		slabs = append(slabs, clamp(c.Emitter, c.Add(c.Add(firstVector, ownVector), c.Fixed(column/width)), vectors, t.columns/width, width))
	}
	for down := 0; down < t.copied; down += c.lanes * width / length {
		line := clamp(c.Emitter, c.Add(c.Add(t.line, ownLine), c.Fixed(down)), lines, t.lines, 1)
		for i, slab := range slabs {
			load, _ := t.loadVector(c.Emitter, t.batch, line.at[0], slab.at)
			c.B.CopyVec(t.array, c.Add(own, c.Fixed((i*t.height+down)*length)), load, c.Both(line.exists, slab.exists))
		}
	}
}
