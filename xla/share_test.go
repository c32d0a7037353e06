package xla_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/gputest"
	"github.com/axle/axle/xla"
)

// donatable is enough elements for a donation to be worth a variant of the program.
const donatable = 1 << 15

func counting(n int, from float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = from + float32(i)
	}
	return values
}

func addressOf(t *testing.T, x *axle.Tensor) uintptr {
	a, err := dlpack.FromTensor(t.Context(), x)
	expect.OK(t, err)
	defer a.Close()
	return a.Address()
}

// increment closes x before its sum is computed, which offers its buffer as a donation.
func increment(t *testing.T, x *axle.Tensor) []float32 {
	y := x.Add(1)
	defer y.Close()
	x.Close()
	return devicetest.Read[float32](t, y)
}

func TestDLPackSharesBuffers(t *testing.T) {
	d := open(t, spec())
	x := axle.FromSlice(d, counting(donatable, 0))
	d.ResetStats()
	out := expect.Must(dlpack.FromTensor(t.Context(), x))
	expect.Same(t, []any{out.Address(), out.Device(), out.ReadOnly()}, []any{addressOf(t, x), dlpack.DeviceOf(d), true})

	own, releases := expect.Must(out.Clone()), new(atomic.Int32)
	defer own.Close()
	wrapped := expect.Must(dlpack.WrapPointer(own.Address(), own.Device(), own.DType(), dlpack.Layout{Shape: own.Shape()}, func() { releases.Add(1) }))
	managed := expect.Must(wrapped.Export())
	wrapped.Close()
	managed.Flags |= dlpack.FlagReadOnly
	in := expect.Must(dlpack.Import(managed))
	y := dlpack.ToTensor(d, in)
	in.Close()
	expect.Same(t, addressOf(t, y), own.Address())
	expect.Same(t, []int64{d.Stats().Uploads, d.Stats().Downloads, int64(releases.Load())}, []int64{0, 0, 0})

	expect.Same(t, increment(t, x), counting(donatable, 1))
	expect.Same(t, increment(t, y), counting(donatable, 1))
	expect.OK(t, d.Close())
	gputest.Eventually(t, "the import is released", func() bool { return releases.Load() > 0 })
	expect.Same(t, releases.Load(), 1)
	for _, a := range []*dlpack.Array{out, own} {
		expect.Same(t, expect.Must(dlpack.Values[float32](expect.Must(a.To(dlpack.Host, 0)))), counting(donatable, 0))
	}
	out.Close()
}

func TestDLPackCopiesAWritableHostArray(t *testing.T) {
	d, staging := open(t, spec()), expect.Must(dlpack.New(dlpack.TypeOf(axle.Float32), 64))
	defer staging.Close()
	var batches []*axle.Tensor
	for i := range 3 {
		copy(expect.Must(dlpack.Values[float32](staging)), counting(64, float32(i)))
		batches = append(batches, dlpack.ToTensor(d, staging))
	}
	for i, x := range batches {
		expect.Same(t, devicetest.Read[float32](t, x), counting(64, float32(i)))
	}
}

func TestDLPackWithOtherTypes(t *testing.T) {
	d := open(t, spec())
	for _, dt := range []axle.DType{axle.Bool, axle.Int4, axle.Uint8, axle.BFloat16, axle.Float64} {
		for _, n := range []int{0, 5, 6} {
			x := axle.FromSlice(d, counting(n, 0)).Cast(dt)
			a := expect.Must(dlpack.FromTensor(t.Context(), x))
			expect.Same(t, devicetest.Floats(t, dlpack.ToTensor(d, a)), devicetest.Floats(t, x))
			a.Close()
		}
	}
}

func TestAModuleBetweenOpsOnAGPU(t *testing.T) {
	own, d := devicetest.Open(t, "cuda"), open(t, "xla:cuda")
	const module = `func.func @main(%x: tensor<Nxf32>) -> tensor<Nxf32> {
		%one = stablehlo.constant dense<1.0> : tensor<Nxf32>
		%y = stablehlo.add %x, %one : tensor<Nxf32>
		return %y : tensor<Nxf32>
	}`
	e := expect.Must(xla.Compile(d, []byte(strings.ReplaceAll(module, "<N", "<32768"))))
	s := gputest.NewStream(t)
	for round := range 8 {
		host := expect.Must(dlpack.Wrap(counting(donatable, float32(round)), dlpack.Layout{Shape: []int{donatable}}))
		source := expect.Must(host.To(gputest.GPU, s))
		input, open := expect.Must(dlpack.NewLikeOn(source, s)), func() {}
		if round >= 4 { // every kernel has been loaded
			open = gputest.Gate(t, s)
		}
		own.ResetStats()
		d.ResetStats()
		expect.OK(t, input.CopyFrom(source))
		scope := axle.NewScope()
		before := gputest.Compute(scope.Track(dlpack.ToTensor(own, input)))
		moved := before.To(d)
		result := expect.Must(e.Run(t.Context(), moved))[0]
		back := result.To(own)
		out := expect.Must(dlpack.FromTensorOn(t.Context(), gputest.Compute(back), s))
		expect.Same(t, []uintptr{addressOf(t, moved), addressOf(t, back)}, []uintptr{addressOf(t, before), addressOf(t, result)})
		expect.OK(t, errors.Join(host.Close(), source.Close(), input.Close(), scope.Close()))
		expect.Same(t, own.Stats().Uploads+own.Stats().Downloads+d.Stats().Uploads+d.Stats().Downloads, 0)
		open()
		expect.Same(t, expect.Must(dlpack.Values[float32](out)), counting(donatable, float32(round+1)))
		out.Close()
	}

	x, y := axle.FromSlice(own, counting(5, 0)).To(d), axle.FromSlice(d, counting(5, 0)).To(own)
	expect.OK(t, errors.Join(axle.Eval(t.Context(), x), axle.Eval(t.Context(), y), d.Close()))
	expect.Same(t, increment(t, y), counting(5, 1))
}
