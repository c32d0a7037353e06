package gpu

import (
	"math"

	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/fuse"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// In each pipelined kernel of attention and of its gradient, a group owns some lines, of queries or of keys,
// which meet tiles of the other kind. This file says how those are laid out and divided.

// headSets cuts a batch's rows into sets that tiles do not straddle. Each is a head, unless heads are short.
type headSets struct{ inBatch, queries int }

// foldedQueries is the length of a head below which those that share keys also share tiles.
const foldedQueries = 64

func headsOf(a *schedule.AttentionInputs) headSets {
	if a.Plain == nil || a.Plain.Queries < foldedQueries {
		return headSets{inBatch: 1, queries: a.Rows}
	}
	return headSets{inBatch: a.Rows / a.Plain.Queries, queries: a.Plain.Queries}
}

// diagonal reports whether the scores are causal, and each set is one head.
func (h headSets) diagonal(a *schedule.AttentionInputs) bool {
	return a.Plain != nil && a.Plain.Causal && h.queries == a.Plain.Queries
}

// locate returns the batch and the row of a query of a set.
func (h headSets) locate(a *index.Algebra, set, query *index.Index) (batch, row *index.Index) {
	return a.Div(set, h.inBatch), a.At(a.Mod(set, h.inBatch), query, nil, h.inBatch, h.queries, 1)
}

// linesSource returns a source that has each batch of l as so many sets. It adds a launch if that must be packed.
func (t *target) linesSource(g *fuse.Group, l schedule.Lines, sets int) *tileSource {
	heads := headSets{inBatch: sets, queries: l.Count / sets}
	s := &tileSource{dtype: l.DType, batch: l.Batch * sets, lines: heads.queries, columns: l.Length}
	s.place = func(a *index.Algebra, set, line, column *index.Index) *index.Index {
		batch, row := heads.locate(a, set, line)
		return l.Place(a, batch, row, column)
	}
	s.read = func(e *emit.Emitter, set, line, column *index.Index, guard kernel.Value) kernel.Value {
		batch, row := heads.locate(e.Algebra, set, line)
		return l.Read(e, batch, row, column, guard)
	}
	if l.Stage != nil {
		s.buffer = l.Stage.Buffer
	}
	if t.mapIfStrided(s); t.copyable(g, s) {
		return s
	}
	line, packed := t.Unknown(s.lines), t.packed(s)
	t.Launches = append(t.Launches, t.pack(g, s, packed, s.place(t.Algebra, t.Unknown(s.batch), line, t.Constant(0)).Contiguous(line)))
	return packed
}

// flashNeeds is what a layout must provide for.
type flashNeeds struct {
	sources []*tileSource
	owners  int // the first sources, of which a group owns lines

	sets, own, met int // so many times, so many own lines meet so many others

	causal bool

	sums       int     // columns of results
	perScore   float64 // registers that are live for each of a lane's scores
	products   int     // multiply-adds for each score
	extraBytes int     // of shared memory for each tile that is met
}

// flashLayout is how a group works.
type flashLayout struct {
	hardware.PipelineAttentionTile
	roles
	ownStages, metStages int
}

const (
	flashRegisters   = 32 // that a consumer needs besides its scores and sums
	operandRegisters = 32 // and a team of one, for what it multiplies
)

// rows is the number of lines that a group owns.
func (l flashLayout) rows() int { return l.consumers * kernel.BlockRows }

// chooseFlashLayout returns the one that is likely fastest.
func (t *target) chooseFlashLayout(n flashNeeds) (best flashLayout) {
	dt, least, hw := n.sources[0].dtype, math.Inf(1), t.hw.Pipelines
	kind, _ := t.hw.Product(dt)
	if longest := max(n.own, n.met); longest <= sequenceRows { // short sequences share a few kernels
		n.own = max(ints.CeilPow2(longest), sequenceRows/2)
		n.met = n.own
	}
	for _, tile := range hw.AttentionTiles {
		l, ok := n.layout(t.hw, tile)
		if !ok || tile.Team != kind.Team {
			continue
		}
		blocks, met := ints.CeilDiv(n.own, l.rows()), ints.RoundUp(n.met, l.Met)
		if n.causal && n.sets*blocks > t.hw.Units && blocks > 1 { // a pair of blocks meets all the lines, and the diagonal twice
			blocks, met = ints.CeilDiv(blocks, 2), met+ints.RoundUp(l.rows(), l.Met)
		}
		work := float64(l.rows()*met*n.products) / float64(kind.MultiplyAddsPerCycle)
		if cycles := float64(ints.CeilDiv(n.sets*blocks, t.hw.Units)) * (work*l.Busy + hw.Costs.StartCycles); cycles < least {
			best, least = l, cycles
		}
	}
	return best
}

func (n flashNeeds) layout(hw *hardware.Target, tile hardware.PipelineAttentionTile) (l flashLayout, ok bool) {
	l.PipelineAttentionTile = tile
	registers := (int(n.perScore*float64(tile.Met))+n.sums)/2 + flashRegisters + ints.Bit(tile.Team == 1)*operandRegisters
	l.roles, ok = newRoles(hw, tile.Teams*tile.Team, registers, n.sources...)
	own, met := 0, n.extraBytes
	for i, s := range n.sources {
		if bytes := ints.RoundUp(s.dtype.Bytes(s.columns), kernel.LineBytes); i < n.owners {
			own += bytes * l.rows()
		} else {
			met += bytes * l.Met
		}
	}
	l.ownStages, l.metStages = 1, 2
	room := hw.Pipelines.SharedBytes - barrierBytes - panelBytes(dtype.Float32, l.consumers) - own - 2*met
	if room >= met {
		l.metStages, room = 3, room-met
	}
	if room >= own {
		l.ownStages, room = 2, room-own
	}
	if ok && room >= 0 && l.rows() < sequenceRows {
		l.share(hw.Pipelines.SharedBytes-room, registers+flashRegisters)
	}
	return l, ok && room >= 0
}

// stage declares the tiles of a source.
func (flashLayout) stage(e *emit.Emitter, s *tileSource, stages, lines int) *stagedTiles {
	return stageTiles(e, s, stages, lines, ints.RoundUp(s.columns, lineLength(s.dtype)))
}

// linesFrom returns the tiles with whole lines from the given one on.
func linesFrom(e *emit.Emitter, batch *index.Index, line kernel.Value, of ...*stagedTiles) (tiles []tileAt) {
	for _, staged := range of {
		tiles = append(tiles, tileAt{stagedTiles: staged, batch: batch, line: line, column: e.Fixed(0)})
	}
	return tiles
}

// sumColumns is the number of a product whose results are lines of the given length.
func sumColumns(length int) int { return ints.RoundUp(length, 2*kernel.BlockColumns) }

// acrossLines is the product of a team's own lines by those that they meet, both of the given length.
func (l flashLayout) acrossLines(own, met *stagedTiles, length int) kernel.ProductShape {
	return kernel.ProductShape{
		Type: own.dtype, Team: l.Team, Rows: l.Team * kernel.BlockRows, Columns: l.Met, Depth: ints.RoundUp(length, kernel.DepthUnit(own.dtype)),
		Left: own.factor(true), Right: met.factor(true), Overwrites: true,
	}
}

// downLines is the product that adds up the lines that are met, with weights from registers.
func (l flashLayout) downLines(met *stagedTiles, length int) kernel.ProductShape {
	return kernel.ProductShape{
		Type: met.dtype, Team: l.Team, Rows: l.Team * kernel.BlockRows, Columns: sumColumns(length), Depth: l.Met,
		FromRegisters: true, Right: met.factor(false),
	}
}

// team is a consumer's place among its group's lines.
type team struct {
	e           *emit.Emitter
	number      kernel.Value
	first, top  kernel.Value // the first lines of the team and of the subgroup
	row, column kernel.Value // of the lane's first sum
}

func (l flashLayout) newTeam(e *emit.Emitter, subgroup kernel.Value) team {
	t := team{e: e, top: e.Mul(subgroup, e.Fixed(kernel.BlockRows))}
	t.number, _ = e.SplitBits(subgroup, l.Team)
	t.first = e.Mul(t.number, e.Fixed(l.Team*kernel.BlockRows))
	_, lane := e.SplitBits(e.Lane(), productLanes)
	row, pair := e.SplitBits(lane, quadLanes)
	t.row, t.column = e.Add(t.top, row), e.Mul(pair, e.Fixed(2))
	return t
}

// newTurns makes turns for teams whose products run while they do other work. Those of one subgroup do not.
func (l flashLayout) newTurns(e *emit.Emitter, t team) turns {
	if l.Team == 1 {
		return turns{sets: 1}
	}
	return newTurns(e, l.Teams, l.Team, t.number)
}

// lines is the team's lines of a stage's tile, as the left operand of a product.
func (t team) lines(tiles *stagedTiles, stage kernel.Value) []kernel.Value {
	return []kernel.Value{t.e.Add(tiles.start(t.e, stage), tiles.offset(t.e, t.first, t.e.Fixed(0)))}
}

// leads is true for one of the lanes that share a row.
func (t team) leads() kernel.Value { return t.e.Equal(t.column, t.e.Fixed(0)) }

// rowOfSum says in which of the lane's two rows its i'th sum lies.
func rowOfSum(i int) int { return i % kernel.BlockSums / 2 }

// columnOfSum says how far that lies from the lane's first column.
func columnOfSum(i int) int { return i/kernel.BlockSums*kernel.BlockColumns + i%2 }

// packAll rounds a lane's sums to make the left operand of a product.
func packAll(e *emit.Emitter, half dtype.T, sums []kernel.Value) (packs []kernel.Value) {
	for i := 0; i < len(sums); i += 2 {
		packs = append(packs, e.B.Pack(half, sums[i], sums[i+1]))
	}
	return packs
}

// storeLines stores a subgroup's sums of a product, as the lines of a set from top on, if those are wanted.
func (p resultPanels) storeLines(to schedule.Lines, heads headSets, set *index.Index, top kernel.Value, shape kernel.ProductShape, sum func(i int) kernel.Value) {
	if to.Stage == nil {
		return
	}
	e, sums := p.e, shape.Sums()
	shape.Columns = ints.RoundUp(shape.Columns, lineLength(p.dtype))
	p.each(shape, func(i int) kernel.Value { return sum(min(i, sums-1)) }, func(at panelPlace, vectors [][]kernel.Value) {
		width := ints.GCD(p.width, to.Length)
		for r, sums := range vectors {
			line := clamp(e, e.Add(top, at[r].row), e.Bound(heads.queries, 1), heads.queries, 1)
			batch, row := heads.locate(e.Algebra, set, line.at[0])
			for i := 0; i < p.width; i += width {
				v := vectorAmong(e, e.Add(at[r].column, e.Fixed(i)), width, to.Length, shape.Columns)
				run := emit.Run{Guard: e.Both(line.exists, v.exists)}
				for _, column := range v.at {
					run.At = append(run.At, to.Place(e.Algebra, batch, row, column))
				}
				e.Store(to.Stage.Buffer, run, sums[i:][:width]...)
			}
		}
	})
}
