package cpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// traffic says how a matmul's columns reach its groups, which decides where it is best cut.
type traffic uint8

const (
	fromPanels traffic = iota // a launch has packed them
	alongK                    // each group loads its own, in runs along k
	across                    // each group loads its own, in runs across the columns
)

const (
	wantedGroups = 32      // enough to share out evenly; no result may depend on the real number of threads
	minGroupWork = 1 << 18 // multiplications

	maxPartOfK = 1 << 14 // keeps groups short
	minPartOfK = 1 << 9
	maxKBlocks = 512 // in a part, which keeps long sums accurate
)

// pitch is the distance between the rows of a block's sums. The extra vector spreads them over the cache's sets.
func (m *matmul) pitch() int { return m.block.columns + m.lanes }

// room is the length of an array of a group's that holds n elements. That is part of the kernel,
// so in machine code it is the same for every block.
func (m *matmul) room(n int) int { return max(n, m.t.caches.Block/m.SumType.Size()) }

// grid is the number of blocks along each side of the result.
func (m *matmul) grid() (rows, columns int) {
	return ints.CeilDiv(m.rows.Extent, m.block.rows), ints.CeilDiv(m.columns.Extent, m.block.columns)
}

func (m *matmul) blocks() int {
	rows, columns := m.grid()
	return m.Batch * rows * columns
}

// columnsFirst reports whether neighbouring groups go along the columns. A thread takes neighbours, so it then has whole
// rows: it reads only its share of the larger operand, and often the share that it wrote in the launch before.
func (m *matmul) columnsFirst() bool {
	return m.block.rows >= m.rows.Extent || 2*m.rows.Extent >= m.columns.Extent
}

// placeBlock takes a group's block from its number, and returns what is left of that.
func (m *matmul) placeBlock(e *emit.Emitter) (rest, row, column kernel.Value) {
	rows, columns := m.grid()
	perRow, perColumn := 1, rows
	if m.columnsFirst() {
		perRow, perColumn = columns, 1
	}
	rest, number := e.Divide(e.GroupID(), rows*columns)
	along := func(per, count int) kernel.Value {
		steps, _ := e.DivideAnew(number, per)
		_, place := e.Divide(steps, count)
		return place
	}
	return rest, along(perRow, rows), along(perColumn, columns)
}

// chooseBlocks starts from the largest block, and halves its rows, its columns or its part of k until there are enough groups.
func (m *matmul) chooseBlocks() {
	rows, columns := m.rows.Extent, m.columns.Extent
	m.block.k = m.capacity.k
	kUnit := m.lanes
	if m.padded != nil {
		kUnit = m.block.k
	}
	cuts := extents{
		rows:    ints.CeilDiv(rows, m.capacity.rows),
		columns: ints.CeilDiv(columns, m.capacity.columns),
		k:       ints.CeilDiv(m.K, min(maxPartOfK, m.block.k*maxKBlocks)),
	}
	if cuts.rows > 4 { // then the threads are likely to get as many each
		cuts.rows = ints.RoundUp(cuts.rows, 8/ints.GCD(8, m.Batch*cuts.columns))
	}
	for {
		m.block.rows = ints.RoundUp(ints.CeilDiv(rows, cuts.rows), ints.GCD(m.tile.rows, m.tile.shortRows))
		m.block.columns = ints.RoundUp(ints.CeilDiv(columns, cuts.columns), m.tile.columns)
		m.split = schedule.NewSplit(m.K, cuts.k, kUnit)
		cut := m.nextCut(&cuts, kUnit)
		if cut == nil {
			return
		}
		*cut *= 2
	}
}

// nextCut returns the one of the cuts that costs least to double, or nil if the blocks are small enough.
func (m *matmul) nextCut(cuts *extents, kUnit int) *int {
	rows, columns, part := m.rows.Extent, m.columns.Extent, m.split.Length
	groups, packed := m.blocks()*m.split.Parts, m.traffic == fromPanels
	work := max(m.block.rows, 8) * m.block.columns * part // with few rows, loading the columns takes most of the time
	tilesDown := m.block.rows / m.tile.rows
	longK := part >= 2*minPartOfK

	// Two or three rows are treated as four, and share their kernels.
	nominalRows := rows
	if rows > 1 {
		nominalRows = max(rows, fewRows)
	}
	streamedK := max(128*min(nominalRows, 8), 32*nominalRows, 2*kUnit)

	switch {
	case groups >= wantedGroups || work <= 2*minGroupWork:
		return nil
	case longK && part >= 16*max(rows, columns): // the partial results are small beside the operands
		return &cuts.k
	case m.traffic == across && part >= streamedK: // this leaves whole the runs in which the columns are streamed
		return &cuts.k
	case packed && tilesDown >= 16 && m.block.rows > m.block.columns: // packed columns cost little to read again
		return &cuts.rows
	case m.block.columns >= 2*m.tile.columns:
		return &cuts.columns
	case packed && tilesDown >= 12:
		return &cuts.rows
	case longK && m.K > 4*columns:
		return &cuts.k
	case tilesDown >= 4 && (packed && groups < 16 || 4*groups < wantedGroups): // the groups are too few even for a few cores
		return &cuts.rows
	}
	return nil
}
