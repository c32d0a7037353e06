package kerneltest

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// random runs seeded kernels that keep many more values alive than any machine has registers.
func (s *suite) random(t *testing.T) {
	seeds, undecided := 120, 0
	if testing.Short() || s.target.GPU {
		seeds = 24
	}
	for seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			g := &generator{suite: s, rng: rand.New(rand.NewPCG(1, uint64(seed)))}
			lanes := s.lanes
			if seed%3 == 0 {
				lanes = oneOf(g, s.widths())
			}
			g.launch = newLaunch(t, lanes, 3)
			g.kernel(20 + seed%24*10)
			if !s.check(t, g.launch) {
				undecided++
			}
		})
	}
	if undecided > seeds/4 {
		t.Errorf("%d of %d kernels branch on an unspecified value", undecided, seeds)
	}
}

type generator struct {
	*suite
	*launch
	rng     *rand.Rand
	types   []dtype.T
	visible map[dtype.T][]kernel.Value
	vars    []kernel.Value
	inputs  map[dtype.T]kernel.MemID
	local   kernel.MemID
	depth   int
	inLoop  bool
}

const localLen = 4

func oneOf[T any](g *generator, list []T) T { return list[g.rng.IntN(len(list))] }

func (g *generator) pick(t dtype.T) kernel.Value { return oneOf(g, g.visible[t]) }

func (g *generator) keep(v kernel.Value) { g.visible[g.Type(v)] = append(g.visible[g.Type(v)], v) }

func (g *generator) number(t dtype.T) uint64 {
	switch {
	case t == dtype.Bool:
		return g.rng.Uint64N(2)
	case t.IsFloat():
		return t.FromFloat(g.rng.NormFloat64() * 8)
	}
	return g.rng.Uint64() >> g.rng.UintN(64) & t.Mask()
}

// small is an Int32 in [0, n), where n is a power of two.
func (g *generator) small(n int) kernel.Value {
	return g.Op(kernel.And, g.pick(dtype.Int32), g.int(n-1))
}

func (g *generator) kernel(statements int) {
	g.types = append(g.registerTypes(), dtype.Bool)
	g.visible, g.inputs = map[dtype.T][]kernel.Value{}, map[dtype.T]kernel.MemID{}
	for _, t := range g.types {
		data := make([]uint64, g.threads()+8)
		for i := range data {
			data[i] = g.number(t)
		}
		g.inputs[t] = g.global(t, data)
		for i := range 1 + g.rng.IntN(6) {
			g.keep(g.Load(g.inputs[t], g.add(g.thread(), i), kernel.None))
		}
		g.keep(g.Load(g.inputs[t], g.Group(), kernel.None))
		g.keep(g.param(t, g.number(t)))
		g.keep(g.Bits(t, g.number(t)))
		g.vars = append(g.vars, g.Var(g.pick(t)))
	}
	g.keep(g.Lane())
	g.keep(g.thread())
	g.local = g.Declare(kernel.Mem{Space: kernel.Local, Type: dtype.Float32, Len: localLen})
	for i := range localLen {
		g.Store(g.local, g.int(i), kernel.None, g.pick(dtype.Float32))
	}
	for range statements {
		g.statement()
	}
	for _, v := range g.vars {
		g.record(g.Get(v))
	}
	for _, t := range g.types {
		for _, v := range g.visible[t] {
			g.record(v)
		}
	}
}

// block writes a few statements whose values go out of sight afterwards.
func (g *generator) block(first ...kernel.Value) {
	visible, vars := maps.Clone(g.visible), slices.Clone(g.vars)
	g.depth++
	for _, v := range first {
		g.keep(v)
	}
	for range 1 + g.rng.IntN(12) {
		g.statement()
	}
	for _, t := range g.types {
		if fresh := g.visible[t][len(visible[t]):]; len(fresh) > 0 {
			g.Set(vars[slices.Index(g.types, t)], oneOf(g, fresh))
		}
	}
	g.depth--
	g.visible, g.vars = visible, vars
}

func (g *generator) statement() {
	t := oneOf(g, g.types)
	switch n := g.rng.IntN(32); {
	case n < 3 && g.depth < 3:
		g.nest()
	case n == 3 && g.inLoop:
		g.Break(g.Op(kernel.And, g.pick(dtype.Bool), g.pick(dtype.Bool)))
	case n == 4:
		g.vars = append(g.vars, g.Var(g.pick(t)))
	case n == 5 || n == 6:
		v := oneOf(g, g.vars)
		g.Set(v, g.pick(g.Type(v)))
	case n >= 7 && n <= 10:
		g.keep(g.Get(oneOf(g, g.vars)))
	case n == 11:
		g.record(g.pick(t))
	case n == 12:
		g.Store(g.local, g.small(localLen), g.guard(), g.pick(dtype.Float32))
	case n == 13:
		g.keep(g.Load(g.local, g.small(localLen), g.guard()))
	case n == 14:
		g.keep(g.Load(g.inputs[t], g.Op(kernel.Add, g.small(8), oneOf(g, []kernel.Value{g.thread(), g.Group()})), g.guard()))
	case n == 15 || n == 16:
		g.keep(g.Select(g.pick(dtype.Bool), g.pick(t), g.pick(t)))
	case n == 17 || n == 18:
		g.keep(g.conversion())
	case n == 19 && t.IsFloat() && g.target.FusedFMA:
		g.keep(g.Op(kernel.Fma, g.pick(t), g.pick(t), g.pick(t)))
	case n == 20 || n == 21:
		if op := oneOf(g, unaryOps(t)); op != kernel.Sqrt || g.target.ExactDivide {
			g.keep(g.Op(op, g.pick(t)))
		}
	default:
		g.keep(g.binary(t))
	}
}

func (g *generator) guard() kernel.Value {
	return oneOf(g, []kernel.Value{kernel.None, g.pick(dtype.Bool)})
}

func (g *generator) nest() {
	if g.rng.IntN(2) == 0 {
		arm := func() { g.block() }
		g.IfElse(g.pick(dtype.Bool), arm, oneOf(g, []func(){nil, arm}))
		return
	}
	defer func(was bool) { g.inLoop = was }(g.inLoop)
	g.inLoop = true
	end := oneOf(g, []kernel.Value{g.int(3), g.small(4)})
	if g.rng.IntN(3) > 0 {
		g.For(oneOf(g, []kernel.Value{g.int(0), g.int(0), g.small(2)}), end, g.int(1), func(i kernel.Value) { g.block(i) })
		return
	}
	counter := g.Var(g.int(0))
	g.Loop(func() {
		i := g.add(g.Get(counter), 1)
		g.Set(counter, i)
		g.block(i)
		g.Break(g.Op(kernel.Le, end, i))
	})
}

// conversion and binary keep their operands in the range where the result is specified.
func (g *generator) conversion() kernel.Value {
	from, to := oneOf(g, g.registerTypes()), oneOf(g, g.registerTypes())
	x := g.pick(from)
	switch {
	case from.IsFloat() && to.IsInt():
		x = g.Op(kernel.Min, g.Op(kernel.Abs, x), g.Float(from, 1e9))
	case from == dtype.Float32 && to == from:
		return g.Narrow(oneOf(g, []dtype.T{dtype.Float16, dtype.BFloat16}), x)
	}
	return g.Convert(to, x)
}

func (g *generator) binary(t dtype.T) kernel.Value {
	op, x, y := oneOf(g, binaryOps(t)), g.pick(t), g.pick(t)
	switch {
	case op == kernel.Shl || op == kernel.Shr:
		y = g.Op(kernel.And, y, g.Int(t, t.Bits()-1))
	case t.IsInt() && (op == kernel.Div || op == kernel.Rem):
		y = g.add(g.Op(kernel.And, y, g.Int(t, 0xfff)), 1)
	case op == kernel.Div && !g.target.ExactDivide:
		op = kernel.Sub
	}
	return g.Op(op, x, y)
}
