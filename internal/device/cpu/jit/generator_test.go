//go:build unix

package jit

import (
	"fmt"
	"slices"
	"testing"
	"unsafe"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/mathlib"
	"github.com/axle/axle/internal/device/cpu/amd64"
	"github.com/axle/axle/internal/device/cpu/arm64"
	m "github.com/axle/axle/internal/device/cpu/machine"
	"github.com/axle/axle/internal/dtype"
)

// tile is the inner loop of a matrix product, which takes every vector register.
func tile(lanes, rows, vectors, unroll int) *kernel.Kernel {
	const i32, f32 = dtype.Int32, dtype.Float32
	b := kernel.NewBuilder("tile", lanes)
	left, right, out := b.Declare(kernel.Mem{Type: f32}), b.Declare(kernel.Mem{Type: f32}), b.Declare(kernel.Mem{Type: f32})
	at := func(k kernel.Value, stride, offset int) kernel.Value {
		return b.Op(kernel.Add, b.Op(kernel.Mul, k, b.Int(i32, stride)), b.Int(i32, offset))
	}
	vars, sums := make([]kernel.Value, rows*vectors), make([]kernel.Value, rows*vectors)
	for i := range vars {
		vars[i] = b.Var(b.Float(f32, 0))
	}
	b.For(b.Int(i32, 0), b.Param(i32), b.Int(i32, unroll), func(first kernel.Value) {
		for i, v := range vars {
			sums[i] = b.Get(v)
		}
		for u := range unroll {
			k, ys := at(first, 1, u), make([]kernel.Value, vectors)
			for v := range ys {
				ys[v] = b.Load(right, b.Op(kernel.Add, at(k, vectors*lanes, v*lanes), b.Lane()), kernel.None)
			}
			for r := range rows {
				x := b.Load(left, at(k, rows, r), kernel.None)
				for v, y := range ys {
					sums[r*vectors+v] = b.Op(kernel.Fma, x, y, sums[r*vectors+v])
				}
			}
		}
		for i, v := range vars {
			b.Set(v, sums[i])
		}
	})
	for i, v := range vars {
		b.Store(out, at(b.Lane(), 1, i*lanes), kernel.None, b.Get(v))
	}
	return b.Finish()
}

func TestMatmulTileHasNoMovesOrSpills(t *testing.T) {
	for _, c := range []struct {
		isa           m.ISA
		rows, vectors int
	}{{amd64.ISA{AVX512: true}, 9, 3}, {amd64.ISA{AVX512: true}, 14, 2}, {amd64.ISA{}, 6, 2}, {amd64.ISA{}, 4, 3}, {arm64.ISA{}, 9, 3}} {
		const unroll = 4
		g := newGenerator(c.isa)
		program, _, err := g.translate(tile(g.target.MaxLanes, c.rows, c.vectors, unroll))
		if err != nil {
			t.Fatal(err)
		}
		loop := program.Instrs[slices.IndexFunc(program.Instrs, func(in m.Instr) bool { return in.Op == m.Label && in.Imm == 1 })+1:]
		loop = loop[:slices.IndexFunc(loop, func(in m.Instr) bool { return in.Op == m.Branch })]
		var count [m.Classes]int
		for _, in := range loop {
			count[in.Class]++
			if (in.Op == m.Fma || in.Op == m.FmaLane) && in.Dst != in.Src[2] || slices.Contains(in.Src[:], m.Frame) {
				t.Errorf("%s, %d by %d: %+v", g.Name(), c.rows, c.vectors, in)
			}
		}
		if want := unroll * (c.rows*c.vectors + c.rows + c.vectors); count[m.Vector] != want || count[m.General] > 6 {
			t.Errorf("%s, %d by %d: instructions by class %v, want %d on vectors", g.Name(), c.rows, c.vectors, count, want)
		}
	}
}

// chain applies operations in turn to each of n elements, with a guarded vector for the tail.
func chain(target *hardware.Target, t dtype.T, lanes int, ops ...kernel.Op) *kernel.Kernel {
	b := kernel.NewBuilder("chain", lanes)
	src, dst, n := b.Declare(kernel.Mem{Type: t}), b.Declare(kernel.Mem{Type: t}), b.Param(dtype.Int32)
	b.For(b.Int(dtype.Int32, 0), n, b.Int(dtype.Int32, lanes), func(first kernel.Value) {
		i := b.Op(kernel.Add, first, b.Lane())
		guard := b.Op(kernel.Lt, i, n)
		x := b.Load(src, i, guard)
		for _, op := range ops {
			if op.Transcendental() {
				x = b.Op(op, x)
			} else {
				x = b.Op(op, x, b.Param(t.Wide()))
			}
		}
		b.Store(dst, i, guard, x)
	})
	return kernel.Optimise(mathlib.Lower(b.Finish(), target))
}

func TestTailsStopAtTheEndOfTheBuffer(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		for _, typ := range []dtype.T{dtype.Bool, dtype.Int8, dtype.Uint16, dtype.Float16, dtype.BFloat16, dtype.Float32, dtype.Int64} {
			for lanes := 1; lanes <= g.target.MaxLanes; lanes *= 2 {
				code := compile(t, g, chain(g.Target(), typ, lanes))
				scratch := newScratch(t, code)
				for n := 1; n <= 2*lanes+1; n++ {
					src, dst := fence(typ.Bytes(n), true), fence(typ.Bytes(n), true)
					for i := range src.data {
						src.data[i] = byte(1 - i%3%2)
					}
					code.Run([]unsafe.Pointer{src.pointer(), dst.pointer()}, []uint64{uint64(n)}, scratch, 0, 1, nil)
					if !slices.Equal(dst.data, src.data) {
						t.Errorf("%d of %v in %d lanes: %v, want %v", n, typ, lanes, dst.data, src.data)
					}
					src.free()
					dst.free()
				}
			}
		}
	})
}

// An index that is computed from data may wrap into range, and must then not be computed in 64 bits.
func TestIndexFromDataWraps(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		const i32 = dtype.Int32
		b := kernel.NewBuilder("wrap", 2)
		mem := b.Declare(kernel.Mem{Type: i32})
		x := b.Load(mem, b.Int(i32, 0), kernel.None)
		index := b.Op(kernel.Add, b.Op(kernel.Mul, x, b.Int(i32, 1<<16)), b.Op(kernel.Add, b.Lane(), b.Int(i32, 1)))
		b.Store(mem, index, kernel.None, b.Int(i32, 5))
		code, data := compile(t, g, b.Finish()), []int32{1 << 16, 0, 0}
		code.Run([]unsafe.Pointer{unsafe.Pointer(&data[0])}, nil, newScratch(t, code), 0, 1, nil)
		if !slices.Equal(data, []int32{1 << 16, 5, 5}) {
			t.Error(data)
		}
	})
}

func TestStreamingStoresAtEveryAlignment(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		for _, typ := range []dtype.T{dtype.Uint8, dtype.Uint16, dtype.Uint32, dtype.Uint64} {
			lanes := g.target.MaxLanes
			b := kernel.NewBuilder("stream", lanes)
			out, start := b.Declare(kernel.Mem{Type: typ}), b.Param(dtype.Int32)
			i := b.Op(kernel.Add, b.Op(kernel.Add, start, b.Lane()), b.Int(dtype.Int32, 3))
			b.Emit(kernel.Instr{Op: kernel.Store, Imm: kernel.StreamImm(out), Args: []kernel.Value{i, kernel.None, b.Convert(typ.Wide(), i)}})
			code := compile(t, g, b.Finish())
			for start := range 2 * lanes {
				got, want := fence(typ.Bytes(4*lanes), false), make([]byte, typ.Bytes(4*lanes))
				for i := start + 3; i < start+3+lanes; i++ {
					want[typ.Bytes(i)] = byte(i)
				}
				code.Run([]unsafe.Pointer{got.pointer()}, []uint64{uint64(start)}, newScratch(t, code), 0, 1, nil)
				if !slices.Equal(got.data, want) {
					t.Errorf("%v from %d: %v", typ, start, got.data)
				}
				got.free()
			}
		}
	})
}

func TestUnusualForms(t *testing.T) {
	eachGenerator(t, func(t *testing.T, g *Generator) {
		const i32, u64, far = dtype.Int32, dtype.Uint64, 1 << 30
		b := kernel.NewBuilder("unusual", 4)
		out, flags := b.Declare(kernel.Mem{Type: i32}), b.Declare(kernel.Mem{Type: dtype.Bool})
		at := func(n int) kernel.Value { return b.Int(i32, n) }

		// A counter that passes the largest Int64.
		rounds := b.Var(at(0))
		b.For(b.Bits(u64, 1<<63-2), b.Bits(u64, 1<<63+3), b.Bits(u64, 1), func(kernel.Value) {
			b.Set(rounds, b.Op(kernel.Add, b.Get(rounds), at(1)))
		})
		b.Store(out, at(0), kernel.None, b.Get(rounds))

		// An offset in bytes that no instruction has room for, and a hint that is far out of bounds.
		p := b.Param(i32)
		b.Store(out, b.Op(kernel.Sub, b.Op(kernel.Add, b.Lane(), at(far)), p), kernel.None, b.Lane())
		b.Prefetch(out, b.Op(kernel.Add, p, b.Lane()))

		// One place, stored to by lanes other than the first.
		late := b.Op(kernel.Lt, at(1), b.Lane())
		b.Store(flags, at(0), late, late)
		b.Store(flags, at(1), late, b.Op(kernel.Not, late))

		code, words, bytes := compile(t, g, b.Finish()), make([]int32, 5), []byte{7, 7}
		code.Run([]unsafe.Pointer{unsafe.Pointer(&words[0]), unsafe.Pointer(&bytes[0])}, []uint64{far - 1}, newScratch(t, code), 0, 1, nil)
		if !slices.Equal(words, []int32{5, 0, 1, 2, 3}) || !slices.Equal(bytes, []byte{1, 0}) {
			t.Error(words, bytes)
		}
	})
}

func BenchmarkCompile(b *testing.B) {
	g, err := Host()
	if err != nil {
		b.Skip(err)
	}
	arithmetic := []kernel.Op{kernel.Add, kernel.Mul, kernel.Sub, kernel.Max}
	for _, ops := range [][]kernel.Op{
		slices.Repeat(arithmetic, 2), {kernel.Exp, kernel.Add, kernel.Tanh},
		slices.Repeat(arithmetic, 250), slices.Repeat(arithmetic, 2500), slices.Repeat([]kernel.Op{kernel.Sin, kernel.Log}, 50),
	} {
		k := chain(g.Target(), dtype.Float32, g.target.MaxLanes, ops...)
		b.Run(fmt.Sprintf("%v/%d", ops[0], len(ops)), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				code, err := g.Compile(k)
				if err != nil {
					b.Fatal(err)
				}
				code.Release()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(k.Body)), "ns/instruction")
		})
	}
}
