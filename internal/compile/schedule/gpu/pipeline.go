package gpu

import (
	"github.com/axle/axle/internal/compile/emit"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/ints"
)

// What pipelined GEMM and flash attention share: warp specialisation, and rings of stages between the two roles.

// roles divides a group's subgroups into consumers, which come first, and producers.
type roles struct {
	hw                   *hardware.Target
	consumers, producers int
	cluster              int // groups; 1 if they are on their own
	resident             int // groups on a unit

	producerRegisters int // unless zero, producers keep only so many and give the rest to the consumers
}

const (
	warpgroup = 4 // subgroups that move registers together

	// The registers that a producer needs, if it copies whole tiles and if it works out where each vector lies.
	tileCopierRegisters, vectorCopierRegisters = 24, 88

	maxGroupFlops = 1 << 40 // keeps a persistent group short enough to be cancelled
)

// newRoles returns roles in which each of so many consumers has some registers, if the target has such.
func newRoles(hw *hardware.Target, consumers, registers int, sources ...*tileSource) (r roles, ok bool) {
	r, kept := roles{hw: hw, consumers: consumers, producers: 1, cluster: 1, resident: 1}, tileCopierRegisters
	for _, s := range sources {
		if !s.mapped {
			r.producers, kept = warpgroup, vectorCopierRegisters
		}
	}
	if r.consumerRegisters() < registers && hw.Pipelines.MovesRegisters && consumers%warpgroup == 0 {
		r.producers, r.producerRegisters = warpgroup, kept
	}
	return r, r.consumerRegisters() >= registers
}

func (r roles) lanes() int { return (r.consumers + r.producers) * r.hw.Subgroup }

func (r roles) consumerRegisters() int {
	const unit = 8
	each := r.hw.Pipelines.LaneRegisters(r.lanes())
	if r.producerRegisters == 0 {
		return each
	}
	return min((each+(each-r.producerRegisters)*r.producers/r.consumers)/unit*unit, r.hw.Pipelines.LaneRegisters(1))
}

// share puts as many groups on a unit as it has room for, so that they hide one another's waits.
func (r *roles) share(sharedBytes, laneRegisters int) {
	if p := r.hw.Pipelines; r.producerRegisters == 0 {
		r.resident = max(min(p.SharedBytes/sharedBytes, p.Registers/(r.lanes()*laneRegisters)), 1)
	}
}

// persistentGroups is the number of groups that share some tasks, each cluster of them taking one after another.
func (r roles) persistentGroups(tasks, flops int) int {
	return r.cluster * min(tasks, r.resident*(r.hw.Units/r.cluster)*ints.CeilDiv(flops, maxGroupFlops))
}

// subgroup is the number of the lane's, in such a way that the assembler knows that all its lanes agree.
func (r roles) subgroup(e *emit.Emitter) kernel.Value {
	own, _ := e.SplitBits(e.Lane(), r.hw.Subgroup)
	return e.OfFirstLane(own)
}

// split emits both roles. A consumer is told the number of its subgroup.
func (r roles) split(e *emit.Emitter, consume func(subgroup kernel.Value), produce func(copier)) {
	subgroup := r.subgroup(e)
	e.B.IfElse(e.Less(subgroup, e.Fixed(r.consumers)), func() {
		if r.producerRegisters > 0 {
			e.B.Registers(r.consumerRegisters())
		}
		consume(subgroup)
	}, func() {
		if r.producerRegisters > 0 {
			e.B.Registers(r.producerRegisters)
		}
		c := copier{Emitter: e, lane: e.Sub(e.Lane(), e.Fixed(r.consumers*r.hw.Subgroup)), lanes: r.copiers() * r.hw.Subgroup}
		first := e.Equal(subgroup, e.Fixed(r.consumers))
		if r.copiers() == 1 {
			e.B.If(first, func() { produce(c) })
			return
		}
		c.first = first
		produce(c)
	})
}

// copiers is the number of producers that have work.
func (r roles) copiers() int {
	if r.producerRegisters == tileCopierRegisters {
		return 1
	}
	return r.producers
}

// ring is the barriers of some stages, which producers fill and consumers release in turn.
// Both count the uses of the ring, and name a stage by that count.
type ring struct {
	e           *emit.Emitter
	stages      int
	full, empty int    // the first barriers
	releasing   uint64 // the way to Arrive at those that are empty
}

// newRing declares a ring, each of whose stages is read by so many subgroups.
// In a cluster, a producer writes to the stages of every group, so it waits for the readers of all.
func (r roles) newRing(e *emit.Emitter, stages, readers int) ring {
	made := ring{e: e, stages: stages, full: e.B.DeclareBarriers(stages, r.copiers()), empty: e.B.DeclareBarriers(stages, readers*r.cluster)}
	if r.cluster > 1 {
		made.releasing = kernel.AtCluster
	}
	return made
}

// place returns the stage of a use, and the parity of its round.
func (r ring) place(count kernel.Value) (stage, parity kernel.Value) {
	e := r.e
	round, stage := divideSmall(e, count, r.stages)
	return stage, e.B.Op(kernel.And, round, e.Fixed(1))
}

// divideSmall divides x, which is below 2^28, by a fixed n of up to 16. An assembler would use a general division.
func divideSmall(e *emit.Emitter, x kernel.Value, n int) (quotient, remainder kernel.Value) {
	if n == ints.CeilPow2(n) {
		return e.SplitBits(x, n)
	}
	quotient = e.B.Convert(e.IndexType, e.B.Op(kernel.MulHi, e.B.Convert(dtype.Uint32, x), e.B.Int(dtype.Uint32, ints.CeilDiv(1<<32, n))))
	return quotient, e.Sub(x, e.Mul(quotient, e.Fixed(n)))
}

// await waits until a stage is full, and returns its number.
func (r ring) await(count kernel.Value) (stage kernel.Value) {
	stage, parity := r.place(count)
	r.e.B.Await(r.e.Add(stage, r.e.Fixed(r.full)), parity)
	return stage
}

// release says that the subgroup reads a stage no more.
func (r ring) release(count kernel.Value) {
	stage, _ := r.place(count)
	r.e.B.Arrive(r.e.Add(stage, r.e.Fixed(r.empty)), r.releasing)
}

// awaitRelease waits until the stage of a use is free, and returns its number.
func (r ring) awaitRelease(count kernel.Value) (stage kernel.Value) {
	e := r.e
	stage, parity := r.place(count)
	e.B.Await(e.Add(stage, e.Fixed(r.empty)), e.B.Op(kernel.Xor, parity, e.Fixed(1)))
	return stage
}

// drain waits until all the stages are released after so many uses. A group may not end before the others in its cluster have done that.
func (r ring) drain(uses kernel.Value) {
	r.e.B.For(uses, r.e.Add(uses, r.e.Fixed(r.stages)), r.e.Fixed(1), func(count kernel.Value) { r.awaitRelease(count) })
}

// fill waits until a stage is released, and starts to copy tiles into it.
func (r ring) fill(c copier, count kernel.Value, tiles ...tileAt) {
	e, stage := r.e, r.awaitRelease(count)
	full, after := e.Add(stage, e.Fixed(r.full)), uint64(0)
	for _, t := range tiles {
		c.copy(t, stage, full)
		if !t.mapped {
			after = kernel.AfterCopies
		}
	}
	e.B.Arrive(full, after)
}

// turns lets sets of consumers use the tensor cores one after another, so that the other work of each
// overlaps the products of the rest. It is known as ping-pong. With one set it does nothing.
type turns struct {
	e           *emit.Emitter
	sets, first int
	own, parity kernel.Value // the consumer's set, and a variable
}

// newTurns declares the barriers, for sets of so many subgroups.
func newTurns(e *emit.Emitter, sets, subgroups int, own kernel.Value) turns {
	if sets == 1 {
		return turns{sets: 1}
	}
	starts := e.B.Select(e.Equal(own, e.Fixed(0)), e.Fixed(1), e.Fixed(0))
	return turns{e: e, sets: sets, first: e.B.DeclareBarriers(sets, subgroups), own: own, parity: e.B.Var(starts)}
}

func (t turns) take() {
	if e := t.e; t.sets > 1 {
		parity := e.B.Get(t.parity)
		e.B.Await(e.Add(t.own, e.Fixed(t.first)), parity)
		e.B.Set(t.parity, e.B.Op(kernel.Xor, parity, e.Fixed(1)))
	}
}

func (t turns) pass() {
	if e := t.e; t.sets > 1 {
		next := e.B.Select(e.Equal(t.own, e.Fixed(t.sets-1)), e.Fixed(0), e.Add(t.own, e.Fixed(1)))
		e.B.Arrive(e.Add(next, e.Fixed(t.first)), 0)
	}
}

// increase adds to a variable, and returns what it held.
func increase(e *emit.Emitter, variable, by kernel.Value) kernel.Value {
	old := e.B.Get(variable)
	e.B.Set(variable, e.Add(old, by))
	return old
}

func setAll(e *emit.Emitter, variables, values []kernel.Value) {
	for i, v := range variables {
		e.B.Set(v, values[i])
	}
}

func zeroAll(e *emit.Emitter, variables []kernel.Value) {
	for _, v := range variables {
		e.B.Set(v, e.B.Int(e.B.Type(v), 0))
	}
}

// rarely is If for plain arithmetic that is seldom needed. An assembler would do it always, and drop the branch, so this is
// a loop that turns at most once. body is given a zero, by using which it keeps its work from being hoisted.
func rarely(e *emit.Emitter, condition kernel.Value, body func(zero kernel.Value)) {
	zero, one := e.Size(0), e.Size(1)
	turn := e.B.Var(e.B.Select(condition, e.Fixed(0), one))
	e.B.Loop(func() {
		e.B.Break(e.Less(zero, e.B.Get(turn)))
		body(e.B.Get(turn))
		e.B.Set(turn, one)
	})
}
