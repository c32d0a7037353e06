package kerneltest

import (
	"fmt"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// trace is a variable that remembers a lane's path.
type trace struct {
	*launch
	path kernel.Value
}

func (c trace) mark(x kernel.Value) { c.Set(c.path, c.Op(kernel.Add, c.mul(c.Get(c.path), 31), x)) }

func (c trace) count(end kernel.Value, body func(i kernel.Value)) {
	c.For(c.int(0), end, c.int(1), body)
}

func (c trace) multiple(x kernel.Value, of int) kernel.Value { return c.below(c.rem(x, of), 1) }

// flows are given a number that is the lane's own in one run and the group's in another.
var flows = map[string]func(c trace, n kernel.Value){
	"branches": func(c trace, n kernel.Value) {
		c.IfElse(c.multiple(n, 2), func() {
			c.IfElse(c.multiple(n, 3), func() { c.mark(c.int(1)) }, func() { c.record(n) })
			c.If(c.multiple(c.Group(), 2), func() { c.mark(c.Lane()) })
		}, func() { c.mark(c.int(2)) })
	},
	"untaken branch": func(c trace, n kernel.Value) {
		src := c.global(dtype.Int32, []uint64{7})
		c.If(c.below(n, 0), func() {
			c.mark(c.Load(src, c.param(dtype.Int32, 1<<30), kernel.None))
			c.Loop(func() { c.Break(c.below(c.Group(), 0)) })
		})
	},
	"bounds": func(c trace, n kernel.Value) {
		c.count(c.rem(n, 5), c.mark)
		c.For(c.add(c.rem(n, 9), -2), c.int(5), c.int(2), c.mark)
		c.For(c.int(1), c.int(9), c.add(c.rem(n, 3), 1), c.mark)
		wide := c.add(c.Convert(dtype.Int64, c.rem(n, 4)), 1<<32-1)
		c.For(c.Int(dtype.Int64, 1<<32-2), wide, c.Int(dtype.Int64, 1), func(i kernel.Value) {
			c.mark(c.Convert(dtype.Int32, i))
		})
	},
	"collatz": func(c trace, n kernel.Value) {
		x, steps := c.Var(c.add(c.rem(n, 26), 1)), c.Var(c.int(0))
		c.Loop(func() {
			v := c.Get(x)
			c.Break(c.below(v, 2))
			c.IfElse(c.multiple(v, 2),
				func() { c.Set(x, c.Op(kernel.Shr, v, c.int(1))) },
				func() { c.Set(x, c.add(c.mul(v, 3), 1)) })
			c.Set(steps, c.add(c.Get(steps), 1))
			c.mark(v)
		})
		c.record(c.Get(steps))
	},
	"countdown in 64 bits": func(c trace, n kernel.Value) {
		long := func(v int) kernel.Value { return c.Int(dtype.Uint64, v) }
		x := c.Load(c.global(dtype.Uint64, []uint64{0, 3 << 52, 49 << 52, 700 << 52, 2047 << 52}), c.rem(n, 5), kernel.None)
		top, bottom := c.Op(kernel.Shr, x, long(52)), c.Convert(dtype.Uint64, c.rem(n, 7))
		rest, turns := c.Var(c.Op(kernel.Sub, c.Op(kernel.Max, top, bottom), bottom)), c.Var(c.int(0))
		c.record(c.Get(rest))
		c.Loop(func() {
			c.Set(turns, c.add(c.Get(turns), 1))
			c.Break(c.Op(kernel.Eq, c.Get(turns), c.int(100))) // so that a miscompiled loop fails and does not hang
			left := c.Get(rest)
			step := c.Op(kernel.Min, left, long(49))
			c.Set(rest, c.Op(kernel.Sub, left, step))
			c.mark(c.Convert(dtype.Int32, step))
			c.Break(c.Op(kernel.Eq, left, step))
		})
		c.record(c.Get(turns))
	},
	"break in branches": func(c trace, n kernel.Value) {
		c.count(c.int(6), func(i kernel.Value) {
			sum := c.Op(kernel.Add, n, i)
			c.IfElse(c.multiple(sum, 2), func() {
				c.If(c.multiple(sum, 3), func() {
					c.Break(c.Op(kernel.Le, c.int(1), i))
					c.mark(c.int(1))
				})
				c.mark(c.int(2))
			}, func() { c.Break(c.multiple(sum, 7)) })
			c.mark(i)
		})
	},
	"nested loops": func(c trace, n kernel.Value) {
		c.count(c.rem(n, 4), func(i kernel.Value) {
			inner := c.Var(i)
			c.count(c.int(4), func(j kernel.Value) {
				c.Set(inner, c.Op(kernel.Add, c.Get(inner), j))
				c.Break(c.multiple(c.Op(kernel.Add, n, j), 5))
				c.count(j, c.mark)
			})
			c.mark(c.Get(inner))
			c.Break(c.multiple(n, 7))
		})
	},
	"swap": func(c trace, n kernel.Value) {
		a, b, odd := c.Var(n), c.Var(c.int(1)), c.Var(c.Bits(dtype.Bool, 0))
		before := c.Get(a)
		c.count(c.rem(n, 6), func(kernel.Value) {
			x, y := c.Get(a), c.Get(b)
			c.Set(a, y)
			c.Set(b, x)
			c.Set(odd, c.Op(kernel.Not, c.Get(odd)))
			c.mark(x)
		})
		for _, v := range []kernel.Value{before, c.Get(a), c.Get(b), c.Get(odd)} {
			c.record(v)
		}
	},
	"own stores": func(c trace, n kernel.Value) {
		cell := c.output(dtype.Int32, c.threads())
		c.count(c.rem(n, 4), func(i kernel.Value) {
			old := c.Load(cell, c.thread(), kernel.None)
			c.Store(cell, c.thread(), kernel.None, c.Op(kernel.Xor, c.add(old, 1), i))
			c.mark(old)
		})
	},
}

func (s *suite) control(t *testing.T) {
	for name, flow := range flows {
		for _, lanes := range s.widths() {
			t.Run(fmt.Sprintf("%s/%d", name, lanes), func(t *testing.T) {
				l := newLaunch(t, lanes, max(12, 48/lanes))
				for _, n := range []kernel.Value{l.thread(), l.Group()} {
					c := trace{l, l.Var(l.int(1))}
					flow(c, n)
					l.record(l.Get(c.path))
				}
				s.mustCheck(t, l)
			})
		}
	}
}

// cooperation checks the ways in which one lane gets another's value.
func (s *suite) cooperation(t *testing.T) {
	for _, typ := range s.registerTypes() {
		for _, lanes := range s.widths() {
			t.Run(fmt.Sprintf("%v/%d", typ, lanes), func(t *testing.T) { s.exchange(t, typ, lanes) })
		}
	}
	t.Run("widest", func(t *testing.T) { s.exchange(t, dtype.Float32, s.target.MaxLanes) })
}

func (s *suite) exchange(t *testing.T, typ dtype.T, lanes int) {
	l := newLaunch(t, lanes, 3)
	values := make([]uint64, l.threads())
	for i := range values {
		values[i] = typ.FromInt(int64(i+1) * 0x1_0000_0301)
	}
	src := l.global(typ, values)
	x := l.Load(src, l.thread(), kernel.None)
	var sources []func(thread int) int
	expect := func(v kernel.Value, source func(thread int) int) {
		l.record(v)
		sources = append(sources, source)
	}
	subgroup := min(lanes, s.target.Subgroup)
	for mask := 1; mask < subgroup; mask *= 2 {
		expect(l.ShuffleXor(x, mask), func(i int) int { return i ^ mask })
		expect(l.ShuffleXor(x, 2*mask-1), func(i int) int { return i ^ (2*mask - 1) })
	}
	expect(l.First(x), func(i int) int { return i - i%subgroup })
	expect(l.Load(src, l.First(l.thread()), kernel.None), func(i int) int { return i - i%subgroup })
	shared := l.Declare(kernel.Mem{Space: kernel.Shared, Type: typ, Len: lanes})
	l.Store(shared, l.Lane(), kernel.None, x)
	l.Barrier()
	expect(l.Load(shared, l.Op(kernel.Sub, l.int(lanes-1), l.Lane()), kernel.None), func(i int) int { return i ^ (lanes - 1) })
	expect(l.Load(shared, l.int(lanes-1), kernel.None), func(i int) int { return i | (lanes - 1) })

	s.execute(t, l.Finish(), l)
	for row, source := range sources {
		for i := range values {
			if got := element(l.buffers[l.results[typ].buffer], typ, row*len(values)+i); got != values[source(i)] {
				t.Fatalf("result %d, thread %d: got %s, want thread %d's %s",
					row, i, typ.Format(got), source(i), typ.Format(values[source(i)]))
			}
		}
	}
}
