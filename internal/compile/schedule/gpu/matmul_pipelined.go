package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/index"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/memory"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// Warp-specialised, persistent GEMM. A group takes one tile of the result after another:
//
//	producers, for each step along k:             consumers, for each step along k:
//		wait until a stage is released                wait until its stage is full
//		start copying both operands into it           multiply, and release the stage
//	                                              run the epilogue, while the producers start on the next tile
//
// A step is one line of a swizzled array deep. Past the end of k it has zeros, so no step needs a guard.
//
// Where an operand's lines are not aligned, copying them is the bound. So the two groups of a cluster may take adjacent
// tiles, in step, and each copy half of the operand that they have in common to both (TMA multicast).

const (
	bandRows   = 2048    // the height of the tiles that are started together, to share the cache
	earlyBytes = 1 << 14 // weights of this size are worth copying before the launch before has ended
)

// pipelinedMatMul is a matmul whose operands a pipeline can take.
type pipelinedMatMul struct {
	*matmul
	kind    hardware.ProductKind
	sources [2]*tileSource
	alongK  [2]bool // which way their lines run
}

// pipelineLayout is how a group works on a tile.
type pipelineLayout struct {
	hardware.PipelineTile
	roles
	shape  kernel.ProductShape // of one team, without its operands
	stages int
	spare  int // registers of a consumer
}

// span is the part of the result that a cluster computes at a time.
func (l pipelineLayout) span() [2]int {
	sides := l.Sides
	if l.Pair != 0 {
		sides[l.pairedSide()] *= l.cluster
	}
	return sides
}

// pairedSide is that of the operand of which a pair's groups take different tiles.
func (l pipelineLayout) pairedSide() int { return ints.Bit(l.Pair == hardware.Beside) }

// depth is that of a step.
func (p *pipelinedMatMul) depth() int { return lineLength(p.kind.Type) }

// steps is the number in each part of k.
func (p *pipelinedMatMul) steps(parts int) int {
	return ints.CeilDiv(ints.CeilDiv(p.k, p.depth()), parts)
}

// panelType is the type in which sums reach the epilogue.
func (p *pipelinedMatMul) panelType(parts int) dtype.T {
	if result := p.of.Stage.Node.DType; result.IsHalf() && parts == 1 {
		return result
	}
	return p.kind.Type.Wide()
}

// pipelinedKernel is that kernel being written.
type pipelinedKernel struct {
	*emit.Emitter
	pipelineLayout
	m     *pipelinedMatMul
	ring  ring
	tiles [2]*stagedTiles

	tasks, clusters, steps kernel.Value
	firstTask, rank        kernel.Value // of the group's cluster, and of the group in that
	started                kernel.Value // the steps whose weights are copied early, or None
}

func (p *pipelinedMatMul) launchWith(l pipelineLayout) memory.Launch {
	e := p.newEmitter("matmul", l.lanes())
	tasks := p.split.Parts * p.tileCount(l.span(), p.operands[0].Extent)
	groups := l.persistentGroups(tasks, p.flops())
	k := &pipelinedKernel{Emitter: e, pipelineLayout: l, m: p, ring: l.newRing(e, l.stages, l.consumers/l.Turns)}
	for side, s := range p.sources {
		e.Reaches(s.batch * s.lines * s.columns)
		if p.alongK[side] {
			k.tiles[side] = stageTiles(e, s, l.stages, l.Sides[side], p.depth())
		} else {
			k.tiles[side] = stageTiles(e, s, l.stages, p.depth(), l.Sides[side])
		}
	}
	if rows := p.fewRows(); rows > 0 {
		k.tiles[0].copied = rows
	}
	k.firstTask = e.GroupID()
	if l.Pair != 0 {
		e.B.DeclareCluster(l.cluster)
		k.firstTask, k.rank = e.SplitBits(e.GroupID(), l.cluster)
		k.tiles[1-l.pairedSide()].multicast = true
	}
	k.shape.Left, k.shape.Right = k.tiles[0].factor(p.alongK[0]), k.tiles[1].factor(p.alongK[1])
	k.tasks, k.clusters, k.steps = e.Size(tasks), e.Size(groups/l.cluster), e.Size(ints.CeilDiv(min(p.split.Length, p.k), p.depth()))
	early := p.t.prefetchConstants(e, p.of.Group, nil, 0)
	if p.operands[1].Const && p.sources[1].mapped && p.sources[1].buffer.Bytes() >= earlyBytes {
		k.copyWeightsEarly()
		early = true
	}
	if early {
		e.B.AwaitLaunch()
	}
	l.split(e, k.consume, k.produce)
	return p.t.Finish(e, groups, p.flops())
}

func (k *pipelinedKernel) locate(task kernel.Value) (part kernel.Value, batch *index.Index, corner [2]kernel.Value) {
	part, batch, corner = k.m.locateTile(k.Emitter, task, k.span(), bandRows/k.span()[0])
	if side := k.pairedSide(); k.Pair != 0 {
		corner[side] = k.Add(corner[side], k.Mul(k.rank, k.Fixed(k.Sides[side])))
	}
	return part, batch, corner
}

// tileOf returns an operand's tile for a step of k.
func (k *pipelinedKernel) tileOf(side int, batch *index.Index, corner [2]kernel.Value, step kernel.Value) tileAt {
	t := tileAt{stagedTiles: k.tiles[side], batch: batch, line: corner[side], column: k.Mul(step, k.Fixed(k.m.depth()))}
	if !k.m.alongK[side] {
		t.line, t.column = t.column, t.line
	}
	return t
}

// copyWeightsEarly starts to fill the stages with the right operand, which does not depend on the launch before.
func (k *pipelinedKernel) copyWeightsEarly() {
	k.started = k.Min(k.steps, k.Fixed(k.stages))
	k.B.If(k.Equal(k.subgroup(k.Emitter), k.Fixed(k.consumers)), func() {
		part, batch, corner := k.locate(k.firstTask)
		k.B.For(k.Fixed(0), k.started, k.Fixed(1), func(stage kernel.Value) {
			copier{Emitter: k.Emitter}.copy(k.tileOf(1, batch, corner, k.Add(k.Mul(part, k.steps), stage)), stage, k.Add(stage, k.Fixed(k.ring.full)))
		})
	})
}

func (k *pipelinedKernel) produce(c copier) {
	uses := k.B.Var(k.Fixed(0))
	k.B.For(k.firstTask, k.tasks, k.clusters, func(task kernel.Value) {
		part, batch, corner := k.locate(task)
		first := k.Mul(part, k.steps)
		k.B.For(first, k.Add(first, k.steps), k.Fixed(1), func(step kernel.Value) {
			count, right := increase(k.Emitter, uses, k.Fixed(1)), k.tileOf(1, batch, corner, step)
			if k.started != kernel.None {
				right.guard = k.B.Op(kernel.Le, k.started, count)
			}
			k.ring.fill(c, count, k.tileOf(0, batch, corner, step), right)
		})
	})
	if k.Pair != 0 {
		k.ring.drain(k.B.Get(uses))
	}
}

func (k *pipelinedKernel) consume(subgroup kernel.Value) {
	e, m, inSet := k.Emitter, k.m, k.consumers/k.Turns
	set, own := e.Fixed(0), subgroup
	if k.Turns > 1 {
		set, own = e.SplitBits(subgroup, inSet)
	}
	team, member := e.SplitBits(own, m.kind.Team)
	down, across := e.SplitBits(team, k.Teams[1])
	ownCorner := [2]kernel.Value{e.Mul(down, e.Fixed(k.shape.Rows)), e.Mul(across, e.Fixed(k.shape.Columns))}

	turns, panels := newTurns(e, k.Turns, inSet, set), newResultPanels(e, m.panelType(m.split.Parts), k.consumers, subgroup)
	panels.width = ints.GCD(panels.width, m.operands[1].Extent)
	sums, count := e.ZeroSums(m.kind.Type.Wide(), k.shape.Sums()), e.B.Var(e.Mul(set, k.steps))
	e.B.For(e.Add(k.firstTask, e.Mul(set, k.clusters)), k.tasks, e.Mul(k.clusters, e.Fixed(k.Turns)), func(task kernel.Value) {
		part, batch, corner := k.locate(task)
		end := &pipelinedEpilogue{pipelinedKernel: k, panels: panels, part: e.Variable(part, m.split.Parts), batch: batch, corner: [2]kernel.Value{
			e.Add(e.Add(corner[0], ownCorner[0]), e.Mul(member, e.Fixed(kernel.BlockRows))), e.Add(corner[1], ownCorner[1]),
		}}
		end.prepare()
		k.multiply(increase(e, count, e.Mul(k.steps, e.Fixed(k.Turns))), ownCorner, sums, turns)
		end.write(sums)
	})
}

// multiply works out a team's sums of a tile, whose first step is the given use of the ring.
func (k *pipelinedKernel) multiply(first kernel.Value, corner [2]kernel.Value, sums []kernel.Value, turns turns) {
	b, one, end := k.B, k.Fixed(1), k.Add(first, k.steps)
	var offsets [2]kernel.Value
	for side, t := range k.tiles {
		if k.m.alongK[side] {
			offsets[side] = t.offset(k.Emitter, corner[side], k.Fixed(0))
		} else {
			offsets[side] = t.offset(k.Emitter, k.Fixed(0), corner[side])
		}
	}
	step := func(count kernel.Value, overwrites bool) {
		stage, shape := k.ring.await(count), k.shape
		at := func(side int) kernel.Value { return k.Add(k.tiles[side].start(k.Emitter, stage), offsets[side]) }
		shape.Overwrites = overwrites
		b.Product(shape, []kernel.Value{at(0)}, at(1), sums)
	}

	turns.take()
	if k.m.kind.Team == 1 { // whose products are done at once
		zeroAll(k.Emitter, sums)
		b.For(first, end, one, func(count kernel.Value) {
			step(count, false)
			b.AwaitProducts(0)
			k.ring.release(count)
		})
		turns.pass()
		return
	}
	step(first, true)
	b.For(k.Add(first, one), end, one, func(count kernel.Value) {
		step(count, false)
		b.AwaitProducts(1)
		k.ring.release(k.Sub(count, one))
	})
	turns.pass()
	b.AwaitProducts(0)
	k.ring.release(k.Sub(end, one))
}
