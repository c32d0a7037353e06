package conformance

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle"
)

// A test named PromiseN checks promise N of "What users can count on".

func TestPromise1TensorsAreImmutable(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		data, shape := []float32{1, 2, 3}, []int{1, 3}
		x := axle.FromSlice(d, data, shape...)
		y := x.Reshape(shape...)
		data[0], shape[1], x.Shape()[0] = 9, 9, 9
		read[float32](t, x)[1] = 9
		expect[float32](t, x.UpdateSlice(1, 0, floats(d, 7).Reshape(1, 1)), 7, 2, 3)
		expect[float32](t, x, 1, 2, 3)
		if !slices.Equal(x.Shape(), []int{1, 3}) || !slices.Equal(y.Shape(), []int{1, 3}) {
			t.Errorf("the shapes became %v and %v", x.Shape(), y.Shape())
		}
	})
}

func TestPromise1EveryOpReturnsAFreshHandle(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		x := floats(d, 1, 2)
		same := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0], in[0], x) })(x)
		for i, y := range append(same, x.Reshape(2), x.Cast(axle.Float32), x.To(d), x.Transpose(), x.BroadcastTo(2),
			x.Slice(0, 0, 2), x.StopGrad(), x.Mul(1), axle.Concat(0, x), x.Pad(0, 0, 0, 0), x.Bitcast(axle.Float32)) {
			expect[float32](t, y, 1, 2)
			if closeAll(t, y); x.Err() != nil {
				t.Fatalf("closing result %d closed its operand", i)
			}
		}
		expect[float32](t, x, 1, 2)
	})
}

func TestPromise1ReadingEvaluates(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		x := ramp(t, d, 3)
		y := x.Add(1)
		if shape := y.Shape(); y.Err() != nil || shape[0] != 3 || d.Stats().Launches != 0 {
			t.Error("an op ran before anything was read")
		}
		for range 2 {
			expect[float32](t, y, 1, 2, 3)
		}
		if n := d.Stats().Launches; n != 1 {
			t.Errorf("two reads of one op took %d launches", n)
		}
		closeAll(t, x)
		expectLive(t, d, 1) // an evaluated node has dropped its inputs
		closeAll(t, y)
		expectLive(t, d, 0)
	})
}

func TestPromise1PendingGraphsAreBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles kernels of the largest size")
	}
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const steps = 30_000
		x, three := axle.FromSlice(d, []int32{0}), axle.FromSlice(d, []int32{3})
		for range steps {
			x = x.Add(three)
		}
		if d.Stats().Launches == 0 {
			t.Errorf("%d ops are still pending", steps)
		}
		expect[int32](t, x, 3*steps)
	})
}

func TestPromise2ErrorsStick(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		x, at := floats(d, 1, 2), axle.FromSlice(d, []int32{0})
		bad := x.Add(floats(d, 1, 2, 3))
		derived := list(bad.Exp().Sum(), x.Mul(bad), x.MatMul(bad), axle.Where(x.Less(0), 1, bad), axle.Concat(0, x, bad),
			axle.Stack(0, x, bad), x.Take(bad, 0), x.ScatterAdd(at, bad, 0), bad.Reshape(7).Softmax(3), bad.To(d), bad.Cast(axle.Int8))
		for i, y := range derived {
			for _, err := range []error{y.Err(), readError(t, y), axle.Eval(t.Context(), x, y)} {
				if expectError(t, err, axle.ErrShape); err != nil && err.Error() != bad.Err().Error() {
					t.Errorf("result %d says %q, not the first error", i, err)
				}
			}
		}
		if !strings.Contains(bad.String(), "Add") {
			t.Errorf("String gives %q, not the error", bad.String())
		}
		expect[float32](t, x.Neg(), -1, -2)
	})
}

func TestPromise2TransformsReturnEveryResult(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		x := floats(d, 1, 2)
		bad := x.Reshape(3)
		pair := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Neg(), in[0].Abs()) })
		broken := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Reshape(3), in[0].Reshape(5)) })
		sum := func(in ...*axle.Tensor) *axle.Tensor { return in[0].Add(in[1]).Sum() }
		value, ofBad := axle.Grad(sum, x, bad)
		_, ofVector := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor { return in[0] }, x, x)
		expectError(t, value.Err(), axle.ErrShape)
		for name, results := range map[string][]*axle.Tensor{
			"Jit of a bad input": pair(bad), "Jit of a bad body": broken(x), "the same again": broken(x),
			"Grad at a bad input": ofBad, "Grad of a vector": ofVector,
		} {
			if len(results) != 2 {
				t.Errorf("%s has %d results", name, len(results))
			}
			for _, y := range results {
				expectError(t, readError(t, y), axle.ErrShape)
			}
		}
		expect[float32](t, pair(x)[0], -1, -2)
	})
}

func TestPromise2CancellationDoesNotStick(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		x := ramp(t, d, 3)
		y := x.Add(1)
		closeAll(t, x)
		expectError(t, axle.Eval(ctx, y), context.Canceled)
		must(t, y.Err())
		expect[float32](t, y, 1, 2, 3)
	})
}

func TestPromise2OutOfMemoryDoesNotStick(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const n = limit / 4 * 5 / 8
		hog, x := ramp(t, d, n), ramp(t, d, 1)
		y := x.Add(axle.Arange(d, axle.Float32, n))
		closeAll(t, x)
		expectError(t, axle.Eval(t.Context(), y), axle.ErrOutOfMemory)
		must(t, y.Err())
		closeAll(t, hog)
		expect(t, y, tabulate(n, func(i int) float32 { return float32(i) })...)
	}, axle.WithMemoryLimit(limit))
}

func TestPromise3GoNumbersTakeTheDType(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		expect[int8](t, axle.FromSlice(d, []int8{127}).Add(int64(1)).Sub(2.0).Mul(uint8(1)), 126)
		expect[uint64](t, axle.FromSlice(d, []uint64{1}).Add(uint64(math.MaxUint64-1)), math.MaxUint64)
		expect[int64](t, axle.FromSlice(d, []int64{1}).Add(1<<53+2), 1<<53+3)
		expect(t, floats(d, 0.1).Equal(0.1), true)
		expect[float32](t, floats(d, 1).Add(float32(0.5)).Mul(2), 3)
	})
}

func TestPromise3IntegerDivisionIsDefined(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		x, y := axle.FromSlice(d, []int32{7, -7, 7, -7, 0, math.MinInt32}), axle.FromSlice(d, []int32{-2, 2, 0, 0, 0, -1})
		expect[int32](t, axle.Concat(0, x.Div(y), x.Mod(y)), -4, -4, 0, 0, 0, math.MinInt32, -1, 1, 0, 0, 0, 0)
	})
}

func TestPromise3IndexOutOfRange(t *testing.T) {
	type tensor = *axle.Tensor
	onDevices(t, func(t *testing.T, d *axle.Device) {
		x, window := ramp(t, d, 5), floats(d, 8, 9)
		for name, use := range map[string]func(at tensor) tensor{
			"Take":        func(at tensor) tensor { return x.Take(at, 0) },
			"TakeAlong":   func(at tensor) tensor { return x.TakeAlong(at.Reshape(1), 0) },
			"ScatterAdd":  func(at tensor) tensor { return x.ScatterAdd(at.BroadcastTo(2), window, 0) },
			"SliceAt":     func(at tensor) tensor { return x.SliceAt(0, at, 2) },
			"UpdateSlice": func(at tensor) tensor { return x.UpdateSlice(0, at, window) },
		} {
			sampled(t, name, func(t *testing.T) {
				jitted := axle.Jit(func(in ...tensor) []tensor { return list(use(in[0])) })
				index := func(i int64) tensor { return axle.FromSlice(d, []int64{i}).Reshape() }
				for _, i := range []int64{5, -6, 1 << 20, 1 << 32, 1<<32 + 1, math.MaxInt64, math.MinInt64} {
					y := use(index(i))
					expectError(t, readError(t, y), axle.ErrIndex, name, "promises_test.go:")
					expectError(t, readError(t, y), axle.ErrIndex)
					expectError(t, readError(t, y.Sum()), axle.ErrIndex)
					expectError(t, readError(t, jitted(index(i))[0]), axle.ErrIndex, name)
				}
				must(t, readError(t, jitted(index(3))[0]))
				expect[float32](t, x, 0, 1, 2, 3, 4)
			})
		}
		expectError(t, readError(t, x.SliceAt(0, axle.Full(d, axle.Int32, 4), 2)), axle.ErrIndex)
		expectError(t, readError(t, x.Take(axle.FromSlice(d, []uint64{math.MaxUint64}), 0)), axle.ErrIndex)
		expectError(t, readError(t, floats(d).Take(axle.FromSlice(d, []int32{0}), 0)), axle.ErrIndex)
		far := axle.FromSlice(d, []int32{1, 99})
		expectError(t, readError(t, gradient(x, func(x tensor) tensor { return x.Take(far, 0) })), axle.ErrIndex)
		// A result that is evaluated beside a bad one is still good.
		good := x.Take(far.Mod(5), 0)
		_ = axle.Eval(t.Context(), good, x.Take(far, 0))
		expect[float32](t, good, 1, 4)
	})
}

func TestPromise4Float64IsReallyFloat64(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		p := newProgram(d, 1)
		x := p.between(axle.Float64, 1, 1+1e-9, 8, 8)
		x.each("Exp Log Sin Sqrt")
		x.do("Mul", 0.1).do("MatMul", x).do("Sum", 0).out()
		p.check(t, together)
	})
}

func TestPromise4HalvesAccumulateInFloat32(t *testing.T) {
	verifyTypes(t, floatTypes[:2], func(p *program, dt axle.DType) {
		// A running sum of ones stops at 256 or 2,048 in 16 bits, and 70,000 overflows float16.
		ones := func(shape ...int) *value { return p.indices(dt, 1, 2, shape...) }
		ones(6000).each("Sum CumSum", 0)
		ones(70_000).do("Mean").out()
		ones(16, 6000).do("MatMul", ones(6000, 16)).out()
	})
}

// Every product needs all 24 bits of an operand, so TF32 or bfloat16 passes would show.
func TestPromise4Float32IsNeverComputedInLess(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		const n = 128
		p := newProgram(d, 1)
		x := p.input(axle.Float32, []int{n, n}, func(int) any { return 1<<23 + p.rng.IntN(1<<22)*2 + 1 })
		order := p.rng.Perm(n)
		shuffle := p.input(axle.Float32, []int{n, n}, func(i int) any { return order[i/n] == i%n })
		x.do("MatMul", shuffle).out()
		shuffle.do("MatMul", x).out()
		p.check(t, together)
	})
}

func TestPromise4InfoSaysWhetherSubnormalsFlush(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		got := read[float32](t, floats(d, 0x1p-126, 0x1p-140).Mul(floats(d, 0.5, 0x1p20)))
		if kept := got[0] == 0x1p-127 && got[1] == 0x1p-120; !kept && !d.Info().FlushesSubnormals {
			t.Errorf("Info says that subnormals are kept, but the products are %v", got)
		}
	})
}

func TestPromise4ResultsRepeatBitForBit(t *testing.T) {
	onSpecs(t, func(t *testing.T, spec string) {
		var first [][]byte
		for _, threads := range []int{1, 5} {
			d := open(t, spec, axle.WithThreads(threads))
			p := newProgram(d, 1)
			x, at := p.random(axle.Float32, 24, 8200).upload(), p.indices(axle.Int32, 0, 3, 8200).upload()
			for range 3 {
				raw, err := axle.Fetch(t.Context(), x.Sum(), x.MatMul(x.Transpose()), x.CumSum(1), x.ScatterAdd(at, x, 1))
				must(t, err)
				if first == nil {
					first = raw
				}
				for i, name := range []string{"Sum", "MatMul", "CumSum", "ScatterAdd"} {
					if !bytes.Equal(raw[i], first[i]) {
						t.Errorf("%s differs between runs, with %d threads", name, threads)
					}
				}
			}
		}
	})
}

func TestPromise4WorkNeverMovesUnasked(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		other := open(t, "cpu:portable")
		x, y := floats(d, 1, 2), floats(other, 10, 20)
		if err := x.Add(y).Err(); err == nil || !strings.Contains(err.Error(), "device") {
			t.Errorf("an op across two devices gives %v", err)
		}
		sum := x.Add(y.To(d))
		expect[float32](t, sum, 11, 22)
		if sum.Device() != d || d.Stats().Launches == 0 || other.Stats().Launches != 0 {
			t.Error("the sum did not run on its operands' device")
		}
		for _, dt := range allTypes {
			if !slices.Contains(d.Info().DTypes, dt) {
				expectError(t, readError(t, x.Cast(dt)), axle.ErrUnsupported)
			}
		}
	})
}
