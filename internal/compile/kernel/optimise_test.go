package kernel_test

import (
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/device/cpu/portable"
	"github.com/axle/axle/internal/dtype"
)

func TestOptimiseKeepsResults(t *testing.T) {
	target := portable.Target()
	kerneltest.Run(t, target, func(k *kernel.Kernel, groups int, buffers [][]byte, params []uint64) error {
		program, err := portable.Compile(kernel.Optimise(k), target)
		if err != nil {
			return err
		}
		return program.Run(0, groups, buffers, params)
	})
}

// sketch is a kernel being written, with an input array, an output array and two values to start from.
type sketch struct {
	*kernel.Builder
	in, out kernel.MemID
	lane, n kernel.Value
}

func (s *sketch) store(x kernel.Value)             { s.Store(s.out, s.lane, kernel.None, x) }
func (s *sketch) load(m kernel.MemID) kernel.Value { return s.Load(m, s.lane, kernel.None) }
func (s *sketch) loop(body func(i kernel.Value))   { s.For(s.lane, s.n, s.n, body) }
func (s *sketch) cond() kernel.Value               { return s.Op(kernel.Lt, s.lane, s.n) }
func (s *sketch) square() kernel.Value             { return s.Op(kernel.Mul, s.n, s.n) }

func TestOptimise(t *testing.T) {
	local := kernel.Mem{Space: kernel.Local, Type: dtype.Int32, Len: 8}
	for _, c := range []struct {
		name  string
		build func(s *sketch)
		want  string // the operations that remain, but for lane and param
	}{
		{"unused values", func(s *sketch) {
			s.ShuffleXor(s.Op(kernel.Neg, s.load(s.in)), 1)
			s.store(s.n)
		}, "store"},
		{"a variable that feeds only itself", func(s *sketch) {
			v := s.Var(s.n)
			s.loop(func(i kernel.Value) {
				s.Set(v, s.Op(kernel.Add, s.Get(v), i))
				s.Break(s.cond())
			})
		}, ""},
		{"an array that is never read", func(s *sketch) {
			s.If(s.cond(), func() { s.Store(s.Declare(local), s.lane, kernel.None, s.n) })
			s.Barrier()
		}, "barrier"},
		{"a break in a branch", func(s *sketch) {
			s.Loop(func() {
				s.store(s.n)
				s.IfElse(s.cond(), func() {}, func() { s.Break(s.cond()) })
			})
		}, "lt loop store if else break end end"},
		{"swapped operands", func(s *sketch) {
			s.store(s.Op(kernel.Sub, s.Op(kernel.Add, s.lane, s.n), s.Op(kernel.Add, s.n, s.lane)))
			s.store(s.Op(kernel.Min, s.Op(kernel.Min, s.lane, s.n), s.Op(kernel.Min, s.n, s.lane)))
		}, "add sub store min min min store"},
		{"repeated loads", func(s *sketch) {
			for range 2 {
				s.store(s.Op(kernel.Add, s.load(s.in), s.load(s.out)))
			}
		}, "load load add store load add store"},
		{"hoisting as far as the arguments allow", func(s *sketch) {
			s.loop(func(i kernel.Value) {
				s.loop(func(j kernel.Value) { s.store(s.Op(kernel.Xor, s.Op(kernel.Add, s.square(), i), j)) })
			})
			s.store(s.square())
		}, "mul for add for xor store end end store"},
		{"loads stay in loops", func(s *sketch) {
			s.loop(func(kernel.Value) { s.store(s.load(s.in)) })
		}, "for load store end"},
		{"nothing leaves a branch", func(s *sketch) {
			s.loop(func(kernel.Value) {
				arm := func() { s.loop(func(kernel.Value) { s.store(s.square()) }) }
				s.IfElse(s.cond(), arm, arm)
			})
		}, "lt for if mul for store end else mul for store end end end"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &sketch{Builder: kernel.NewBuilder(c.name, 8)}
			s.in, s.out = s.Declare(kernel.Mem{Type: dtype.Int32}), s.Declare(kernel.Mem{Type: dtype.Int32})
			s.lane, s.n = s.Lane(), s.Param(dtype.Int32)
			c.build(s)
			k := s.Finish()
			optimised := kernel.Optimise(k)
			var ops []string
			for _, in := range optimised.Body[1:] {
				if in.Op != kernel.Lane && in.Op != kernel.Param {
					ops = append(ops, in.Op.String())
				}
			}
			if got := strings.Join(ops, " "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if len(optimised.Mems) != len(k.Mems) || len(optimised.Params) != len(k.Params) {
				t.Error("arrays or parameters were dropped")
			}
		})
	}
}
