package text

import (
	"cmp"
	"math/bits"
	"slices"
)

// batching says what shapes of input a model takes, and what they cost on its device. Costs are in tokens.
type batching struct {
	limit       int // of a row's tokens
	rows, width int // if the model fixes them
	tokens      int // in a full batch
	overhead    int // the cost of a run besides its tokens
	newShape    int // the cost of tracing one, or zero if padding costs less at any size
}

// batch is one run of the model. It has the indices of its texts, which may be fewer than its rows.
type batch struct {
	texts       []int
	rows, width int
}

// paddedWidth rounds a length up, by at most 3 tokens or an eighth. Each shape is traced once, so there must be few.
func (b batching) paddedWidth(length int) int {
	step := max(4, 1<<bits.Len(uint(length))>>4)
	return cmp.Or(b.width, min((length+step-1)/step*step, b.limit))
}

// largeJob is the fewest tokens for which a length may get a shape of its own. Small calls must find theirs already traced.
const largeJob = 1 << 15

// widths returns the padded width for each length. In a large job, a common length is not padded.
func (b batching) widths(lengths []int, total int) func(length int) int {
	if b.newShape == 0 || b.width > 0 || total < largeJob {
		return b.paddedWidth
	}
	padding := make(map[int]int)
	for _, length := range lengths {
		padding[length] += b.paddedWidth(length) - length
	}
	return func(length int) int {
		if padding[length] > b.newShape {
			return length
		}
		return b.paddedWidth(length)
	}
}

// plan sorts texts by length, and cuts the list into the batches of the least total cost, by dynamic programming.
// A batch's rows are a power of two.
func (b batching) plan(lengths []int) (batches []batch) {
	order, total := make([]int, len(lengths)), 0
	for i, length := range lengths {
		order[i], total = i, total+length
	}
	slices.SortStableFunc(order, func(i, j int) int { return lengths[j] - lengths[i] })
	// A large job would use a smaller batch's shape only once, and tracing it costs more than some padding.
	oddShape, widthOf := min(total/256, b.tokens), b.widths(lengths, total)

	cost, rows := make([]int, len(order)+1), make([]int, len(order))
	for i := len(order) - 1; i >= 0; i-- {
		width := widthOf(lengths[order[i]])
		full := 1 << bits.Len(uint(b.tokens/width/2))
		for n := cmp.Or(b.rows, full); n >= max(b.rows, 1); n /= 2 {
			c := b.overhead + n*width + cost[min(i+n, len(order))]
			if n != full {
				c += oddShape
			}
			if rows[i] == 0 || c < cost[i] {
				cost[i], rows[i] = c, n
			}
		}
	}
	for i := 0; i < len(order); i += rows[i] {
		batches = append(batches, batch{order[i:min(i+rows[i], len(order))], rows[i], widthOf(lengths[order[i]])})
	}
	return batches
}
