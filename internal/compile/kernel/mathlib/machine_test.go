package mathlib_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/mathlib"
	"github.com/axle/axle/internal/compile/kernel/mathlib/mathtest"
	"github.com/axle/axle/internal/device/cpu/portable"
	"github.com/axle/axle/internal/dtype"
)

const lanes = 256

// machine is the interpreter, made to behave as badly as a target's description allows.
type machine struct {
	name   string
	target hardware.Target
	modest bool // it divides exactly, whatever the target says
	partly bool // it flushes in sums, products, quotients and roots only, and float64 too
	eager  bool // it enters every branch
}

var machines = []machine{
	{name: "fused", target: hardware.Target{FusedFMA: true, ExactDivide: true}},
	{name: "unfused", target: hardware.Target{ExactDivide: true}},
	{name: "fused,loose", target: hardware.Target{FusedFMA: true}},
	{name: "unfused,loose", target: hardware.Target{}},
	{name: "fused,loose,flushing", target: hardware.Target{FusedFMA: true, FlushesTiny: true}},
	{name: "unfused,loose,flushing", target: hardware.Target{FlushesTiny: true}},
	{name: "unfused,loose,flushing partly", target: hardware.Target{FlushesTiny: true}, partly: true},
	{name: "fused,scaling", target: hardware.Target{FusedFMA: true, ExactDivide: true, Scales: true}},
}

func (m machine) flushes(t dtype.T) bool {
	return m.target.FlushesTiny && t == dtype.Float32 || m.partly && t.IsFloat()
}

// mapping is the kernel out[i] = f(x[i], y[i]).
func mapping(t dtype.T, f func(b *kernel.Builder, x, y kernel.Value) kernel.Value) *kernel.Kernel {
	b := kernel.NewBuilder("mapping", lanes)
	i := b.Op(kernel.Add, b.Op(kernel.Mul, b.Group(), b.Int(dtype.Int32, lanes)), b.Lane())
	x := b.Load(b.Declare(kernel.Mem{Type: t}), i, kernel.None)
	y := b.Load(b.Declare(kernel.Mem{Type: t}), i, kernel.None)
	b.Store(b.Declare(kernel.Mem{Type: t}), i, kernel.None, f(b, x, y))
	return b.Finish()
}

func elementwise(op kernel.Op, t dtype.T) *kernel.Kernel {
	return mapping(t, func(b *kernel.Builder, x, y kernel.Value) kernel.Value {
		if mathtest.Binary(op) {
			return b.Op(op, x, y)
		}
		return b.Op(op, x)
	})
}

// run lowers and runs a kernel with mapping's arrays.
func (m machine) run(t *testing.T, k *kernel.Kernel, x, y []float64) []float64 {
	t.Helper()
	m.target.Subgroup = lanes
	program, err := portable.Compile(m.degrade(mathlib.Lower(k, &m.target)), &m.target)
	if err != nil {
		t.Fatal(err)
	}
	dt, groups := k.Mems[0].Type, (len(x)+lanes-1)/lanes
	var buffers [][]byte
	for _, values := range [][]float64{x, y, nil} {
		data := make([]byte, dt.Bytes(groups*lanes)+8)
		for i, v := range values {
			binary.LittleEndian.PutUint64(data[dt.Bytes(i):], dt.FromFloat(v))
		}
		buffers = append(buffers, data)
	}
	if err := program.Run(0, groups, buffers, nil); err != nil {
		t.Fatal(err)
	}
	got := make([]float64, len(x))
	for i := range got {
		got[i] = dt.Float(binary.LittleEndian.Uint64(buffers[2][dt.Bytes(i):]) & dt.Mask())
	}
	return got
}

// leastNormal has only the lowest bit of the exponent set.
func leastNormal(t dtype.T) uint64 { return t.Highest() & -t.Highest() }

// degrade rewrites k to flush subnormals and to spoil quotients and roots, as far as the target says.
func (m machine) degrade(k *kernel.Kernel) *kernel.Kernel {
	b := kernel.NewBuilder(k.Name, k.Lanes)
	for _, mem := range k.Mems {
		b.Declare(mem)
	}
	renamed := make([]kernel.Value, len(k.Body))
	for v := 1; v < len(k.Body); v++ {
		in := k.Body[v]
		in.Args = slices.Clone(in.Args)
		arithmetic := in.Op >= kernel.Add && in.Op <= kernel.Le && in.Op != kernel.Neg && in.Op != kernel.Abs
		if m.partly {
			arithmetic = in.Op >= kernel.Add && in.Op <= kernel.Fma || in.Op == kernel.Sqrt
		}
		flush := func(x kernel.Value) kernel.Value {
			t := b.Type(x)
			if !arithmetic || !m.flushes(t) {
				return x
			}
			tiny := b.Op(kernel.Lt, b.Op(kernel.Abs, x), b.Bits(t, leastNormal(t)))
			return b.Select(tiny, b.Op(kernel.Mul, x, b.Float(t, 0)), x)
		}
		for i, a := range in.Args {
			in.Args[i] = flush(renamed[a])
		}
		if m.eager && in.Op == kernel.If {
			in.Args[0] = b.Bits(dtype.Bool, 1)
		}
		if !m.target.ExactDivide && !m.modest && in.Type.IsFloat() && (in.Op == kernel.Div || in.Op == kernel.Sqrt) {
			renamed[v] = flush(loose(b, in))
		} else if in.Op == kernel.Scale {
			renamed[v] = scale(b, in.Args[0], in.Args[1])
		} else {
			renamed[v] = flush(b.Emit(in))
		}
	}
	return b.Finish()
}

// scale is Scale, which the interpreter lacks, for an x near 1 or zero. Only its second product rounds.
func scale(b *kernel.Builder, x, n kernel.Value) kernel.Value {
	t := b.Type(x)
	word, unit := t.Signed(), leastNormal(t)
	bias := float64(t.FromFloat(1) / unit)
	n = b.Op(kernel.Max, n, b.Float(t, 2-2*bias))
	half := b.Op(kernel.Floor, b.Op(kernel.Mul, n, b.Float(t, 0.5)))
	for _, part := range []kernel.Value{half, b.Op(kernel.Sub, n, half)} {
		exponent := b.Convert(word, b.Op(kernel.Add, part, b.Float(t, bias)))
		x = b.Op(kernel.Mul, x, b.Bitcast(t, b.Op(kernel.Mul, exponent, b.Bits(word, unit))))
	}
	return x
}

// loose is a quotient up to 2 places off, or a root up to 4, by a hash of its bits.
// As on NVIDIA's GPUs, a float32 divisor above 2^126 acts as an infinite one.
func loose(b *kernel.Builder, in kernel.Instr) kernel.Value {
	t, word, places := in.Type, in.Type.Unsigned(), 4
	if in.Op == kernel.Div {
		places = 2
		if y := in.Args[1]; t == dtype.Float32 {
			huge := b.Op(kernel.Lt, b.Float(t, 0x1p126), b.Op(kernel.Abs, y))
			in.Args[1] = b.Select(huge, b.Op(kernel.Mul, y, b.Float(t, 0x1p126)), y)
		}
	}
	exact := b.Emit(in)
	bits := b.Bitcast(word, exact)
	hash := b.Op(kernel.Rem, bits, b.Int(word, 2*places+1))
	spoilt := b.Bitcast(t, b.Op(kernel.Add, bits, b.Op(kernel.Sub, hash, b.Int(word, places))))
	size := b.Op(kernel.Abs, exact)
	inside := b.Op(kernel.And,
		b.Op(kernel.Lt, b.Bits(t, leastNormal(t)+4), size), b.Op(kernel.Lt, size, b.Bits(t, t.Highest()-5)))
	return b.Select(inside, spoilt, exact)
}
