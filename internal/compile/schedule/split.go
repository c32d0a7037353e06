package schedule

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Split cuts a long sum into parts that different groups take: split-K for a matmul, split-KV for attention.
// That fills a device for which the results are too few, and keeps sums accurate and groups short.
// Each part stores a partial result, and a second launch joins those in order, so no atomics are needed.
// A split depends only on the shape and the target, so results repeat bit for bit.
type Split struct {
	Parts  int
	Length int // of each part but the last
	total  int
}

// NewSplit cuts total terms into about so many parts, each of whole units.
func NewSplit(total, parts, unit int) Split {
	length := ints.RoundUp(ints.CeilDiv(total, parts), unit)
	return Split{Parts: ints.CeilDiv(total, length), Length: length, total: total}
}

// Bounds returns the terms [start, end) of a part.
func (s Split) Bounds(e *emit.Emitter, part kernel.Value) (start, end kernel.Value) {
	return e.Chunk(part, s.Length, s.total)
}

// Partials returns a buffer for size partial results from each part, or nil if there is only one part.
func (s Split) Partials(dt dtype.T, size int) *memory.Buffer {
	if s.Parts <= 1 {
		return nil
	}
	return memory.NewBuffer(dt, s.Parts*size)
}
