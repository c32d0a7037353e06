package conformance

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/testing/devicetest"
)

func integer(d *axle.Device, v int32) *axle.Tensor { return axle.FromSlice(d, []int32{v}).Reshape() }

func collatz(in ...*axle.Tensor) tensors {
	return axle.While(func(c tensors) *axle.Tensor { return c[0].Greater(1) }, func(c tensors) tensors {
		next := axle.Cond(c[0].Mod(2).Equal(0),
			func(in ...*axle.Tensor) tensors { return tensors{in[0].Div(2)} },
			func(in ...*axle.Tensor) tensors { return tensors{in[0].Mul(3).Add(1)} }, c[0])
		return tensors{next[0], c[1].Add(1)}
	}, in[0], axle.Full(in[0].Device(), axle.Int32, 0))[1:]
}

func TestMappedLoopsOfDifferentLengths(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		want := tabulate(1000, func(n int) (steps int32) {
			for ; n > 1; steps++ {
				n = []int{n / 2, 3*n + 1}[n%2]
			}
			return steps
		})
		expect(t, axle.Map(collatz)(axle.Arange(d, axle.Int32, len(want)))[0], want...)
		expect(t, collatz(integer(d, 27))[0], want[27])
		expect[int32](t, axle.Jit(collatz)(integer(d, 1))[0], 0)
	})
}

func TestScanOfNoStepsAndMapOfNoRows(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		final, stacked := axle.Scan(0, func(c tensors) (next, out tensors) { return tensors{c[0].Neg()}, c }, floats(d, 1, 2))
		expect[float32](t, final[0], 1, 2)
		none := axle.Map(collatz)(axle.Arange(d, axle.Int32, 0))[0]
		expect[float32](t, stacked[0])
		expect[int32](t, none)
		if !slices.Equal(stacked[0].Shape(), []int{0, 2}) || !slices.Equal(none.Shape(), []int{0}) {
			t.Errorf("got shapes %v and %v", stacked[0].Shape(), none.Shape())
		}
	})
}

func TestLoopsOverNarrowDTypes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		packed := axle.FromBytes(d, axle.Int4, []byte{0xf1, 0x72, 0x08}, 5) // 1 -1 2 7 -8
		final, stacked := axle.ScanRows(tensors{packed}, func(c, row tensors) (next, out tensors) {
			x := row[0].Cast(axle.Int8)
			return tensors{c[0].Mul(9).Add(x), c[1].Add(x.Cast(axle.BFloat16))}, tensors{x.Neg().Cast(axle.Int4), x.Less(0)}
		}, axle.Full(d, axle.Int8, 3), axle.Full(d, axle.BFloat16, 256))
		want := int8(3)
		for _, x := range []int8{1, -1, 2, 7, -8} {
			want = want*9 + x
		}
		expect(t, final[0], want)
		expect(t, final[1], axle.NewBF16(256)) // 256 255 256 264 256, as each step rounds to even
		expect[int8](t, stacked[0].Cast(axle.Int8), -1, 1, -2, -7, -8)
		expect(t, stacked[1], false, true, false, false, true)
	})
}

// TestLongLoopsResume runs for longer than lavapipe lets a shader, and than one slice of time on the others.
func TestLongLoopsResume(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const steps, inner = 70_000, 3
		for _, size := range [][2]int{{1, 1}, {3, 5}, {9, 1}} {
			rows, n := size[0], size[1]
			start := tabulate(rows*n, func(i int) uint32 { return uint32(i) })
			out := axle.Map(func(in ...*axle.Tensor) tensors {
				final, stacked := axle.Scan(steps, func(c tensors) (next, out tensors) {
					next, _ = axle.Scan(inner, func(c tensors) (next, out tensors) { return tensors{c[0].Mul(1664525).Add(1)}, nil }, c...)
					return next, tensors{next[0].Sum()}
				}, in...)
				return tensors{final[0], stacked[0]}
			})(axle.FromSlice(d, start, rows, n))
			sums := make([]uint32, rows*steps)
			for i := range start {
				for step := range steps * inner {
					if start[i] = start[i]*1664525 + 1; step%inner == inner-1 {
						sums[i/n*steps+step/inner] += start[i]
					}
				}
			}
			expect(t, out[0], start...)
			expect(t, out[1], sums...)
		}
	})
}

func TestSmallLoopsAreOneLaunch(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		x, w := ramp(t, d, 50, 6), ramp(t, d, 6, 6)
		d.ResetStats()
		out := axle.Map(func(in ...*axle.Tensor) tensors {
			final, stacked := axle.Scan(20, func(c tensors) (next, out tensors) {
				_, grads := axle.Grad(func(q ...*axle.Tensor) *axle.Tensor { return w.MatMul(q[0]).LogSumExp() }, c[0])
				return tensors{c[0].Sub(grads[0].Mul(0.01))}, tensors{c[0].Sum()}
			}, in...)
			return append(final, stacked...)
		})(x)
		read[float32](t, out[1])
		read[float32](t, out[0]) // the loop does not run again for its other result
		if got := d.Stats().Launches; got != 1 {
			t.Errorf("%d launches, want 1", got)
		}
	})
}

func TestCancellingStopsALoop(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		for _, n := range []int{3, 100_000} { // in one kernel, and driven by the host
			x := ramp(t, d, n)
			out := axle.While(func(c tensors) *axle.Tensor { return c[0].Min().GreaterEqual(0) }, func(c tensors) tensors {
				return tensors{c[0].Sqrt()}
			}, x)
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			expectError(t, axle.Eval(ctx, out...), context.DeadlineExceeded)
			cancel()
			closeAll(t, x, out[0])
			collectUntil(t, d, 0)
		}
		expect[float32](t, floats(d, 4).Sqrt(), 2)
	})
}

func TestGradThroughScanIsLinearInItsSteps(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		needDTypes(t, d, axle.Float64)
		const steps = 20_000
		data := tabulate(steps, func(i int) float64 { return math.Sin(float64(i)) })
		xs, decay := axle.FromSlice(d, data), axle.FromSlice(d, []float64{0.9}).Reshape()
		d.ResetStats()
		_, grads := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
			_, stacked := axle.Scan(steps, func(c tensors) (next, out tensors) {
				h := c[1].Mul(in[1]).Add(in[0].Take(c[0], 0))
				return tensors{c[0].Add(1), h}, tensors{h.Square()}
			}, axle.Full(d, axle.Int32, 0), axle.Full(d, axle.Float64, 0))
			return stacked[0].Sum()
		}, xs, decay)

		h, want, wantDecay := make([]float64, steps+1), make([]float64, steps+1), 0.0
		for i, x := range data {
			h[i+1] = h[i]*0.9 + x
		}
		for i := steps - 1; i >= 0; i-- {
			want[i] = 2*h[i+1] + 0.9*want[i+1]
			wantDecay += want[i] * h[i]
		}
		expectNear(t, "gradients", grads, tensors{axle.FromSlice(d, want[:steps]), axle.Full(d, axle.Float64, wantDecay)})
		// A step that touched all of xs would be too large for one kernel, and take a launch or more.
		if s := d.Stats(); s.Launches > steps/20 || s.BytesPeak > 32*8*steps {
			t.Errorf("%d launches and a peak of %d bytes for %d steps", s.Launches, s.BytesPeak, steps)
		}
	})
}

func TestSecondDerivativeThroughControlFlow(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		power := func(in ...*axle.Tensor) *axle.Tensor { // x^4 where x is positive, else 8x
			final, _ := axle.Scan(3, func(c tensors) (next, out tensors) {
				return axle.Cond(in[0].Greater(0),
					func(y ...*axle.Tensor) tensors { return tensors{y[0].Mul(in[0])} },
					func(y ...*axle.Tensor) tensors { return tensors{y[0].Mul(2)} }, c...), nil
			}, in[0])
			return final[0]
		}
		total := func(in ...*axle.Tensor) *axle.Tensor {
			return axle.Map(func(x ...*axle.Tensor) tensors { return tensors{power(x...)} })(in...)[0].Sum()
		}
		_, second := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
			_, first := axle.Grad(total, in...)
			return first[0].Sum()
		}, floats(d, 2, -1, 0.5))
		expect[float32](t, second[0], 48, 0, 3)
	})
}

func TestIndexOutOfRangeInsideControlFlow(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		table := floats(d, 5, 6, 7)
		take := func(in ...*axle.Tensor) tensors { return tensors{table.Take(in[0], 0)} }
		scan := func(steps int) *axle.Tensor {
			_, out := axle.Scan(steps, func(c tensors) (next, out tensors) { return tensors{c[0].Add(1)}, take(c...) }, integer(d, 0))
			return out[0]
		}
		guarded := axle.Map(func(in ...*axle.Tensor) tensors {
			return axle.Cond(in[0].Less(3), take, func(...*axle.Tensor) tensors { return tensors{table.Sum()} }, in...)
		})
		expect[float32](t, scan(3), 5, 6, 7)
		expect[float32](t, guarded(axle.FromSlice(d, []int32{1, 9}))[0], 6, 18)
		endless := axle.While(func(c tensors) *axle.Tensor { return take(c...)[0].Greater(0) }, func(c tensors) tensors {
			return tensors{c[0].Add(1)}
		}, integer(d, 0))
		for _, x := range (tensors{scan(4), axle.Map(take)(axle.FromSlice(d, []int32{0, -4}))[0], endless[0]}) {
			expectError(t, readError(t, x), axle.ErrIndex, "Take", "control_test.go")
		}
	})
}

func TestBadControlFlow(t *testing.T) {
	d := open(t, "cpu")
	x := floats(d, 1, 2)
	yes := x.Sum().Greater(0)
	same := func(in ...*axle.Tensor) tensors { return in }
	scan := func(steps int, next func(*axle.Tensor) tensors, init *axle.Tensor) tensors {
		final, stacked := axle.Scan(steps, func(c tensors) (_, _ tensors) { return next(c[0]), c }, init)
		return append(final, stacked...)
	}
	keep := func(c *axle.Tensor) tensors { return tensors{c} }
	while := func(cond func(*axle.Tensor) *axle.Tensor, x *axle.Tensor) tensors {
		return axle.While(func(c tensors) *axle.Tensor { return cond(c[0]) }, func(c tensors) tensors { return tensors{c[0].Add(1)} }, x)
	}
	_, throughWhile := axle.Grad(func(in ...*axle.Tensor) *axle.Tensor {
		return while(func(c *axle.Tensor) *axle.Tensor { return c.Sum().Less(9) }, in[0])[0].Sum()
	}, x)
	for _, c := range []struct {
		out     tensors
		results int
		kind    error
		word    string
	}{
		{scan(-1, keep, x), 2, axle.ErrShape, "negative"},
		{scan(math.MaxInt, keep, x), 2, axle.ErrShape, "overflows"},
		{scan(2, keep, x.Reshape(3)), 2, axle.ErrShape, "Reshape"},
		{scan(2, func(c *axle.Tensor) tensors { return tensors{c.Sum()} }, x), 2, axle.ErrShape, "next carry"},
		{scan(2, func(c *axle.Tensor) tensors { return tensors{c.Cast(axle.Int8)} }, x), 2, axle.ErrDType, "int8"},
		{scan(2, func(c *axle.Tensor) tensors { return tensors{c, c} }, x), 2, axle.ErrShape, "2 tensors"},
		{while(func(c *axle.Tensor) *axle.Tensor { return c.Less(9) }, x), 1, axle.ErrShape, "bool scalar"},
		{while(func(c *axle.Tensor) *axle.Tensor { return c.Sum() }, x), 1, axle.ErrDType, "bool scalar"},
		{axle.Cond(x, same, same, x, x), 2, axle.ErrDType, "condition"},
		{axle.Cond(yes, same, func(in ...*axle.Tensor) tensors { return tensors{in[0].Sum()} }, x), 1, axle.ErrShape, "second branch"},
		{axle.Map(same)(x, floats(d, 1, 2, 3)), 2, axle.ErrShape, "first axis"},
		{axle.Map(same)(x.Sum()), 1, axle.ErrShape, "first axis"},
		{throughWhile, 1, axle.ErrUnsupported, "While"},
	} {
		if len(c.out) != c.results {
			t.Errorf("%q: %d results, want %d", c.word, len(c.out), c.results)
		}
		for _, out := range c.out {
			expectError(t, out.Err(), c.kind, c.word)
		}
	}
}

// TestLongVectorsLoopInChunks has sums that are stacked as they are, which allows chunks, and squared, which does not.
func TestLongVectorsLoopInChunks(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		needDTypes(t, d, axle.Float64)
		const n, steps = 40_003, 5
		start := tabulate(n, func(i int) float64 { return math.Cos(float64(i)) })
		x, scale := axle.FromSlice(d, start), axle.FromSlice(d, []float64{0.9}).Reshape()
		var path, sums []float64
		for range steps {
			sum := 7.0
			for i, v := range start {
				start[i] = v*0.9 + 0.01
				sum += start[i]*start[i]/2 - start[i]
			}
			path, sums = append(path, start...), append(sums, sum)
		}
		for _, power := range []float64{1, 2} {
			d.ResetStats()
			final, stacked := axle.Scan(steps, func(c tensors) (next, out tensors) {
				y := c[0].Mul(scale).Add(0.01)
				return tensors{y}, tensors{y, y.Square().Sum().Div(2).Add(7).Sub(y.Sum()).Pow(power)}
			}, x)
			must(t, axle.Eval(t.Context(), final[0], stacked[0], stacked[1]))
			if got := d.Stats().Launches; power == 1 && got != 2 {
				t.Errorf("%d launches, want 2", got)
			}
			powers := tabulate(steps, func(i int) float64 { return math.Pow(sums[i], power) })
			expectNear(t, "scan", append(final, stacked...), tensors{axle.FromSlice(d, start), axle.FromSlice(d, path, steps, n), axle.FromSlice(d, powers)})
		}
	})
}

func TestTransformOfAFailedTensorDoesNotPanic(t *testing.T) {
	d := open(t, "cpu")
	f := axle.Jit(func(in ...*axle.Tensor) tensors { return tensors{in[0].Div(in[0].Shape()[0]), in[0]} })
	bad := floats(d, 1, 2).Reshape(3)
	expectError(t, f(bad)[0].Err(), axle.ErrShape, "Reshape")
	expect[float32](t, f(floats(d, 4, 6))[0], 2, 3)
	expectError(t, f(bad)[1].Err(), axle.ErrShape, "Reshape")
}

func TestScanChecksABodyThatWritesToItsCarry(t *testing.T) {
	d := open(t, "cpu")
	final, _ := axle.Scan(3, func(c tensors) (next, out tensors) {
		c[0] = c[0].Sum()
		return c, nil
	}, floats(d, 1, 2))
	expectError(t, final[0].Err(), axle.ErrShape, "Scan", "float32[2]")
}

func TestScanRefusesStepsThatOverflow(t *testing.T) {
	d := open(t, "cpu")
	final, _ := axle.Scan(math.MaxInt, func(c tensors) (next, out tensors) { return tensors{c[0].Add(1)}, nil }, floats(d, 0))
	expectError(t, final[0].Err(), axle.ErrShape, "Scan", "steps")
}

// Each chunk has a share of the sum, but the elements beside it are whole in all of them.
func TestLongLoopStacksASumAmongOtherElements(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		const n = 40_000
		_, stacked := axle.Scan(2, func(c tensors) (next, out tensors) {
			y := c[0].Add(1)
			return tensors{y}, tensors{axle.Full(d, axle.Float32, 7, 3).UpdateSlice(0, 1, y.Sum().Reshape(1))}
		}, axle.FromSlice(d, make([]float32, n)))
		expect[float32](t, stacked[0], 7, n, 7, 7, 2*n, 7)
	})
}

func TestConcurrentCloseOfADeviceStopsALoop(t *testing.T) {
	onSpecs(t, func(t *testing.T, spec string) {
		if isXLA(spec) && spec != "xla:cpu" {
			t.Skip("this plugin cannot stop a loop")
		}
		for _, n := range []int{3, 100_000} { // in one kernel, and driven by the host
			d := open(t, spec)
			out := axle.While(func(c tensors) *axle.Tensor { return c[0].Min().GreaterEqual(0) }, func(c tensors) tensors {
				return tensors{c[0].Sqrt()}
			}, ramp(t, d, n))
			failure := make(chan error)
			go func() {
				_, err := axle.Read[float32](out[0])
				failure <- err
			}()
			time.Sleep(300 * time.Millisecond) // the outcome is the same if the loop has not begun
			must(t, d.Close())
			expectError(t, <-failure, axle.ErrClosed)
		}
	})
}

func TestScanOfNoTensors(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		_, stacked := axle.Scan(3, func(tensors) (next, out tensors) { return nil, tensors{axle.Full(d, axle.Int32, 2)} })
		expect[int32](t, stacked[0], 2, 2, 2)
	})
}

// A GPU may be 64 times slower at float64, so the first slice of such a loop is that much shorter.
func TestFloat64LoopsBeginWithShortSlices(t *testing.T) {
	t.Parallel()
	d := devicetest.Simulate(t, &kerneltest.Targets[0].Target)
	for dt, sliced := range map[axle.DType]bool{axle.Float32: false, axle.Float64: true} {
		const steps = 100_000
		start := axle.Full(d, dt, 0)
		d.ResetStats()
		final, _ := axle.Scan(steps, func(c tensors) (next, out tensors) { return tensors{c[0].Add(1)}, nil }, start)
		must(t, axle.Eval(t.Context(), final...))
		if got := d.Stats().Launches; got > 1 != sliced {
			t.Errorf("%v: %d launches", dt, got)
		}
		expect[int32](t, final[0].Cast(axle.Int32), steps)
	}
}
