package conformance

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/reference"
)

var (
	programCount = flag.Int("programs", 48, "how many random programs to run")
	firstSeed    = flag.Int("seed", 0, "the first random program's seed")
)

func TestRandomPrograms(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		devices := []*axle.Device{d, d, open(t, d.Info().Spec)} // the last has no guards, and so does not wait
		for seed := *firstSeed; seed < *firstSeed+*programCount; seed++ {
			sampled(t, fmt.Sprint("seed=", seed), func(t *testing.T) {
				modes := []mode{together, closed, jitted, separated, erratic, captured, mapped, scanned, branched, stepwise}
				randomProgram(devices[seed%len(devices)], uint64(seed)).check(t, modes[seed%len(modes)])
			})
		}
	})
}

// generator grows a random program.
type generator struct {
	*program
	pool  []*value // what later calls may use
	sizes []int    // a few, so that shapes often agree
	dtype axle.DType

	largest int // bounds the elements of a value
}

func oneOf[T any](p *program, choices ...T) T { return choices[p.rng.IntN(len(choices))] }

func randomProgram(d *axle.Device, seed uint64) *program {
	p := newProgram(d, seed)
	g := &generator{program: p, dtype: oneOf(p, axle.Float32, axle.Float32, axle.Int32, oneOf(p, numberTypes...))}
	g.sizes = []int{oneOf(p, 1, 2, 3, 4), oneOf(p, 2, 3, 4, 5, 6, 8), oneOf(p, 7, 8, 12, 16, 17), oneOf(p, 4, 9, 32, 33, 64, 130)}
	switch g.largest = 30_000; seed % 23 {
	case 21:
		g.sizes = append(g.sizes, 0)
	case 22: // enough for tiles, threads and split sums
		g.largest, g.sizes[0], g.sizes[2] = 150_000, oneOf(p, 128, 255, 256, 300), oneOf(p, 512, 1031, 4096, 20_011)
	}
	g.pool = []*value{g.fresh(g.dtype, g.shape(1+p.rng.IntN(3)))}
	moves := []func(*value) *value{g.unary, g.binary, g.binary, g.binary, g.choice, g.cast, g.view, g.view, g.view, g.join, g.reduction, g.reduction, g.product, g.index}
	for steps := 4 + p.rng.IntN(20); steps > 0; {
		// A value of which the reference knows little would hide the errors of all that follows it.
		if v := oneOf(p, moves...)(g.recent()); v != nil && v.want.Size() <= g.largest && len(v.shape()) <= 8 && v.want.Vague() <= v.want.Size()/8 {
			g.pool = append(g.pool, v)
			steps--
		}
	}
	for _, v := range slices.Backward(g.pool) {
		if unused := !slices.Contains(p.needed(p.outputs...), v); len(p.outputs) < 4 && (unused || p.rng.IntN(10) == 0) {
			v.out()
		}
	}
	return p
}

func (g *generator) size() int { return oneOf(g.program, g.sizes...) }

func (g *generator) shape(rank int) []int {
	for {
		if shape := tabulate(rank, func(int) int { return g.size() }); product(shape) <= g.largest {
			return shape
		}
	}
}

// recent returns a value of the pool, most often a late one.
func (g *generator) recent() *value {
	return g.pool[max(len(g.pool)-1-int(g.rng.ExpFloat64()*1.5), 0)]
}

func (g *generator) fresh(dt axle.DType, shape []int) *value {
	switch n := g.rng.IntN(16); {
	case dt == axle.Bool || n < 6:
		return g.random(dt, shape...)
	case n == 6:
		return g.call("Full", dt, g.rng.IntN(3), shape)
	case n == 7 && product(shape) < 128:
		return g.call("Arange", dt, product(shape)).do("Reshape", shape)
	}
	return g.small(dt, shape...)
}

// find returns an earlier value of the dtype whose shape fits, or else a new one of the given shape.
func (g *generator) find(dt axle.DType, shape []int, fits func(shape []int) bool) *value {
	for _, i := range g.rng.Perm(len(g.pool)) {
		if v := g.pool[i]; v.dtype() == dt && fits(v.shape()) && g.rng.IntN(3) > 0 {
			return v
		}
	}
	return g.fresh(dt, shape)
}

func (g *generator) shaped(dt axle.DType, shape []int) *value {
	return g.find(dt, shape, func(other []int) bool { return slices.Equal(other, shape) })
}

// partner returns a value that broadcasts with the shape.
func (g *generator) partner(dt axle.DType, with []int) *value {
	shape := slices.Clone(with)
	if g.rng.IntN(2) == 0 {
		shape = shape[g.rng.IntN(len(shape)+1):]
		for i := range shape {
			shape[i] = oneOf(g.program, shape[i], shape[i], 1)
		}
	}
	return g.find(dt, shape, func(other []int) bool {
		both := reference.Broadcast(with, other)
		return both != nil && product(both) <= g.largest
	})
}

func (g *generator) op(names string) string { return oneOf(g.program, strings.Fields(names)...) }

func (g *generator) unary(x *value) *value { return x.do(g.op(unaryOps(x.dtype()))) }

func (g *generator) binary(x *value) *value {
	dt := x.dtype()
	op := g.op(binaryOps(dt))
	if dt != axle.Bool {
		if op = oneOf(g.program, op, g.op("Add Sub Mul")); g.rng.IntN(4) == 0 {
			return x.do(op, g.rng.IntN(5))
		}
	}
	y := g.partner(dt, x.shape())
	if g.rng.IntN(2) == 0 {
		x, y = y, x
	}
	return x.do(op, y)
}

func (g *generator) choice(x *value) *value {
	cond := x.do(g.op(comparisons), g.partner(x.dtype(), x.shape()))
	if g.rng.IntN(4) == 0 {
		return cond
	}
	return g.call("Where", cond, x, g.partner(x.dtype(), cond.shape()))
}

func (g *generator) cast(x *value) *value {
	if g.rng.IntN(8) == 0 {
		x = x.do("Cast", oneOf(g.program, packedTypes...))
	}
	return x.do("Cast", oneOf(g.program, g.dtype, g.dtype, oneOf(g.program, plainTypes...)))
}

// axis picks one of x's axes, and also gives a way to name it, which may count from the end.
func (g *generator) axis(x *value) (axis, name int) {
	rank := len(x.shape())
	axis = oneOf(g.program, rank-1, g.rng.IntN(rank), g.rng.IntN(rank))
	return axis, axis - rank*g.rng.IntN(2)
}

func (g *generator) view(x *value) *value {
	shape := x.shape()
	if len(shape) == 0 {
		return x.do("BroadcastTo", g.shape(1+g.rng.IntN(2)))
	}
	axis, name := g.axis(x)
	switch g.rng.IntN(6) {
	case 0, 1:
		return x.do("Transpose", g.rng.Perm(len(shape)))
	case 2:
		start := g.rng.IntN(shape[axis]/2 + 1)
		return x.do("Slice", name, start, start+max(g.size(), 1))
	case 3:
		if x.want.Size()*slices.Max(g.sizes) > 4*g.largest {
			return nil
		}
		return x.do("Unsqueeze", axis).do("BroadcastTo", slices.Insert(shape, axis, g.size()))
	}
	var factors []int
	rest := x.want.Size()
	for range g.rng.IntN(6) {
		if f := g.size(); f > 0 && rest%f == 0 && len(factors) < 3 {
			factors, rest = append(factors, f), rest/f
		}
	}
	return x.do("Reshape", slices.Insert(factors, g.rng.IntN(len(factors)+1), rest))
}

func (g *generator) join(x *value) *value {
	shape, dt := x.shape(), x.dtype()
	if len(shape) == 0 || g.rng.IntN(4) == 0 {
		return g.call("Stack", g.rng.IntN(len(shape)+1), x, g.shaped(dt, shape))
	}
	axis, name := g.axis(x)
	if dt != axle.Bool && g.rng.IntN(3) == 0 {
		return x.do("Pad", name, g.rng.IntN(3), g.rng.IntN(4), g.rng.IntN(3))
	}
	if shape[axis] = oneOf(g.program, shape[axis], g.size()); product(shape) > g.largest {
		return nil
	}
	parts := []any{g.shaped(dt, shape), x, g.shaped(dt, shape)}
	return g.call("Concat", append([]any{name}, oneOf(g.program, parts, parts[1:], parts[:2])...)...)
}

func (g *generator) reduction(x *value) *value {
	shape, dt := x.shape(), x.dtype()
	if len(shape) == 0 || x.want.Size() == 0 && dt == axle.Bool {
		return nil
	}
	axis, name := g.axis(x)
	many, single := "Max Min", "ArgMax ArgMin"
	switch {
	case x.want.Size() == 0:
		many, single = "Sum Prod", "CumSum"
	case dt.IsFloat():
		many, single = "Max Min Sum Sum Sum Prod Mean LogSumExp", single+" CumSum Softmax LogSoftmax"
	case dt.IsInt():
		many, single = "Max Min Sum Sum Sum Prod", single+" CumSum"
	}
	switch g.rng.IntN(5) {
	case 0:
		return x.do(g.op(single), name)
	case 1:
		return x.do(g.op(many), g.rng.Perm(len(shape))[:g.rng.IntN(len(shape)+1)])
	case 2:
		return x.do(g.op(many), name)
	}
	// Reducing and broadcasting back is the pattern of softmax and normalisation.
	kept := x.do(g.op(many), name).do("Unsqueeze", axis)
	return oneOf(g.program, kept, x.do(g.op(binaryOps(dt)), kept))
}

func (g *generator) product(x *value) *value {
	shape, dt := x.shape(), x.dtype()
	rank := len(shape)
	if rank == 0 || dt == axle.Bool {
		return nil
	}
	other := []int{shape[rank-1], g.size()}
	switch g.rng.IntN(6) {
	case 0:
		other = other[:1]
	case 1, 2:
		other = slices.Concat(shape[:max(rank-2, 0)], other)
	}
	if product(other) > g.largest || product(shape[:rank-1])*other[len(other)-1] > 4*g.largest {
		return nil
	}
	if rank == 2 && len(other) == 2 && g.rng.IntN(2) == 0 {
		return g.shaped(dt, []int{other[1], other[0]}).do("MatMul", x.do("Transpose"))
	}
	return x.do("MatMul", g.shaped(dt, other))
}

// positions returns indices below n, which are computed if the pool has integers to make them of.
func (g *generator) positions(n int, shape []int) *value {
	dt := oneOf(g.program, axle.Int32, axle.Int64)
	if v := g.shaped(dt, shape); v.want.Vague() == 0 && g.rng.IntN(2) == 0 {
		return v.do("Mod", n)
	}
	return g.indices(dt, 0, n, shape...)
}

func (g *generator) index(x *value) *value {
	shape, dt := x.shape(), x.dtype()
	if len(shape) == 0 || x.want.Size() == 0 {
		return nil
	}
	axis, name := g.axis(x)
	n, k := shape[axis], g.size()
	if shape[axis] = k; product(shape) > g.largest {
		return nil
	}
	switch move := g.rng.IntN(5); {
	case move == 0:
		return x.do("TakeAlong", g.positions(n, shape), name)
	case move == 1 && dt != axle.Bool:
		return x.do("ScatterAdd", g.positions(n, []int{k}), g.shaped(dt, shape), name)
	case move == 2 && k <= n:
		return x.do("SliceAt", name, g.positions(n-k+1, nil), k)
	case move == 3 && k <= n:
		return x.do("UpdateSlice", name, g.positions(n-k+1, nil), g.shaped(dt, shape))
	}
	return x.do("Take", g.positions(n, oneOf(g.program, []int{k}, []int{k}, []int{2, k}, nil)), name)
}
