package kerneltest

import (
	"fmt"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/dtype"
)

// stored lists elements as memory may hold them.
func stored(t dtype.T) []uint64 {
	if t == dtype.Bool {
		return []uint64{0, 1, 2, 0, 0x80, 0xff, 0}
	}
	return edges(t)
}

// pattern is a way for lanes to address an array of n elements.
type pattern func(l *launch, i kernel.Value, n int) (index, guard kernel.Value)

var patterns = []pattern{
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // a tail
		return i, l.Op(kernel.Lt, i, l.param(l.Type(i), uint64(n)))
	},
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // padding at both ends
		at := l.add(i, -3)
		return at, l.Op(kernel.And, l.Op(kernel.Le, l.Int(l.Type(i), 0), at), l.below(at, n))
	},
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // holes
		return i, l.Op(kernel.And, l.below(l.rem(i, 3), 2), l.below(i, n))
	},
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // strided
		return l.mul(i, 3), l.below(l.mul(i, 3), n)
	},
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // reversed
		return l.Op(kernel.Sub, l.Int(l.Type(i), n-1), i), l.below(i, n)
	},
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // strided and reversed, with holes
		at := l.Op(kernel.Sub, l.Int(l.Type(i), n+4), l.mul(i, 2))
		return at, l.Op(kernel.And, l.Op(kernel.And, l.Op(kernel.Le, l.Int(l.Type(i), 0), at), l.below(at, n)), l.below(l.rem(i, 5), 4))
	},
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // nearby, with uneven steps and holes
		at := l.Op(kernel.Sub, l.mul(i, 2), l.rem(i, 2))
		return at, l.Op(kernel.And, l.below(at, n), l.Op(kernel.Ne, l.rem(i, 7), l.Int(l.Type(i), 3)))
	},
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // a wild index, switched off
		on := l.Op(kernel.And, l.below(l.rem(i, 2), 1), l.below(i, n))
		return l.Select(on, i, l.Int(l.Type(i), -1<<30)), on
	},
	func(l *launch, i kernel.Value, n int) (index, guard kernel.Value) { // whole groups switched off
		return i, l.below(l.Group(), n/l.Lanes())
	},
}

func (s *suite) memory(t *testing.T) {
	for _, typ := range s.memoryTypes() {
		for i, lanes := range s.widths() {
			if testing.Short() && i%2 == 1 && lanes != s.lanes {
				continue
			}
			t.Run(fmt.Sprintf("%v/%d", typ, lanes), func(t *testing.T) {
				l := newLaunch(t, lanes, max(3, 48/lanes))
				l.accesses(typ, l.thread())
				l.accesses(typ, l.Op(kernel.Add, l.mul(l.Convert(dtype.Int64, l.Group()), lanes), l.Convert(dtype.Int64, l.Lane())))
				s.mustCheck(t, l)
			})
		}
	}
}

// accesses loads and stores in every pattern. The arrays end in the middle of a group.
func (l *launch) accesses(typ dtype.T, thread kernel.Value) {
	n := l.threads() - 5
	src := l.global(typ, cycle(stored(typ), 1, n))
	wide := l.global(typ.Wide(), cycle(edges(typ.Wide()), 1, l.threads()))
	x := l.Load(wide, thread, kernel.None)
	for _, p := range patterns {
		index, guard := p(l, thread, n)
		l.record(l.Load(src, index, guard))
		l.Store(l.output(typ, n), index, guard, x)
	}
	l.Store(l.output(typ, l.threads()), thread, kernel.None, x)
	l.record(l.Load(src, l.rem(l.mul(thread, 7), n), kernel.None))
	for stride := -4; stride <= 4; stride++ { // each ends at its array's last element
		reach := max(stride, -stride) * (l.threads() - 1)
		at := l.add(l.mul(thread, stride), max(0, -stride*(l.threads()-1)))
		long := l.global(typ, cycle(stored(typ), 1, reach+1))
		l.record(l.Load(long, at, kernel.None))
		l.record(l.Load(long, l.Op(kernel.Shr, at, l.Int(l.Type(at), 1)), kernel.None))
		l.record(l.Load(long, l.Op(kernel.Min, at, l.Int(l.Type(at), reach)), kernel.None))
		if stride != 0 {
			l.Store(l.output(typ, reach+1), at, kernel.None, x)
		}
	}
	l.If(l.below(thread, n), func() {
		l.record(l.Load(src, thread, kernel.None))
		l.Store(l.output(typ, n), thread, kernel.None, x)
	})

	group := l.Convert(l.Type(thread), l.Group())
	l.record(l.Load(src, l.mul(group, n-1), l.below(group, 2)))
	l.record(l.Load(src, l.mul(group, n-1), l.below(thread, l.Lanes()+1)))
	l.Store(l.output(typ, l.groups), group, kernel.None, l.Load(wide, group, kernel.None))
	l.Store(l.output(typ, l.groups), group, l.Op(kernel.Eq, l.Lane(), l.int(l.Lanes()/2)), x)
}

func (s *suite) arrays(t *testing.T) {
	for _, typ := range s.memoryTypes() {
		t.Run(typ.String(), func(t *testing.T) {
			l := newLaunch(t, s.lanes, 2)
			values := edges(typ)
			table := l.Declare(kernel.Mem{Space: kernel.Table, Type: typ, Len: len(values), Data: values})
			lookUp := func(i kernel.Value) kernel.Value { return l.Load(table, l.rem(i, len(values)), kernel.None) }
			l.record(lookUp(l.Group()))
			l.record(l.Load(table, l.thread(), l.below(l.thread(), len(values))))

			const n = 5
			local := l.Declare(kernel.Mem{Space: kernel.Local, Type: typ, Len: n})
			l.For(l.int(0), l.int(n), l.int(1), func(i kernel.Value) {
				l.Store(local, i, kernel.None, lookUp(l.Op(kernel.Add, l.thread(), i)))
			})
			l.Store(local, l.rem(l.thread(), n), kernel.None, lookUp(l.mul(l.thread(), 3)))
			l.Store(local, l.rem(l.thread(), 7), l.below(l.rem(l.thread(), 7), n), lookUp(l.Group()))
			l.If(l.below(l.rem(l.thread(), 3), 1), func() { l.Store(local, l.int(2), kernel.None, lookUp(l.int(1))) })
			for i := range n {
				l.record(l.Load(local, l.int(i), kernel.None))
			}
			l.record(l.Load(local, l.rem(l.mul(l.thread(), 3), n), kernel.None))
			l.record(l.Load(local, l.Lane(), l.below(l.Lane(), n)))
			s.mustCheck(t, l)
		})
	}
}

func (s *suite) vectors(t *testing.T) {
	for _, typ := range s.memoryTypes() {
		t.Run(typ.String(), func(t *testing.T) {
			l := newLaunch(t, s.lanes, 2)
			for width := 2; width <= 8 && width*typ.Size() <= 32; width *= 2 {
				n, at := l.threads()*width, l.mul(l.thread(), width)
				src := l.global(typ, cycle(stored(typ), 1, n))
				shared := l.Declare(kernel.Mem{Space: kernel.Shared, Type: typ, Len: s.lanes * width, Vec: width})
				own := l.mul(l.Lane(), width)
				l.StoreVec(shared, own, kernel.None, l.LoadVec(src, at, kernel.None, width)...)
				l.record(l.Load(shared, l.add(own, 1), kernel.None))
				for _, x := range l.LoadVec(src, l.mul(at, 2), l.below(l.mul(at, 2), n), width) {
					l.record(x)
				}
				l.StoreVec(l.output(typ, n), at, l.below(l.rem(l.thread(), 3), 2), l.LoadVec(shared, own, kernel.None, width)...)
			}
			s.mustCheck(t, l)
		})
	}
}
