package gpu

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// A matmul on a GPU is a pipelined GEMM (matmul_pipelined.go) where tensor cores and its operands allow, and else a tiled one
// (matmul_tiled.go). If it is small or has a thin side, it is a GEMV (matmul_gemv.go).
// Where its results are too few to fill the device, or its sums too long, it uses split-K. The parts are then added up by
// a second matmul, of ones by the partial results: those may be few and long, and a GEMV puts many lanes on each.
//
// The order of a sum follows from the kind of kernel, its slices and the split, and those from the shape
// and the target alone. Autotuning picks only among tiles of one kind and without slices, which all keep that order.

// matmul is one launch's share of a schedule.MatMul.
type matmul struct {
	t        *target
	of       *schedule.MatMul
	batch, k int
	operands [2]schedule.Operand
	bytes    int  // of their elements
	joins    bool // it is the second launch

	split    schedule.Split
	partials *memory.Buffer // [parts batch m n], if there are several parts
}

const (
	thinSide = 8 // with a side no longer than this, a tile would be mostly empty

	// Counts of rows fall into classes that share kernels: up to thinSide, up to sequenceRows and,
	// for rows that meet constant weights, up to a quarter of batchRows and up to all of it.
	sequenceRows = 128
	batchRows    = 4096

	smallMatMul      = 1 << 15 // multiply-adds for each unit; below this, the wait for each tile costs more than sharing it saves
	streamedProducts = 1 << 17 // for each unit
	splitUnit        = 64      // divides the length of a part of k, so that it is whole vectors and mostly whole steps
)

func (t *target) MatMul(of *schedule.MatMul) {
	if of.K == 0 {
		t.NaiveMatMul(of)
		return
	}
	vectorOfWeights := func(o *schedule.Operand) int { return 4 * ints.Bit(o.Const) }
	left, right := t.Operands(of, vectorOfWeights)
	if right.Shared && of.Batch > 1 { // one tall matmul has fuller tiles
		of = of.Folded()
		left, right = t.Operands(of, vectorOfWeights)
	}
	m := &matmul{t: t, of: of, batch: of.Batch, k: of.K, operands: [2]schedule.Operand{left, right}, bytes: of.Stage.Node.DType.Size()}
	for side := range m.operands {
		m.operands[side].AlongK = m.readsAlongK(side)
	}
	m.launch()
}

// readsAlongK reports which way an operand is better read. Where that is unclear, it is taken to be row-major.
func (m *matmul) readsAlongK(side int) bool {
	o := m.operands[side]
	switch {
	case o.Extent == 1 || m.k == 1:
		return o.Extent == 1
	case o.AlongK != o.AlongExtent:
		return o.AlongK
	case !o.AlongK && m.loadsPairs(o, side == 1) && !m.loadsPairs(o, side == 0):
		return side == 1 // transposed windows, as in the gradient of a convolution's weights
	}
	return side == 0
}

// loadsPairs reports whether two of an operand's elements that are adjacent, along k or its extent, are loaded together.
func (m *matmul) loadsPairs(o schedule.Operand, alongK bool) bool {
	along, across := o.Extent, m.k
	if alongK {
		along, across = across, along
	}
	if along%2 != 0 {
		return false
	}
	e := m.newEmitter("trial", 1)
	i, k := e.Vector(e.Variable(e.Lane(), along/2), 2)[0], e.Variable(e.Lane(), across)
	if alongK {
		i, k = k, i
	}
	o.Read(e, e.Variable(e.Lane(), m.batch), i, k, kernel.None)
	return slices.ContainsFunc(e.B.Finish().Body, func(in kernel.Instr) bool { return in.Op == kernel.LoadVec })
}

func (m *matmul) size() int { return m.batch * m.operands[0].Extent * m.operands[1].Extent }

func (m *matmul) flops() int { return 2 * m.size() * m.k }

// nominal is a side's extent as far as the choice of kernel goes. A few rows by a matrix are usually a sequence
// by a layer's weights, so they fall into classes whose lengths share kernels.
func (m *matmul) nominal(side int) int {
	n := m.operands[side].Extent
	switch {
	case side == 1 || m.batch > 1 || n == 1 || n > batchRows:
		return n
	case n <= thinSide:
		return thinSide
	case n <= sequenceRows:
		return sequenceRows
	case !m.isLinearLayer():
		return n
	case n <= batchRows/4:
		return batchRows / 4
	}
	return batchRows
}

// rowClass returns the greatest number of rows that shares the matmul's kernels, and a small one.
func (m *matmul) rowClass() (many, few int) {
	many = m.nominal(0)
	if m.batch == 1 && (many == sequenceRows || many == batchRows/4 && m.isLinearLayer()) {
		return many, many / 4
	}
	return many, many
}

// isLinearLayer reports whether plain rows, not a convolution's windows, meet constant weights.
func (m *matmul) isLinearLayer() bool { return m.operands[1].Const && !m.operands[0].Divided }

func (m *matmul) isSmall() bool {
	return m.batch*m.nominal(0)*m.nominal(1)*m.k <= smallMatMul*m.t.hw.Units
}

// streamsWeights reports whether a few rows meet a matrix so large that reading it is all that should count.
// Lanes cannot multiply several rows as fast as narrow elements arrive, but tensor cores can.
func (m *matmul) streamsWeights() bool {
	rows, columns := m.operands[0].Extent, m.operands[1].Extent
	return rows > 1 && columns > thinSide && m.bytes <= 2 && rows*m.k*columns >= streamedProducts*m.t.hw.Units
}

func (m *matmul) launch() {
	var candidates []memory.Launch
	if min(m.operands[0].Extent, m.operands[1].Extent) > thinSide && !m.isSmall() {
		if candidates = m.pipelinedLaunches(); len(candidates) == 0 {
			candidates = m.tiledLaunches()
		}
	} else if m.streamsWeights() {
		candidates = m.pipelinedLaunches()
	}
	if len(candidates) == 0 {
		candidates = []memory.Launch{m.gemvLaunch()}
	}
	m.t.LaunchFastest(candidates)
	if m.partials != nil {
		m.join().launch()
	}
}

// join returns the matmul that adds up m's partial results, and runs the epilogue.
func (m *matmul) join() *matmul {
	sumType, size, parts := m.of.SumType, m.size(), m.split.Parts
	ones := schedule.Operand{Extent: 1, Read: func(e *emit.Emitter, _, _, _ *index.Index, _ kernel.Value) kernel.Value {
		return e.B.Int(sumType, 1)
	}}
	partials := schedule.Operand{Extent: size, AlongK: size == 1, Read: func(e *emit.Emitter, _, at, part *index.Index, guard kernel.Value) kernel.Value {
		return e.Load(m.partials, e.At(part, at, nil, parts, size, 1), guard)
	}}
	return &matmul{t: m.t, of: m.of, batch: 1, k: parts, operands: [2]schedule.Operand{ones, partials}, bytes: sumType.Size(), joins: true}
}

// newEmitter starts a launch, with indices that also reach the partial results that it reads or writes.
func (m *matmul) newEmitter(name string, lanes int) *emit.Emitter {
	e := m.t.NewEmitter(m.of.Group, name, lanes)
	e.Reaches(max(m.size()*m.split.Parts, m.operands[1].Extent*m.k))
	return e
}

// splitK divides k into about the given number of parts.
func (m *matmul) splitK(parts int) {
	m.split = schedule.NewSplit(m.k, parts, splitUnit)
	m.partials = m.split.Partials(m.of.SumType, m.size())
}

// partOfK returns the bounds of a part, in vectors of the given width.
func (m *matmul) partOfK(e *emit.Emitter, part kernel.Value, width int) (start, end kernel.Value) {
	if m.partials == nil {
		return e.Fixed(0), e.Size(m.k / width)
	}
	return e.Chunk(part, m.split.Length/width, m.k/width)
}

// peel takes the fastest-changing coordinate, which is below n, off x.
func peel(e *emit.Emitter, x kernel.Value, n int) (rest, coordinate kernel.Value) {
	if n == 1 {
		return x, e.Fixed(0)
	}
	return e.Divide(x, n)
}

// locateTile returns the part of k, the batch, and the first row and column of a tile. Tiles are numbered down
// the columns of a band of so many rows of them, so that those in work together share what they read.
func (m *matmul) locateTile(e *emit.Emitter, id kernel.Value, sides [2]int, bandHeight int) (part kernel.Value, batch *index.Index, corner [2]kernel.Value) {
	down, across := ints.CeilDiv(m.operands[0].Extent, sides[0]), ints.CeilDiv(m.operands[1].Extent, sides[1])
	rest, id := e.Divide(id, down*across)
	part, rest = peel(e, rest, m.batch)
	band, id := e.Divide(id, bandHeight*across)
	top := e.Mul(band, e.Fixed(bandHeight))
	height := e.Min(e.Sub(e.Size(down), top), e.Fixed(bandHeight))
	column := e.B.Op(kernel.Div, id, height)
	row := e.Add(top, e.Sub(id, e.Mul(column, height)))
	return part, e.Variable(rest, m.batch), [2]kernel.Value{e.Mul(row, e.Fixed(sides[0])), e.Mul(column, e.Fixed(sides[1]))}
}

// vectorAt returns vector number v, of the given width, along a side.
func (m *matmul) vectorAt(e *emit.Emitter, side int, v kernel.Value, width int) clamped {
	count := m.operands[side].Extent / width
	return clamp(e, v, e.Bound(count, 1+side), count, width)
}

// vectorsFrom covers n adjacent rows or columns from first, a multiple of n, with the widest vectors that fit the side.
func (m *matmul) vectorsFrom(e *emit.Emitter, side int, first kernel.Value, n int) []clamped {
	width := ints.GCD(n, m.operands[side].Extent)
	if side == 0 && m.operands[0].AlongK {
		width = 1 // nothing is contiguous that way
	}
	v, _ := e.SplitBits(first, width)
	vectors := make([]clamped, n/width)
	for i := range vectors {
		vectors[i] = m.vectorAt(e, side, e.Add(v, e.Fixed(i)), width)
	}
	return vectors
}

// results collects finished sums, so that all that their epilogue loads is asked for at once.
type results struct {
	m           *matmul
	e           *emit.Emitter
	part, batch *index.Index

	runs []emit.Run
	sums [][]kernel.Value
}

// add takes the sums of a row's given columns.
func (r *results) add(row clamped, columns []clamped, sums []kernel.Value) {
	m, e := r.m, r.e
	for _, c := range columns {
		run := emit.Run{Guard: e.Both(row.exists, c.exists)}
		for _, column := range c.at {
			at := e.At(r.batch, row.at[0], column, m.batch, m.operands[0].Extent, m.operands[1].Extent)
			if m.partials != nil {
				at = e.Combine(r.part, m.size(), at)
			}
			run.At = append(run.At, at)
		}
		r.runs, r.sums = append(r.runs, run), append(r.sums, sums[:len(c.at)])
		sums = sums[len(c.at):]
	}
}

// finish is store for results that were added before their sums were known.
func (r *results) finish(sums []kernel.Value) {
	for _, run := range r.sums {
		for i := range run {
			run[i], sums = r.e.B.Convert(r.m.of.SumType, sums[0]), sums[1:]
		}
	}
	r.store()
}

// store runs the epilogue on the sums, or stores them as partial results.
func (r *results) store() {
	if r.m.partials == nil {
		r.m.of.Epilogue(r.e, r.runs, r.sums)
		return
	}
	for i, run := range r.runs {
		r.e.Store(r.m.partials, run, r.sums[i]...)
	}
}

// addOuterProduct adds a column of the left operand times a row of the right to the variables sums.
func addOuterProduct(e *emit.Emitter, sums []kernel.Value, term [2][]kernel.Value) {
	for i, x := range term[0] {
		for j, y := range term[1] {
			e.AddProduct(sums[i*len(term[1])+j], x, y)
		}
	}
}
