package gpu

import (
	"cmp"
	"math"
	"slices"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/ints"
)

// Whether a GEMM is pipelined, and with which tile and split. As for a tiled one, that comes from an estimate.

const (
	packedReuse = 64 // uses of each element that repay packing an operand
	maxSwelling = 16 // of a packed operand, over both what it is made of and the result

	tieBreak = 8 // where memory is the bound, this part of the other time still shows

	epilogueRegisters    = 72 // that a consumer needs besides its sums
	barrierBytes         = 256
	minStages, maxStages = 3, 12
)

// pipelinedLaunches splits k, and returns launches that give the same bits. There are none if a pipeline is of no use.
func (m *matmul) pipelinedLaunches() []memory.Launch {
	in := m.of.Stage.Node.In
	dt, ok := m.t.productType(in...)
	if !ok {
		dt = in[0].DType
	}
	p := &pipelinedMatMul{matmul: m}
	if p.kind, ok = m.t.hw.Product(dt); !ok {
		return nil
	}
	var unpacked [2]*tileSource
	for side, o := range m.operands {
		p.alongK[side] = o.AlongK || p.kind.OnlyAlongK
		if p.sources[side] = p.source(side); m.t.copyable(m.of.Group, p.sources[side]) {
			continue
		}
		if p.swells(side) || p.reuse(side) < packedReuse || packsOnce(o) && p.reuse(side) < prepackedReuse {
			return nil
		}
		unpacked[side], p.sources[side] = p.sources[side], m.t.packed(p.sources[side])
	}
	layouts, parts := p.choose()
	if len(layouts) == 0 {
		return nil
	}

	for side, s := range unpacked {
		if o := m.operands[side]; s != nil {
			l := m.t.pack(m.of.Group, s, p.sources[side], o.AlongK != p.alongK[side])
			l.Const = l.Const || packsOnce(o)
			m.t.Launches = append(m.t.Launches, l)
		}
	}
	m.split = schedule.NewSplit(m.k, parts, p.depth())
	m.partials = m.split.Partials(m.of.SumType, m.size())
	var launches []memory.Launch
	for _, l := range layouts {
		l, _ = p.layout(l.PipelineTile, m.split.Parts)
		launches = append(launches, p.launchWith(l))
	}
	return launches
}

// packsOnce reports whether an operand's packed copy is kept. One that is computed could be far larger than its weights.
func packsOnce(o schedule.Operand) bool { return o.Const && o.Stored }

// source describes an operand, with lines that run the way that was chosen for it.
func (p *pipelinedMatMul) source(side int) *tileSource {
	o, n, batch := p.operands[side], p.of.Stage.Node.In[side], p.batch
	at := o.Position
	if o.Shared {
		batch = 1
		at = func(a *index.Algebra, _, i, k *index.Index) *index.Index { return o.Position(a, a.Constant(0), i, k) }
	}
	if p.alongK[side] {
		return p.t.newSource(n, p.kind.Type, batch, o.Extent, p.k, at)
	}
	return p.t.newSource(n, p.kind.Type, batch, p.k, o.Extent, func(a *index.Algebra, batch, k, i *index.Index) *index.Index {
		return at(a, batch, i, k)
	})
}

// reuse is the number of products that each of an operand's elements is in.
func (p *pipelinedMatMul) reuse(side int) int {
	return p.batch / p.sources[side].batch * p.operands[1-side].Extent
}

// swells reports whether an operand has too many more elements than the largest tensor that it reads to be packed.
// Overlapping windows do, and so may what is computed from broadcasts, such as one-hot rows.
func (p *pipelinedMatMul) swells(side int) bool {
	o, read := p.operands[side], 0
	if o.Bulk != nil {
		read = o.Bulk.Stage.Node.Size()
	}
	size := p.sources[side].batch * o.Extent * p.k
	return o.Divided && size > 2*read || size > maxSwelling*max(read, p.size())
}

// straddles reports whether an operand has a tensor map, and lines that do not all start at a sector of the cache.
func (p *pipelinedMatMul) straddles(side int) bool {
	s := p.sources[side]
	return s.mapped && s.dtype.Bytes(s.pitch)%p.t.hw.Pipelines.Costs.SectorBytes != 0
}

// fewRows, unless it is zero, is how many rows of the left operand's tiles are copied. The zeros below a few rows would take
// a good part of the time in which large weights are read. What stays in their place reaches no result that is stored.
func (p *pipelinedMatMul) fewRows() int {
	const fewest, most = 16, 64
	if rows := p.operands[0].Extent; rows <= most && p.alongK[0] && p.weightBytes() > p.t.hw.Pipelines.Costs.CachedBytes/2 {
		return max(ints.CeilPow2(rows), fewest)
	}
	return 0
}

func (p *pipelinedMatMul) weightBytes() int {
	return p.kind.Type.Bytes(p.sources[1].batch * p.k * p.operands[1].Extent)
}

// layout returns how a group would work on a tile, if it can.
func (p *pipelinedMatMul) layout(t hardware.PipelineTile, parts int) (l pipelineLayout, ok bool) {
	dt, hw := p.kind.Type, p.t.hw
	l = pipelineLayout{PipelineTile: t, shape: kernel.ProductShape{
		Type: dt, Team: p.kind.Team, Rows: t.Sides[0] / t.Teams[0], Columns: t.Sides[1] / t.Teams[1], Depth: p.depth(),
	}}
	consumers := t.Turns * t.Teams[0] * t.Teams[1] * t.Team
	registers := dt.Wide().Bytes(l.shape.Sums())/4 + epilogueRegisters
	l.roles, ok = newRoles(hw, consumers, registers, p.sources[:]...)
	if t.Pair != 0 {
		l.cluster = 2
		ok = ok && hw.Pipelines.Clusters && hw.Units >= l.cluster && p.sources[0].mapped && p.sources[1].mapped && p.fewRows() == 0 &&
			(p.straddles(0) || p.straddles(1)) // other operands are copied as fast without
	}
	l.spare = l.consumerRegisters() - registers
	room := hw.Pipelines.SharedBytes - barrierBytes - panelBytes(p.panelType(parts), consumers)
	l.stages = min(maxStages, room/((t.Sides[0]+t.Sides[1])*kernel.LineBytes))
	return l, ok && t.Team == p.kind.Team && l.stages >= minStages && l.shape.Columns%lineLength(p.panelType(parts)) == 0
}

// choose returns the layouts worth timing, the likeliest first, and the number of parts of k.
func (p *pipelinedMatMul) choose() (layouts []pipelineLayout, parts int) {
	many, few := p.rowClass()
	if rows := p.fewRows(); rows > 0 {
		many, few = rows, rows
	}
	least, splits := math.Inf(1), false
	var best pipelineLayout
	for _, t := range p.t.hw.Pipelines.Tiles {
		for _, split := range []bool{false, true} {
			l, ok := p.layout(t, p.fewestParts(split))
			if !ok {
				continue
			}
			_, long := p.bestSplit(l, many, split)
			_, short := p.bestSplit(l, few, split)
			if long*short < least {
				best, splits, least = l, split, long*short
			}
		}
	}
	if best.stages == 0 {
		return nil, 0
	}
	rows := p.operands[0].Extent
	parts, least = p.bestSplit(best, rows, splits)
	for _, t := range p.t.hw.Pipelines.Tiles {
		l, ok := p.layout(t, parts)
		if ok && p.t.Tunes(p.flops()) && t != best.PipelineTile && p.estimate(l, rows, parts) < tunedMargin*least {
			layouts = append(layouts, l)
		}
	}
	slices.SortStableFunc(layouts, func(x, y pipelineLayout) int {
		return cmp.Compare(p.estimate(x, rows, parts), p.estimate(y, rows, parts))
	})
	return append([]pipelineLayout{best}, layouts[:min(len(layouts), maxTunedTiles-1)]...), parts
}

func (p *pipelinedMatMul) fewestParts(splits bool) int {
	parts := max(ints.CeilDiv(p.k, maxTiledPart), 1+ints.Bit(splits))
	return schedule.NewSplit(p.k, parts, p.depth()).Parts
}

// bestSplit returns the number of parts that is likely fastest, and its cycles. Unless splits is set, it is the fewest.
func (p *pipelinedMatMul) bestSplit(l pipelineLayout, rows int, splits bool) (best int, cycles float64) {
	best = p.fewestParts(splits)
	cycles = p.estimate(l, rows, best)
	for waves := 1; splits && waves <= 2; waves++ {
		parts := schedule.NewSplit(p.k, max(waves*(p.t.hw.Units/l.cluster)/p.tileCount(l.span(), rows), best), p.depth()).Parts
		if c := p.estimate(l, rows, parts); c < cycles {
			best, cycles = parts, c
		}
	}
	return best, cycles
}

// estimate gives the cycles of the group that gets the most tiles, and of adding up the parts.
func (p *pipelinedMatMul) estimate(l pipelineLayout, rows, parts int) float64 {
	hw, costs := p.t.hw, p.t.hw.Pipelines.Costs
	tiles := float64(ints.CeilDiv(parts*p.tileCount(l.span(), rows), hw.Units/l.cluster))
	area := l.Sides[0] * l.Sides[1]
	multiplying := l.Busy * float64(area*p.depth()) / float64(p.kind.MultiplyAddsPerCycle)
	copying := 0.0
	for side, lines := range l.span() {
		if side == 0 && p.fewRows() > 0 {
			lines = min(lines, p.fewRows())
		}
		cycles := float64(lines*kernel.LineBytes/l.cluster) / costs.BytesPerCycle
		if p.straddles(side) {
			cycles *= costs.Straddling
		}
		copying += cycles
	}
	steps := float64(p.steps(parts)) * max(multiplying, copying)

	cost := costs.ResultCost
	if parts == 1 {
		cost += float64(p.of.Cost - p.of.Stage.Cost)
	}
	epilogue := float64(area)*cost/float64(hw.Costs.MultiplyAddsPerCycle) + float64(panelCount(l.shape, p.panelType(parts)))*costs.PanelCycles

	cycles := costs.StartCycles + steps + epilogue + (tiles-1)*max(steps, (steps+epilogue)/float64(l.Turns))
	if read := p.kind.Type.Bytes(p.batch*rows*p.k) + p.weightBytes(); read > costs.CachedBytes {
		cycles = max(cycles, costs.StartCycles+float64(read)/float64(hw.Costs.BytesPerCycle*hw.Units)+cycles/tieBreak)
	}
	if parts > 1 {
		bytes := p.of.SumType.Bytes((parts + 1) * p.batch * rows * p.operands[1].Extent)
		cycles += costs.JoinCycles + float64(bytes)/float64(hw.Costs.BytesPerCycle*hw.Units)
	}
	return cycles
}
