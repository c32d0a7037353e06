package plan

import "github.com/axle/axle/internal/compile/kernel"

// traffic says how a product's columns reach its groups, which decides where it is best cut.
type traffic uint8

const (
	fromPanels traffic = iota // a launch has packed them
	alongK                    // each group fetches its own, in runs along k
	across                    // each group fetches its own, in runs across the columns
)

const (
	groupsToAim = 32      // enough to share out evenly; no result may depend on the real number of threads
	leastGroup  = 1 << 18 // multiplications

	longestK      = 1 << 14 // of a piece, which keeps groups short
	mostStretches = 512     // in a piece, which keeps long sums accurate
	shortestK     = 1 << 9

	blockBytes = 288 << 10 // of a block's sums, and of a stretch of its columns
)

// pitch is the distance between the rows of a block's sums. The extra vector spreads them over the cache's sets.
func (c *cpuMatmul) pitch() int { return c.block.columns + c.lanes }

// room is the length of an array of a group's that holds n elements. That is part of the kernel,
// so in machine code it is the same for every block.
func (c *cpuMatmul) room(n int) int { return max(n, blockBytes/c.sumType.Size()) }

func (c *cpuMatmul) blocks() int {
	return c.batch * ceilDiv(c.rows.extent, c.block.rows) * ceilDiv(c.columns.extent, c.block.columns)
}

func (c *cpuMatmul) pieces() int { return ceilDiv(c.k, c.piece) }

// columnsFirst reports whether neighbouring groups go along the columns. A thread takes neighbours, so it then has whole
// rows: it reads only its share of the larger operand, and often the share that it wrote in the launch before.
func (c *cpuMatmul) columnsFirst() bool {
	return c.block.rows >= c.rows.extent || 2*c.rows.extent >= c.columns.extent
}

// placeBlock takes a group's block from its number, and returns what is left of that.
func (c *cpuMatmul) placeBlock(e *emitter) (rest, row, column kernel.Value) {
	rows, columns := ceilDiv(c.rows.extent, c.block.rows), ceilDiv(c.columns.extent, c.block.columns)
	perRow, perColumn := 1, rows
	if c.columnsFirst() {
		perRow, perColumn = columns, 1
	}
	rest, block := e.divide(e.groupID(), rows*columns)
	along := func(per, count int) kernel.Value {
		steps, _ := e.divideAt(len(e.params), block, per)
		_, place := e.divide(steps, count)
		return place
	}
	return rest, along(perRow, rows), along(perColumn, columns)
}

// chooseBlocks starts from the largest block and cuts it down, or k, until there are enough groups.
func (c *cpuMatmul) chooseBlocks() {
	t, b, m, n := c.tile, &c.block, c.rows.extent, c.columns.extent
	b.k = c.capacity.k
	kUnit := c.lanes
	if c.padded != nil {
		kUnit = b.k
	}
	cuts := extents{ceilDiv(m, c.capacity.rows), ceilDiv(n, c.capacity.columns), ceilDiv(c.k, min(longestK, b.k*mostStretches))}
	if cuts.rows > 4 { // then the threads are likely to get as many each
		cuts.rows = roundUp(cuts.rows, 8/gcd(8, c.batch*cuts.columns))
	}
	// Streamed columns are cut along k from this length on. Two or three rows are treated as four, and share their kernels.
	rows := m
	if m > 1 {
		rows = max(m, fewRows)
	}
	streamedK := max(128*min(rows, 8), 32*rows, 2*kUnit)
	for {
		b.rows = roundUp(ceilDiv(m, cuts.rows), gcd(t.rows, t.shortRows))
		b.columns = roundUp(ceilDiv(n, cuts.columns), t.columns)
		c.piece = roundUp(ceilDiv(c.k, cuts.k), kUnit)
		// With few rows, fetching the columns takes most of the time.
		work := max(b.rows, 8) * b.columns * c.piece
		switch groups, long := c.blocks()*c.pieces(), c.piece >= 2*shortestK; {
		case groups >= groupsToAim || work <= 2*leastGroup:
			return
		case long && c.piece >= 16*max(m, n), c.traffic == across && c.piece >= streamedK:
			cuts.k *= 2
		case c.traffic == fromPanels && b.rows >= 16*t.rows && b.rows > b.columns:
			cuts.rows *= 2
		case b.columns >= 2*t.columns:
			cuts.columns *= 2
		case c.traffic == fromPanels && b.rows >= 12*t.rows:
			cuts.rows *= 2
		case long && c.k > 4*n:
			cuts.k *= 2
		case b.rows >= 4*t.rows && (c.traffic == fromPanels && groups < 16 || 4*groups < groupsToAim):
			cuts.rows *= 2
		default:
			return
		}
	}
}
