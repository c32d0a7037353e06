package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// A lane's sums of a product lie in pairs, so storing them from where they are would waste most of each transaction.
// Each subgroup passes them through shared memory instead, a panel of 16 lines at a time, and gets back whole vectors.

// resultPanels is the shared memory for that.
type resultPanels struct {
	e      *emit.Emitter
	dtype  dtype.T
	array  kernel.MemID
	corner kernel.Value // of the subgroup's panel
	lane   kernel.Value // in the subgroup

	// width is that of the vectors. Where the result's rows are not aligned it is less than a whole one, so that adjacent lanes
	// still store adjacent elements.
	width int
}

const (
	productLanes = 32                      // in a subgroup
	quadLanes    = kernel.BlockColumns / 2 // that share a row of sums
	halfBlock    = kernel.BlockRows / 2    // from a lane's first row to its second
)

// panelPitch has room for a further block, which avoids bank conflicts.
func panelPitch(dt dtype.T) int { return lineLength(dt) + kernel.BlockColumns }

func panelBytes(dt dtype.T, subgroups int) int {
	return dt.Bytes(subgroups * kernel.BlockRows * panelPitch(dt))
}

// newResultPanels declares panels that round sums to dt, for so many subgroups of which the caller is the given one.
func newResultPanels(e *emit.Emitter, dt dtype.T, subgroups int, subgroup kernel.Value) resultPanels {
	size, width := kernel.BlockRows*panelPitch(dt), kernel.CopyBytes/dt.Size()
	array := e.B.Declare(kernel.Mem{Space: kernel.Shared, Type: dt, Len: subgroups * size, Vec: width})
	_, lane := e.SplitBits(e.Lane(), productLanes)
	return resultPanels{e: e, dtype: dt, array: array, corner: e.Mul(subgroup, e.Fixed(size)), lane: lane, width: width}
}

// panelPlace is where each of a lane's vectors of a panel lies, from the subgroup's first row and column.
type panelPlace []struct{ row, column kernel.Value }

// vectors returns where the lane's first vector lies in a panel, and how far each one is from that.
func (p resultPanels) vectors() (row, column kernel.Value, offsets [][2]int) {
	length := lineLength(p.dtype)
	beside := min(length/p.width, productLanes)
	for down := 0; down < kernel.BlockRows; down += productLanes / beside {
		for across := 0; across < length; across += beside * p.width {
			offsets = append(offsets, [2]int{down, across})
		}
	}
	row, v := p.e.SplitBits(p.lane, beside)
	return row, p.e.Mul(v, p.e.Fixed(p.width)), offsets
}

// count is the number of panels that a subgroup has of a product.
func (p resultPanels) count(shape kernel.ProductShape) int { return panelCount(shape, p.dtype) }

func panelCount(shape kernel.ProductShape, dt dtype.T) int {
	return shape.Rows / (shape.Team * kernel.BlockRows) * shape.Columns / lineLength(dt)
}

// place locates the panel that is so far down and across.
func (p resultPanels) place(shape kernel.ProductShape, down, across kernel.Value) panelPlace {
	e := p.e
	row, column, offsets := p.vectors()
	row, column = e.Add(row, e.Mul(down, e.Fixed(shape.Team*kernel.BlockRows))), e.Add(column, e.Mul(across, e.Fixed(lineLength(p.dtype))))
	at := make(panelPlace, len(offsets))
	for i, offset := range offsets {
		at[i].row, at[i].column = e.Add(row, e.Fixed(offset[0])), e.Add(column, e.Fixed(offset[1]))
	}
	return at
}

// pass returns the lane's vectors of a panel. sum gives the lane's i'th sum of the product.
func (p resultPanels) pass(panel int, sum func(i int) kernel.Value) [][]kernel.Value {
	p.store(panel, sum)
	return p.load()
}

// each hands all the panels of a product to finish, whose code is written once.
func (p resultPanels) each(shape kernel.ProductShape, sum func(i int) kernel.Value, finish func(panelPlace, [][]kernel.Value)) {
	e := p.e
	e.B.For(e.Fixed(0), e.Size(p.count(shape)), e.Fixed(1), func(panel kernel.Value) {
		var choose func(from, to int) // registers have no addresses
		choose = func(from, to int) {
			if middle := (from + to) / 2; middle > from {
				e.B.IfElse(e.Less(panel, e.Fixed(middle)), func() { choose(from, middle) }, func() { choose(middle, to) })
				return
			}
			p.store(from, sum)
		}
		choose(0, p.count(shape))
		down, across := divideSmall(e, panel, shape.Columns/lineLength(p.dtype))
		finish(p.place(shape, down, across), p.load())
	})
}

func (p resultPanels) store(panel int, sum func(i int) kernel.Value) {
	e, pitch := p.e, panelPitch(p.dtype)
	row, pair := e.SplitBits(p.lane, quadLanes)
	own := e.Add(p.corner, e.Add(e.Mul(row, e.Fixed(pitch)), e.Mul(pair, e.Fixed(2))))
	blocks := lineLength(p.dtype) / kernel.BlockColumns
	for block := range blocks {
		for half := range 2 {
			i := (panel*blocks+block)*kernel.BlockSums + 2*half
			e.B.StoreVec(p.array, e.Add(own, e.Fixed(half*halfBlock*pitch+block*kernel.BlockColumns)), kernel.None, sum(i), sum(i+1))
		}
	}
}

func (p resultPanels) load() (vectors [][]kernel.Value) {
	e, pitch := p.e, panelPitch(p.dtype)
	row, column, offsets := p.vectors()
	own := e.Add(p.corner, e.Add(e.Mul(row, e.Fixed(pitch)), column))
	e.B.SubgroupBarrier()
	for _, offset := range offsets {
		at := e.Add(own, e.Fixed(offset[0]*pitch+offset[1]))
		if p.width == 1 {
			vectors = append(vectors, []kernel.Value{e.B.Load(p.array, at, kernel.None)})
		} else {
			vectors = append(vectors, e.B.LoadVec(p.array, at, kernel.None, p.width))
		}
	}
	e.B.SubgroupBarrier()
	return vectors
}
