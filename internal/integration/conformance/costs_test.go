package conformance

import (
	"testing"

	"github.com/axle/axle"
)

// filled is Full, in device memory.
func filled(d *axle.Device, v float32, shape ...int) *axle.Tensor {
	return axle.FromSlice(d, tabulate(product(shape), func(int) float32 { return v }), shape...)
}

func expectAll(t *testing.T, x *axle.Tensor, want float32) {
	t.Helper()
	expect(t, x, tabulate(x.Size(), func(int) float32 { return want })...)
}

func TestRunningSumKeepsFewTerms(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		x, w := filled(d, 1, mebibyte/4/16, 16), filled(d, 1, 16, 16)
		product := func(x *axle.Tensor, i int) *axle.Tensor { return x.MatMul(w.Add(i)).Softmax(1) } // sixteenths
		for name, add := range map[string]func(sum, x *axle.Tensor, i int) *axle.Tensor{
			"sum first":  func(sum, x *axle.Tensor, i int) *axle.Tensor { return sum.Add(product(x, i)) },
			"term first": func(sum, x *axle.Tensor, i int) *axle.Tensor { return product(x, i).Add(sum) },
			"of totals":  func(sum, x *axle.Tensor, i int) *axle.Tensor { return sum.Add(product(x, i).Mean()) },
			"of loops": func(sum, x *axle.Tensor, i int) *axle.Tensor {
				final, _ := axle.Scan(2, func(c tensors) (next, out tensors) { return list(product(c[0], 0)), nil }, x.Add(i))
				return sum.Add(final[0])
			},
		} {
			peak := func(t *testing.T, terms int, transform func(axle.Func) axle.Func) int64 {
				var y *axle.Tensor
				grown := growth(d, func() {
					y = transform(func(in ...*axle.Tensor) tensors {
						sum := in[0].Add(0)
						for i := range terms {
							scope := axle.NewScope()
							sum = scope.Keep(add(scope.Track(sum), scope.Track(in[0].Reshape(x.Shape()...)), i))
							_ = scope.Close()
						}
						return list(sum)
					})(x)[0]
					must(t, axle.Eval(t.Context(), y))
				})
				expectAll(t, y, 1+float32(terms)/16)
				closeAll(t, y)
				return grown / mebibyte
			}
			for how, transform := range map[string]func(axle.Func) axle.Func{"plain": func(f axle.Func) axle.Func { return f }, "Jit": axle.Jit} {
				t.Run(name+" "+how, func(t *testing.T) {
					if few, many := peak(t, 24, transform), peak(t, 72, transform); many > few+8 {
						t.Errorf("24 terms of 1 MiB took %d MiB, and 72 took %d", few, many)
					}
				})
			}
		}
	})
}

func TestSharedWeightHasOneGradient(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		const rows, n = 203, 512 // a gradient for each row would take 203 MiB
		x, w := filled(d, 2, rows, n), filled(d, 1, n, n)
		eachRow := func(f func(row *axle.Tensor) *axle.Tensor) *axle.Tensor {
			return axle.Map(func(in ...*axle.Tensor) tensors { return list(f(in[0])) })(x)[0]
		}
		for name, c := range map[string]struct {
			f    func(w *axle.Tensor) *axle.Tensor
			want float32
		}{
			"left of a batch":  {func(w *axle.Tensor) *axle.Tensor { return w.MatMul(x.Unsqueeze(2)) }, 2 * rows},
			"right of a batch": {func(w *axle.Tensor) *axle.Tensor { return x.Unsqueeze(1).MatMul(w.BroadcastTo(rows, n, n)) }, 2 * rows},
			"transposed batch": {func(w *axle.Tensor) *axle.Tensor {
				return w.BroadcastTo(rows, n, n).Transpose(0, 2, 1).MatMul(axle.Stack(2, x, x.Add(1)))
			}, 5 * rows},
			"Einsum": {func(w *axle.Tensor) *axle.Tensor { return axle.Einsum("ij,bj->bi", w, x) }, 2 * rows},
			"Map":    {func(w *axle.Tensor) *axle.Tensor { return eachRow(w.MatMul) }, 2 * rows},
			"Map of a Cond": {func(w *axle.Tensor) *axle.Tensor {
				return eachRow(func(row *axle.Tensor) *axle.Tensor {
					return axle.Cond(row.Sum().Greater(0), thunk(func() *axle.Tensor { return row.MatMul(w) }), thunk(row.Neg))[0]
				})
			}, 2 * rows},
			"Map of a Take": {func(w *axle.Tensor) *axle.Tensor {
				picks := axle.Arange(d, axle.Int32, n)
				return axle.Map(func(in ...*axle.Tensor) tensors { return list(w.Take(in[0], 0)) })(picks)[0]
			}, 1},
		} {
			t.Run(name, func(t *testing.T) {
				_, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor { return c.f(p[0]).Sum() }, w)
				if grown := growth(d, func() { must(t, axle.Eval(t.Context(), grads...)) }); grown > 64*mebibyte {
					t.Errorf("the gradient of a weight of 1 MiB took %d MiB", grown/mebibyte)
				}
				expectAll(t, grads[0], c.want)
			})
		}
	})
}

// The loss is the sum of w[j i] x[b j] c[i], so its gradient at [j i] is c[i] times the sum of x[: j].
func TestGradientOfATransposedBroadcast(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		const batch = 8
		x := floats(d, 1, 2, 3).BroadcastTo(batch, 3).Unsqueeze(2)
		_, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor {
			return p[0].BroadcastTo(batch, 3, 4).Transpose(0, 2, 1).MatMul(x).Squeeze(2).Mul(floats(d, 1, 10, 100, 1000)).Sum()
		}, filled(d, 1, 3, 4))
		expect[float32](t, grads[0], 8, 80, 800, 8000, 16, 160, 1600, 16000, 24, 240, 2400, 24000)
	})
}

// A step that copied the table would be too large for one kernel, and take a launch or more.
// In each case the table starts as ones, and row i becomes i+1, from the first row alone.
func TestScanUpdatesATableInPlace(t *testing.T) {
	const rows, n = 3000, 16
	row := func(table, i *axle.Tensor) *axle.Tensor { return table.SliceAt(0, i, 1).Abs() }
	increment := func(table, i *axle.Tensor) *axle.Tensor { return table.UpdateSlice(0, i.Add(1), row(table, i).Add(1)) }
	for name, c := range map[string]struct {
		step  func(table, i *axle.Tensor) *axle.Tensor
		slope float32 // of the table's sum, by an element of the first row
	}{
		"one read": {increment, rows},
		"two reads": {func(table, i *axle.Tensor) *axle.Tensor {
			return table.UpdateSlice(0, i.Add(1), row(table, i).Add(table.Take(i, 0)).Mul(0.5).Add(1))
		}, rows},
		"a fixed row": {func(table, i *axle.Tensor) *axle.Tensor {
			return table.UpdateSlice(0, i.Add(1), row(table, i).Add(table.Index(0, 0).Abs()))
		}, rows * (rows + 1) / 2},
		"captured by both branches": {func(table, i *axle.Tensor) *axle.Tensor {
			return axle.Cond(i.Less(0), thunk(func() *axle.Tensor { return table }), thunk(func() *axle.Tensor {
				return table.UpdateSlice(0, i.Add(1), table.SliceAt(0, i, 1).Add(1))
			}))[0]
		}, rows},
	} {
		t.Run(name, func(t *testing.T) {
			onCompilers(t, func(t *testing.T, d *axle.Device) {
				fill := func(table *axle.Tensor) *axle.Tensor {
					final, _ := axle.ScanRows(list(axle.Arange(d, axle.Int32, rows-1)), func(carry, i tensors) (next, out tensors) {
						return list(c.step(carry[0], i[0])), nil
					}, table)
					return final[0]
				}
				table := filled(d, 1, rows, n)
				d.ResetStats()
				expect(t, fill(table), tabulate(rows*n, func(i int) float32 { return float32(1 + i/n) })...)
				total, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor { return fill(p[0]).Sum() }, table)
				must(t, axle.Eval(t.Context(), total)) // which keeps what the gradient needs
				expect(t, grads[0], tabulate(rows*n, func(i int) float32 { return c.slope * float32(1-min(i/n, 1)) })...)
				if s := d.Stats(); s.Launches > rows/10 || s.BytesPeak > 32*4*rows*n {
					t.Errorf("%d launches and a peak of %d bytes for %d rows", s.Launches, s.BytesPeak, rows)
				}
			})
		})
	}
}

func TestGradientOfARowThatIsDoubledManyTimes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		_, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor {
			x := p[0]
			for range 40 {
				x = x.Add(x)
			}
			return x.Take(integer(d, 1), 0)
		}, filled(d, 1, 100))
		expect(t, grads[0], append([]float32{0, 1 << 40}, make([]float32, 98)...)...)
	})
}

func TestPendingResultsDoNotPinTheirBatches(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		const batches = 80
		collect := func(t *testing.T, from *axle.Device, loss axle.Func) {
			losses := tabulate(batches, func(i int) *axle.Tensor {
				batch := filled(from, float32(i), mebibyte/4)
				x := batch.To(d)
				out := loss(x)
				axle.Close(append(out[1:], batch, x)...)
				return out[0]
			})
			expect(t, axle.Stack(0, losses...), tabulate(batches, func(i int) float32 { return float32(i) })...)
			closeAll(t, losses...)
		}
		peak := func(in ...*axle.Tensor) tensors { return list(in[0].Max()) }
		plainAndJitted(t, peak, func(t *testing.T, loss axle.Func) { collect(t, d, loss) })
		t.Run("beside a large result", func(t *testing.T) {
			collect(t, d, axle.Jit(func(in ...*axle.Tensor) tensors { return list(in[0].Max(), in[0].Neg()) }))
		})
		t.Run("from another device", func(t *testing.T) { collect(t, open(t, "cpu"), axle.Jit(peak)) })
	}, axle.WithMemoryLimit(32*mebibyte))
}

func TestPackedWeightsGiveWayToOtherMemory(t *testing.T) {
	onSpecs(t, func(t *testing.T, spec string) {
		if isXLA(spec) {
			t.Skip("XLA plans its own kernels and memory")
		}
		const n = 1024 // weights of 4 MiB
		for name, c := range map[string]struct{ limit, other int }{"no room to pack": {6, 0}, "room needed later": {10, 4}} {
			t.Run(name, func(t *testing.T) {
				d := open(t, spec, axle.WithMemoryLimit(int64(c.limit)*mebibyte))
				w, x := filled(d, 1, n, n), filled(d, 2, 32, n)
				layer := axle.Jit(func(in ...*axle.Tensor) tensors { return list(in[0].MatMul(w)) })
				for call := range 24 {
					if call == 2 {
						defer ramp(t, d, c.other*mebibyte/4).Close()
					}
					y := layer(x)[0]
					expectAll(t, y, 2*n)
					closeAll(t, y)
				}
			})
		}
	})
}
