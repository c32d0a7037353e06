package kerneltest

import (
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// reference runs a kernel one lane at a time, so the lanes must not depend on each other.
type reference struct {
	k           *kernel.Kernel
	target      *hardware.Target
	params      []uint64
	arrays      [][]scalar
	values      []scalar
	vectors     map[kernel.Value][]scalar
	next        []int // for an If, Else, For or Loop, the Else or End that follows its block
	group, lane int
	undecided   bool
}

// evaluate returns what each array should hold after the launch.
func evaluate(k *kernel.Kernel, target *hardware.Target, l *launch) (arrays [][]scalar, decided bool) {
	r := &reference{
		k: k, target: target, params: l.params, vectors: map[kernel.Value][]scalar{},
		values: make([]scalar, len(k.Body)), next: make([]int, len(k.Body)),
	}
	buffers := l.buffers
	for _, m := range k.Mems {
		array := make([]scalar, m.Len)
		for i, bits := range m.Data {
			array[i].bits = bits
		}
		if m.Space == kernel.Global {
			for i := range len(buffers[0]) / m.Type.Size() {
				array = append(array, scalar{bits: element(buffers[0], m.Type, i)})
			}
			buffers = buffers[1:]
		}
		r.arrays = append(r.arrays, array)
	}
	var open []int
	for v, in := range k.Body {
		if in.Op == kernel.Else || in.Op == kernel.End {
			r.next[open[len(open)-1]] = v
			open = open[:len(open)-1]
		}
		if in.Op == kernel.If || in.Op == kernel.Else || in.Op == kernel.For || in.Op == kernel.Loop {
			open = append(open, v)
		}
	}
	for thread := range l.threads() {
		r.group, r.lane = thread/k.Lanes, thread%k.Lanes
		r.block(1)
	}
	return r.arrays, !r.undecided
}

// exact returns an integer or Bool on which the kernel's path depends.
func (r *reference) exact(v kernel.Value) int64 {
	r.undecided = r.undecided || r.values[v].slack != 0
	return r.k.Body[v].Type.Int(r.values[v].bits)
}

// block runs from v to the end of its block, and reports whether it met a Break.
func (r *reference) block(v int) (broke bool) {
	for ; v < len(r.k.Body); v++ {
		if r.undecided {
			return true
		}
		switch in := &r.k.Body[v]; in.Op {
		case kernel.Nop:
		case kernel.Else, kernel.End:
			return false
		case kernel.If:
			taken := r.exact(in.Args[0]) != 0
			if taken && r.block(v+1) {
				return true
			}
			if v = r.next[v]; r.k.Body[v].Op == kernel.Else {
				if !taken && r.block(v+1) {
					return true
				}
				v = r.next[v]
			}
		case kernel.For:
			for i := r.exact(in.Args[0]); i < r.exact(in.Args[1]); i += r.exact(in.Args[2]) {
				if r.values[v] = (scalar{bits: in.Type.FromInt(i), from: kernel.Value(v)}); r.block(v + 1) {
					break
				}
			}
			v = r.next[v]
		case kernel.Loop:
			for again := true; again; {
				again = !r.block(v + 1)
			}
			v = r.next[v]
		case kernel.Break:
			if r.exact(in.Args[0]) != 0 {
				return true
			}
		case kernel.Set:
			r.values[in.Args[0]] = r.values[in.Args[1]]
		case kernel.Store, kernel.StoreVec:
			r.store(in)
		default:
			r.values[v] = r.value(kernel.Value(v), in)
			r.values[v].from = kernel.Value(v)
		}
	}
	return false
}

func (r *reference) value(v kernel.Value, in *kernel.Instr) scalar {
	switch in.Op {
	case kernel.Const:
		return scalar{bits: in.Imm}
	case kernel.Param:
		return scalar{bits: r.params[in.Imm]}
	case kernel.Group:
		return scalar{bits: uint64(r.group)}
	case kernel.Lane:
		return scalar{bits: uint64(r.lane)}
	case kernel.Var, kernel.Get:
		return r.values[in.Args[0]]
	case kernel.Load:
		return r.load(in, 0)
	case kernel.LoadVec:
		r.vectors[v] = nil
		for part := range in.Width() {
			r.vectors[v] = append(r.vectors[v], r.load(in, part))
		}
		return scalar{}
	case kernel.Extract:
		return r.vectors[in.Args[0]][in.Imm]
	}
	var args [3]scalar
	for i, a := range in.Args {
		args[i] = r.values[a]
	}
	return apply(r.target, in, r.k.Body[in.Args[0]].Type, args[:len(in.Args)])
}

// place returns the element that an access touches, or nil if it touches none.
func (r *reference) place(in *kernel.Instr, part int) *scalar {
	if in.Args[1] != kernel.None && r.exact(in.Args[1]) == 0 {
		return nil
	}
	if index := int(r.exact(in.Args[0])); !r.undecided {
		return &r.arrays[in.Mem()][index+part]
	}
	return nil
}

func (r *reference) load(in *kernel.Instr, part int) scalar {
	if p := r.place(in, part); p != nil {
		return r.resize(in.Type, r.k.Mems[in.Mem()].Type, *p)
	}
	return scalar{}
}

func (r *reference) store(in *kernel.Instr) {
	for part, v := range in.Args[2:] {
		if p := r.place(in, part); p != nil {
			*p = r.resize(r.k.Mems[in.Mem()].Type, r.k.Body[v].Type, r.values[v])
			p.from = v
		}
	}
}

// resize widens for a load or narrows for a store.
func (r *reference) resize(to, from dtype.T, x scalar) scalar {
	switch {
	case to == dtype.Bool:
		x.bits = truth(x.bits != 0)
	case to == from:
	case x.slack != 0 || flushable(r.target, from, x.bits):
		return unspecified
	default:
		return convert(to, from, x.bits)
	}
	return x
}
