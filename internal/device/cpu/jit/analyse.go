package jit

import (
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// shape is the result of divergence (uniformity) analysis: how a value differs between lanes. Lane l of a linear value
// is lane 0 plus l*stride.
type shape struct {
	stride  int32
	varying bool
}

var (
	uniform = shape{}
	varying = shape{varying: true}
)

func linear(stride int64) shape {
	if stride == 0 || stride < -1<<16 || stride > 1<<16 {
		return varying
	}
	return shape{stride: int32(stride)}
}

// fact is what is known of one instruction of the kernel.
type fact struct {
	shape
	block     kernel.Value // the If, For or Loop around it
	otherwise kernel.Value // of an If: its Else, or None
	end       kernel.Value // of a block: its End

	data      bool // it depends on a load or a variable
	chased    bool // it depends on a gather, or on a variable that differs between lanes, as the node of a tree does
	dotted    bool // it is an argument of a Dot, which takes only vectors
	divergent bool // a block that lanes may enter or leave separately
	effects   bool // a block that holds a Store or a Break
}

type analysis struct {
	k       *kernel.Kernel
	facts   []fact
	changed bool
}

// analyse starts from the hope that everything is uniform, and repeats until nothing more is disproved.
func analyse(k *kernel.Kernel) *analysis {
	a := &analysis{k: k, facts: make([]fact, len(k.Body))}
	a.findBlocks()
	if k.Lanes == 1 {
		return a
	}
	for first := true; first || a.changed; first = false {
		a.changed = false
		for v := range k.Body {
			a.visit(kernel.Value(v), first)
		}
	}
	a.findChased()
	return a
}

func (a *analysis) findChased() {
	for v := range a.k.Body {
		in, f := &a.k.Body[v], &a.facts[v]
		f.chased = in.Op == kernel.Var && f.varying || in.Op == kernel.Load && a.facts[in.Args[0]].varying
		for _, x := range in.Args {
			f.chased = f.chased || a.facts[x].chased
		}
	}
}

func (a *analysis) findBlocks() {
	block := kernel.None
	for i := range a.k.Body {
		v, in, f := kernel.Value(i), &a.k.Body[i], &a.facts[i]
		f.block = block
		f.data = in.Op == kernel.Load || in.Op == kernel.Var
		for _, x := range in.Args {
			f.data = f.data || a.facts[x].data
			a.facts[x].dotted = a.facts[x].dotted || in.Op == kernel.Dot
		}
		around := &a.facts[block]
		switch in.Op {
		case kernel.If, kernel.For, kernel.Loop:
			block = v
		case kernel.Else:
			around.otherwise = v
		case kernel.Store:
			around.effects = true
		case kernel.Break:
			around.effects = around.effects || !a.isLoop(block)
		case kernel.End:
			around.end = v
			outer := &a.facts[around.block]
			outer.effects = outer.effects || around.effects
			block = around.block
		}
	}
}

func (a *analysis) isLoop(v kernel.Value) bool {
	return a.k.Body[v].Op == kernel.For || a.k.Body[v].Op == kernel.Loop
}

func (a *analysis) isUniform(vs ...kernel.Value) bool {
	for _, v := range vs {
		if a.facts[v].shape != uniform {
			return false
		}
	}
	return true
}

// constant returns an integer constant's value.
func (a *analysis) constant(v kernel.Value) (int64, bool) {
	in := &a.k.Body[v]
	return in.Type.Int(in.Imm), in.Op == kernel.Const
}

// divergesSince reports whether some lanes that are in the block outer may not reach v.
func (a *analysis) divergesSince(outer, v kernel.Value) bool {
	for b := a.facts[v].block; b != outer; b = a.facts[b].block {
		if a.facts[b].divergent {
			return true
		}
	}
	return false
}

// masksSet reports whether a Set must spare some lanes of its variable.
func (a *analysis) masksSet(set kernel.Value) bool {
	return a.divergesSince(a.facts[a.k.Body[set].Args[0]].block, set)
}

func (a *analysis) loopAround(v kernel.Value) kernel.Value {
	for v = a.facts[v].block; !a.isLoop(v); {
		v = a.facts[v].block
	}
	return v
}

func (a *analysis) visit(v kernel.Value, first bool) {
	in, f := &a.k.Body[v], &a.facts[v]
	switch in.Op {
	case kernel.Var:
		if first {
			f.shape = a.facts[in.Args[0]].shape
		}
		a.assign(v, a.facts[in.Args[0]].shape)
	case kernel.Set:
		a.assign(in.Args[0], a.facts[in.Args[1]].shape)
		if a.masksSet(v) {
			a.assign(in.Args[0], varying)
		}
	case kernel.If:
		f.divergent = !a.isUniform(in.Args[0])
	case kernel.For:
		f.divergent = f.divergent || !a.isUniform(in.Args...)
		f.shape = a.facts[in.Args[0]].shape
		if !a.isUniform(in.Args[2]) {
			f.shape = varying
		}
	case kernel.Break:
		loop := a.loopAround(v)
		if !a.facts[loop].divergent && (!a.isUniform(in.Args[0]) || a.divergesSince(loop, v)) {
			a.facts[loop].divergent, a.changed = true, true
		}
	default:
		f.shape = a.shapeOf(in)
	}
}

func (a *analysis) assign(variable kernel.Value, s shape) {
	if f := &a.facts[variable]; f.shape != s && !f.varying {
		f.shape, a.changed = varying, true
	}
}

func (a *analysis) shapeOf(in *kernel.Instr) shape {
	switch {
	case in.Op == kernel.Lane:
		return linear(1)
	case in.Op == kernel.Load && a.k.Mems[in.Mem()].Space == kernel.Local:
		return varying
	case in.Op == kernel.First || a.isUniform(in.Args...):
		return uniform
	}
	for _, x := range in.Args {
		if a.facts[x].varying || !in.Type.IsInt() {
			return varying
		}
	}
	stride := func(i int) int64 { return int64(a.facts[in.Args[i]].stride) }
	switch in.Op {
	case kernel.Get, kernel.Bitcast:
		return linear(stride(0))
	case kernel.Convert:
		// An unsigned value wraps just below zero, where indices live.
		if a.k.Body[in.Args[0]].Type != dtype.Uint32 || in.Type.Bits() == 32 {
			return linear(stride(0))
		}
	case kernel.Add:
		return linear(stride(0) + stride(1))
	case kernel.Sub:
		return linear(stride(0) - stride(1))
	case kernel.Neg:
		return linear(-stride(0))
	case kernel.Mul, kernel.Shl:
		if x, factor, ok := a.scaled(in); ok {
			return linear(int64(a.facts[x].stride) * factor)
		}
	}
	return varying
}

// scaled reads a Mul or Shl as a value times a modest constant.
func (a *analysis) scaled(in *kernel.Instr) (x kernel.Value, factor int64, ok bool) {
	x = in.Args[0]
	factor, ok = a.constant(in.Args[1])
	switch {
	case in.Op == kernel.Shl:
		return x, 1 << (factor & 31), ok && uint64(factor) < 24
	case !ok:
		x = in.Args[1]
		factor, ok = a.constant(in.Args[0])
	}
	return x, factor, ok && factor > -1<<24 && factor < 1<<24
}
