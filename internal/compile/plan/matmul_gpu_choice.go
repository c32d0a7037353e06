package plan

import (
	"cmp"
	"math"
	"slices"
)

// tileSize is some tiles of about one speed, the likeliest first. Times are measured on one GPU,
// in parts of what its units would take for the tile's multiply-adds at their float32 peak.
type tileSize struct {
	tiles    []gpuTile
	resident int     // groups that a unit has room for
	busy     float64 // the time for which a group keeps the unit from others
	waiting  float64 // the further time that resident groups take together
}

// What estimate assumes of a unit, by the cycle.
const (
	unitMultiplyAdds = 128
	unitBytes        = 16  // to or from memory
	waveCycles       = 400 // to start and end the resident groups, for each slice
	launchCycles     = 5500
)

const (
	longestTiledPiece = 1 << 15 // keeps sums accurate, and a lane far below any cap on iterations
	mostGroupsOfCut   = 6       // for each unit; more pieces than make so many gain nothing
	mostSumBytes      = 512     // for a lane; no GPU has the registers for more
	bulkyPieces       = 1.05    // what pieces must gain if their sums add over a fifth to the product's memory
	mostTunedTiles    = 4
	tunedMargin       = 1.25 // a tile with an estimate this far behind is still worth timing
)

// tiledLaunches cuts k, and returns launches that give the same bits. There are none if no tile fits the target.
func (p *planner) tiledLaunches(g *gpuProduct) []launch {
	for _, how := range p.tilings(g) {
		var sizes []tileSize
		for _, size := range how.sizes() {
			size.tiles = slices.DeleteFunc(slices.Clone(size.tiles), func(t gpuTile) bool { return !p.fits(g, how, t) })
			if len(size.tiles) > 0 {
				sizes = append(sizes, size)
			}
		}
		if len(sizes) == 0 {
			continue
		}
		size, cuts := p.chooseTile(g, sizes)
		pieces, _ := p.bestCut(g, size, g.factors[0].extent, cuts)
		tiles := size.tiles[:1]
		g.cut(pieces)
		if p.tunes(2*g.size()*g.k) && tiles[0].slices == 1 {
			tiles = p.rivals(g, size, sizes)
		}
		launches := make([]launch, len(tiles))
		for i, t := range tiles {
			launches[i] = p.tiledLaunch(g, how, t)
		}
		return launches
	}
	return nil
}

func (p *planner) tilings(g *gpuProduct) (list []tiling) {
	if shape, ok := matrixShapeFor(p.target, g.mm.stage.node.DType); ok {
		list = append(list, cooperative{g, shape, p.target.Subgroup})
	}
	return append(list, registers{g})
}

func (p *planner) fits(g *gpuProduct, how tiling, t gpuTile) bool {
	lanes, copies, bytes := how.layout(t)
	bytes += copies[0].Type.Bytes(t.sharedLen(copies))
	for side, c := range copies {
		if t.sides[side]*t.depth < lanes*c.Vec || max(t.sides[side], t.depth) > lanes*c.shortestRun {
			return false
		}
	}
	sums := g.mm.sumType.Bytes(t.sides[0] * t.sides[1] * t.slices / lanes)
	return lanes <= p.target.MaxLanes && bytes <= p.target.SharedBytes && sums <= mostSumBytes
}

// chooseTile picks a size of tile, and whether to cut k. Those decide the kernels, so they suit the rows' whole class.
func (p *planner) chooseTile(g *gpuProduct, sizes []tileSize) (best tileSize, bestCuts bool) {
	many, few := g.nominal(0), g.nominal(0)
	if g.batch == 1 && (many == sequenceRows || many == batchRows/4 && g.ofLayer()) {
		few /= 4
	}
	least := math.Inf(1)
	for _, size := range sizes {
		for _, cuts := range []bool{false, true} {
			_, long := p.bestCut(g, size, many, cuts)
			_, short := p.bestCut(g, size, few, cuts)
			if long*short < least {
				best, bestCuts, least = size, cuts, long*short
			}
		}
	}
	return best, bestCuts
}

// bestCut returns the number of pieces that is likely fastest, and its cycles. Unless cuts is set, it is the fewest.
func (p *planner) bestCut(g *gpuProduct, size tileSize, rows int, cuts bool) (best int, cycles float64) {
	best = ceilDiv(g.k, longestTiledPiece)
	if !cuts {
		return best, p.estimate(g, size, rows, best)
	}
	fewest, cycles := max(best, 2), math.Inf(1)
	for each := 1; each <= mostGroupsOfCut; each++ {
		pieces := max(each*p.target.Units/g.tileCount(size.tiles[0], rows), fewest)
		if c := p.estimate(g, size, rows, pieces); c < cycles {
			best, cycles = pieces, c
		}
	}
	return best, cycles
}

// estimate gives the cycles of the unit that gets the most groups, and of adding up the pieces.
func (p *planner) estimate(g *gpuProduct, size tileSize, rows, pieces int) float64 {
	t, length := size.tiles[0], g.k
	if pieces > 1 {
		length = pieceLength(g.k, pieces)
		pieces = ceilDiv(g.k, length)
	}
	groups := ceilDiv(pieces*g.tileCount(t, rows), p.target.Units)
	sumBytes, area := g.mm.sumType.Size(), t.sides[0]*t.sides[1]
	work := float64(area*roundUp(length, t.depth)) / unitMultiplyAdds
	stores := float64(area*sumBytes) / unitBytes
	cycles := float64(groups)*(work*size.busy+stores) +
		float64(ceilDiv(groups, size.resident))*(work*size.waiting+stores/2+float64(waveCycles*t.slices))
	if pieces > 1 {
		columns := g.factors[1].extent
		cycles += launchCycles + float64((pieces+1)*g.batch*rows*columns*sumBytes)/float64(unitBytes*p.target.Units)
		if 5*pieces*rows*columns > (rows+columns)*g.k+rows*columns {
			cycles *= bulkyPieces
		}
	}
	return cycles
}

// rivals lists the tiles worth timing, best's first among them. None has slices, so all sum in one order.
func (p *planner) rivals(g *gpuProduct, best tileSize, sizes []tileSize) []gpuTile {
	cycles := func(size tileSize) float64 { return p.estimate(g, size, g.factors[0].extent, g.pieces) }
	slices.SortStableFunc(sizes, func(x, y tileSize) int { return cmp.Compare(cycles(x), cycles(y)) })
	tiles := slices.Clone(best.tiles)
	for _, size := range sizes {
		if t := size.tiles[0]; t.slices == 1 && t != tiles[0] && cycles(size) < tunedMargin*cycles(best) {
			tiles = append(tiles, t)
		}
	}
	return tiles[:min(len(tiles), mostTunedTiles)]
}

func (g *gpuProduct) tileCount(t gpuTile, rows int) int {
	return g.batch * ceilDiv(rows, t.sides[0]) * ceilDiv(g.factors[1].extent, t.sides[1])
}
