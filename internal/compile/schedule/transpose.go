package schedule

import (
	"slices"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/ints"
)

// Transpose describes a result [Outer Rows Between Columns] whose source is contiguous along its rows, not its columns.
// A tiled transpose reads a tile one way and writes it the other, so that both run along memory.
type Transpose struct {
	transposeShape
	Nodes []*graph.Node // the Transposes that have this layout
}

type transposeShape struct{ Outer, Rows, Between, Columns int }

const (
	minTransposedSide = 8
	maxTransposed     = 2 // nodes, each of which takes a tile
)

// FindTranspose returns the transposes in a pointwise group that are worth reading by tiles, or nil. They have at least so many elements.
func FindTranspose(g *fuse.Group, least int) (found *Transpose) {
	for _, s := range g.Stages {
		for _, n := range s.Transposes {
			shape, ok := shapeOfTranspose(n, least)
			switch {
			case !ok || n.Size() != g.Size:
			case found == nil:
				found = &Transpose{transposeShape: shape, Nodes: []*graph.Node{n}}
			case shape == found.transposeShape && len(found.Nodes) < maxTransposed && !slices.Contains(found.Nodes, n):
				found.Nodes = append(found.Nodes, n)
			}
		}
	}
	return found
}

// IsWorthTiles reports whether n is a Transpose that FindTranspose would take.
func IsWorthTiles(n *graph.Node, least int) bool {
	if n.Op != graph.Transpose {
		return false
	}
	_, worth := shapeOfTranspose(n, least)
	return worth
}

func shapeOfTranspose(n *graph.Node, least int) (t transposeShape, worthTiles bool) {
	axes := index.AxesOf(n)
	contiguous := slices.IndexFunc(axes, func(a index.Axis) bool { return a.Stride == 1 })
	if n.Size() < least || contiguous == len(axes)-1 {
		return t, false
	}
	t = transposeShape{Outer: 1, Rows: axes[contiguous].Size, Columns: axes[len(axes)-1].Size}
	for _, a := range axes[:contiguous] {
		t.Outer *= a.Size
	}
	t.Between = n.Size() / (t.Outer * t.Rows * t.Columns)
	return t, min(t.Rows, t.Columns) >= minTransposedSide
}

// TransposeTile is the tile that one group transposes.
type TransposeTile struct {
	Row, Column kernel.Value // of the tile, among the tiles
	Groups      int

	// Position is that of an element in the result, given its row and column in the whole matrix.
	Position func(row, column *index.Index) *index.Index
}

// Tile finds a group's tile, for tiles of the given size.
func (t *Transpose) Tile(e *emit.Emitter, height, width int) TransposeTile {
	across, down := ints.CeilDiv(t.Columns, width), ints.CeilDiv(t.Rows, height)
	rest, column := e.Divide(e.GroupID(), across)
	rest, row := e.Divide(rest, down)
	outer, between := e.Divide(rest, t.Between)
	outerAt, betweenAt := e.Variable(outer, t.Outer), e.Variable(between, t.Between)
	return TransposeTile{
		Row: row, Column: column, Groups: t.Outer * t.Between * down * across,
		Position: func(row, column *index.Index) *index.Index {
			return e.Combine(e.At(outerAt, row, betweenAt, t.Outer, t.Rows, t.Between), t.Columns, column)
		},
	}
}
