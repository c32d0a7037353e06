package conformance

import (
	"context"
	"math"
	"sync"
	"testing"

	"github.com/axle/axle"
)

func scalar(d *axle.Device, v float32) *axle.Tensor { return floats(d, v).Reshape() }

// thunk is a branch that takes no arguments.
func thunk(f func() *axle.Tensor) axle.Func {
	return func(...*axle.Tensor) tensors { return list(f()) }
}

// guards are the ways to return f() if pred holds and otherwise a value of the same type. The last two cannot run f at all.
var guards = map[string]func(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor{
	"first branch": func(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
		return axle.Cond(pred, thunk(f), thunk(func() *axle.Tensor { return otherwise }))[0]
	},
	"second branch": func(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
		return axle.Cond(pred.Not(), thunk(func() *axle.Tensor { return otherwise }), thunk(f))[0]
	},
	"Jit in a branch": func(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
		inner := axle.Jit(thunk(f))
		return axle.Cond(pred, func(...*axle.Tensor) tensors { return inner(otherwise) }, func(in ...*axle.Tensor) tensors { return in }, otherwise)[0]
	},
	"Jit that was traced before": func(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
		inner := axle.Jit(thunk(f))
		inner(otherwise)
		return axle.Cond(pred, inner, func(in ...*axle.Tensor) tensors { return in }, otherwise)[0]
	},
	"branch in a Scan": func(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
		final, _ := axle.Scan(3, func(c tensors) (next, out tensors) {
			return axle.Cond(pred, thunk(f), func(in ...*axle.Tensor) tensors { return in }, c...), nil
		}, otherwise)
		return final[0]
	},
	"branch in a Map": func(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
		return axle.Map(func(row ...*axle.Tensor) tensors {
			return axle.Cond(row[0], thunk(f), thunk(func() *axle.Tensor { return otherwise }))
		})(pred.BroadcastTo(5))[0].Index(0, 3)
	},
	"Scan of no steps": func(_, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
		final, _ := axle.Scan(0, func(tensors) (next, out tensors) { return list(f()), nil }, otherwise)
		return final[0]
	},
	"Map of no rows": func(_, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
		return otherwise.Add(axle.Map(thunk(f))(axle.Arange(otherwise.Device(), axle.Int32, 0))[0].Sum(0))
	},
}

// whileGuard is one more, which has no derivative.
func whileGuard(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor {
	return axle.While(func(c tensors) *axle.Tensor { return c[0] }, func(c tensors) tensors { return list(c[0].Not(), f()) }, pred, otherwise)[1]
}

// plainAndJitted runs a test of f as ordinary ops, and under Jit.
func plainAndJitted(t *testing.T, f axle.Func, test func(t *testing.T, f axle.Func)) {
	t.Run("plain", func(t *testing.T) { test(t, f) })
	t.Run("Jit", func(t *testing.T) { test(t, axle.Jit(f)) })
}

func TestUntakenWorkOnCapturedTensorsHasNoGradient(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for name, guard := range guards {
			sampled(t, name, func(t *testing.T) {
				plainAndJitted(t, func(in ...*axle.Tensor) tensors {
					_, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor {
						return guard(p[0].Greater(0), p[0].Neg(), p[0].Sqrt)
					}, in...)
					return grads
				}, func(t *testing.T, f axle.Func) { expect[float32](t, f(scalar(d, -4))[0], -1) })
			})
		}
	})
}

// forever never ends for an x that is not negative.
func forever(x *axle.Tensor) *axle.Tensor {
	return axle.While(func(c tensors) *axle.Tensor { return c[0].GreaterEqual(0) }, func(c tensors) tensors { return list(c[0].Add(1)) }, x)[0]
}

func TestUntakenWorkOnCapturedTensorsNeitherFailsNorHangs(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		table, seven := floats(d, 1, 2, 3), integer(d, 7)
		check := func(t *testing.T, guard func(pred, otherwise *axle.Tensor, f func() *axle.Tensor) *axle.Tensor) {
			plainAndJitted(t, func(in ...*axle.Tensor) tensors {
				return list(guard(in[0].Less(3), scalar(d, 5), func() *axle.Tensor {
					// One part uses the argument. The other uses only constants of the Jit function.
					return table.Take(in[0], 0).Add(forever(in[0].Cast(axle.Float32))).Add(table.Take(seven, 0)).Add(forever(table.Sum()))
				}))
			}, func(t *testing.T, f axle.Func) {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				y := f(seven)[0]
				must(t, axle.Eval(ctx, y))
				expect[float32](t, y, 5)
			})
		}
		for name, guard := range guards {
			sampled(t, name, func(t *testing.T) { check(t, guard) })
		}
		check(t, whileGuard)
	})
}

func TestTakenWorkOnCapturedTensorsCounts(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, name := range []string{"first branch", "Jit in a branch", "Jit that was traced before", "branch in a Scan", "branch in a Map"} {
			sampled(t, name, func(t *testing.T) {
				value, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor {
					return guards[name](p[0].Greater(0), p[0].Neg(), p[0].Square)
				}, scalar(d, 3))
				expect[float32](t, value, 9)
				expect[float32](t, grads[0], 6)
				bad := guards[name](value.Greater(0), value, func() *axle.Tensor { return floats(d, 1, 2).Take(integer(d, 7), 0) })
				expectError(t, readError(t, bad), axle.ErrIndex, "index 7")
			})
		}
	})
}

// A pending graph this long would be evaluated unasked, were it not in a branch.
func TestLongUntakenBranchLaunchesNothing(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		x, step := ramp(t, d, 300_000), axle.Jit(func(in ...*axle.Tensor) tensors { return list(in[0].Sub(in[0].Mean())) })
		d.ResetStats()
		y := axle.Cond(integer(d, 1).Equal(0), thunk(func() *axle.Tensor {
			y := x
			for range 20 {
				y = step(y)[0]
			}
			return y.Sum()
		}), thunk(func() *axle.Tensor { return scalar(d, 2) }))[0]
		expect[float32](t, y, 2)
		if got := d.Stats().Launches; got > 3 {
			t.Errorf("%d launches for a branch that was not taken", got)
		}
	})
}

// While one goroutine traces a branch, another's backlog is put off. Catching up on it must not take in a later branch.
func TestBacklogThatWasPutOffStaysOutOfABranch(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		five := thunk(func() *axle.Tensor { return scalar(d, 5) })
		table, rotate := floats(d, 1, 2, 3), axle.FromSlice(d, []int32{1, 2, 0})
		axle.Cond(integer(d, 1).Equal(0), thunk(func() *axle.Tensor {
			var other sync.WaitGroup
			other.Go(func() {
				for range 22 {
					table = table.Take(rotate, 0)
				}
			})
			other.Wait()
			return scalar(d, 0)
		}), five)
		seven := integer(d, 7)
		expect[float32](t, axle.Cond(seven.Less(3), thunk(func() *axle.Tensor { return table.Take(seven, 0) }), five)[0], 5)
		expect[float32](t, table, 2, 3, 1)
	})
}

func TestUntakenPaddingTakesNoMemory(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		row := filled(d, 1, 1, 1024)
		step := func(c ...*axle.Tensor) tensors {
			padded := thunk(func() *axle.Tensor { return row.Pad(0, 0, 20_000, 0).Mul(c[0]).Sum() }) // 78 MiB
			return axle.Cond(c[0].Less(0), padded, thunk(func() *axle.Tensor { return c[0].Add(1) }))
		}
		expect[float32](t, axle.Jit(step)(scalar(d, 1))[0], 2)
		final, _ := axle.Scan(3, func(c tensors) (next, out tensors) { return step(c...), nil }, scalar(d, 1))
		expect[float32](t, final[0], 4)
	}, axle.WithMemoryLimit(32*mebibyte))
}

func TestLoopsDoNotRepeatWorkOnCapturedTensors(t *testing.T) {
	onCompilers(t, func(t *testing.T, d *axle.Device) {
		const n, steps = 200, 50
		w := axle.Full(d, axle.Float32, 1, n, n).Add(floats(d, 0))
		d.ResetStats()
		// With the product inside, the loop would be too large for one kernel, and launch it at each step.
		y := axle.While(func(c tensors) *axle.Tensor { return c[0].Less(n * steps) }, func(c tensors) tensors {
			return list(c[0].Add(w.MatMul(w).Max()))
		}, scalar(d, 0))[0]
		expect[float32](t, y, n*steps)
		if got := d.Stats().Launches; got >= steps/2 {
			t.Errorf("%d launches for %d steps", got, steps)
		}
	})
}

func TestMapUpdatesItsRowsInsideOtherControl(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		zero := axle.Full(d, axle.Float32, 0, 1)
		strike := axle.Map(func(row ...*axle.Tensor) tensors { return list(row[0].UpdateSlice(0, row[1], zero)) })
		step := func(c tensors) tensors {
			return axle.Cond(c[0].Max().Greater(2), strike, func(in ...*axle.Tensor) tensors { return in[:1] }, c[0], c[0].ArgMax(1))
		}
		x := list(floats(d, 1, 4, 3, 2, 7, 5).Reshape(2, 3))
		expect[float32](t, step(x)[0], 1, 0, 3, 2, 0, 5)
		scanned, _ := axle.Scan(4, func(c tensors) (next, out tensors) { return step(c), nil }, x...)
		expect[float32](t, scanned[0], 1, 0, 0, 2, 0, 0)
		expect[float32](t, axle.While(func(c tensors) *axle.Tensor { return c[0].Max().Greater(2) }, step, x...)[0], 1, 0, 0, 2, 0, 0)
	})
}

func TestWhileIgnoresAProductThatFeedsAnUnusedResult(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		for _, weight := range []float32{0, 1} {
			w := axle.FromSlice(d, tabulate(48*8, func(int) float32 { return weight }), 48, 8)
			both := axle.Map(func(row ...*axle.Tensor) tensors { return list(row[1].Add(2), row[0].Exp()) })
			y := axle.While(func(c tensors) *axle.Tensor { return c[0].Sum().Less(48 * 14) },
				func(c tensors) tensors { return both(c[0].MatMul(w), c[0])[:1] }, axle.FromSlice(d, make([]float32, 48), 1, 48))[0]
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			must(t, axle.Eval(ctx, y))
			cancel()
			expect(t, y, tabulate(48, func(int) float32 { return 14 })...)
		}
	})
}

// A state that cannot be reached has only terms of log 0.
func TestLogSumExpOfInfinities(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		inf := float32(math.Inf(1))
		terms := floats(d, -inf, -inf, -inf, 0).Reshape(2, 2)
		loss, grads := axle.Grad(func(p ...*axle.Tensor) *axle.Tensor { return p[0].LogSumExp(1).LogSumExp() }, terms)
		expect[float32](t, loss, 0)
		expect[float32](t, grads[0], 0, 0, 0, 1)
		expect(t, floats(d, -inf, -inf, inf, 1, inf, inf).Reshape(3, 2).LogSumExp(1), -inf, inf, inf)
	})
}
