package conformance

import (
	"runtime"
	"testing"

	"github.com/axle/axle"
)

func TestPromise7CloseLeavesDerivedTensorsUsable(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		x := ramp(t, d, 3)
		view, pending := x.Reshape(3, 1), x.Neg()
		closeAll(t, x, x)
		expectError(t, readError(t, x), axle.ErrClosed)
		expectError(t, x.Neg().Err(), axle.ErrClosed)
		expect[float32](t, view, 0, 1, 2)
		closeAll(t, view)
		expect[float32](t, pending, 0, -1, -2)
		unread := pending.Abs()
		closeAll(t, pending, unread)
		expectLive(t, d, 0)
	})
}

// The handles inside a composite op or a transform are nobody's to close, so they must hold nothing.
func TestPromise7CloseFreesAtOnce(t *testing.T) {
	type tensor = *axle.Tensor
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		for name, op := range map[string]func(x, at tensor) tensor{
			"Softmax":   func(x, _ tensor) tensor { return x.Softmax(0) },
			"LogSumExp": func(x, _ tensor) tensor { return x.LogSumExp() },
			"Mean":      func(x, _ tensor) tensor { return x.Mean() },
			"ArgMax":    func(x, _ tensor) tensor { return x.ArgMax(0) },
			"Stack":     func(x, _ tensor) tensor { return axle.Stack(0, x, x) },
			"MatMul":    func(x, _ tensor) tensor { return x.MatMul(x) },
			"Take":      func(x, at tensor) tensor { return x.Take(at, 0) },
			"a failure": func(x, at tensor) tensor { return x.Add(at) },
			"Grad": func(x, _ tensor) tensor {
				value, grads := axle.Grad(func(in ...tensor) tensor { return in[0].Mul(x).Sum() }, x)
				closeAll(t, value)
				return grads[0]
			},
			"Jit": func(x, _ tensor) tensor {
				return axle.Jit(func(in ...tensor) []tensor { return list(in[0].Neg().Abs()) })(x)[0]
			},
		} {
			t.Run(name, func(t *testing.T) {
				collectUntil(t, d, 0)
				for _, evaluate := range []bool{false, true} {
					x, at := ramp(t, d, 3), axle.FromSlice(d, []int32{1})
					y := op(x, at)
					if evaluate && y.Err() == nil && !testing.Short() {
						must(t, readError(t, y))
					}
					closeAll(t, x, at, y)
					expectLive(t, d, 0)
				}
			})
		}
	})
}

func TestPromise7ScopeClosesWhatIsDerived(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		weights, scope := ramp(t, d, 3), axle.NewScope()
		x := scope.Track(floats(d, 1, 1, 1))
		sum := weights.Add(x)
		doubled := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Add(in[0])) })(sum)[0]
		slope := gradient(x, (*axle.Tensor).Square)
		kept := scope.Keep(doubled.Neg())
		must(t, axle.Eval(t.Context(), sum))
		must(t, scope.Close())
		must(t, scope.Close())
		for _, y := range list(x, sum, doubled, slope) {
			expectError(t, readError(t, y), axle.ErrClosed)
		}
		expect[float32](t, kept, -2, -4, -6)
		expect[float32](t, weights, 0, 1, 2)
		closeAll(t, kept, weights)
		expectLive(t, d, 0)
	})
}

func TestPromise7ResultsJoinTheYoungestScope(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		old, young := axle.NewScope(), axle.NewScope()
		x, y := old.Track(floats(d, 1)), young.Track(floats(d, 2))
		first, second, alone := x.Add(y), y.Add(x), x.Neg()
		must(t, young.Close())
		expectError(t, readError(t, first), axle.ErrClosed)
		expectError(t, readError(t, second), axle.ErrClosed)
		expect[float32](t, alone, -1)
		must(t, old.Close())
		expectError(t, readError(t, alone), axle.ErrClosed)
	})
}

func TestPromise7ScopesOwnHandlesNotNodes(t *testing.T) {
	onDevices(t, func(t *testing.T, d *axle.Device) {
		weights := ramp(t, d, 3)
		one, other := axle.NewScope(), axle.NewScope()
		a, b := one.Track(weights.Neg()), other.Track(weights.Neg())
		view, borrowed := one.Track(weights.Reshape(3)), a.Add(b)
		must(t, axle.Eval(t.Context(), a, b, view))
		must(t, one.Close())
		expect[float32](t, b, 0, -1, -2)
		expect[float32](t, borrowed, 0, -2, -4)
		must(t, other.Close())
		expect[float32](t, weights, 0, 1, 2)
	})
}

func TestPromise7TheCollectorFreesDroppedTensors(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		kept := func() *axle.Tensor {
			x, captured := ramp(t, d, 3), ramp(t, d, 3)
			f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Add(captured)) })
			must(t, axle.Eval(t.Context(), f(x)[0], axle.NewScope().Track(ramp(t, d, 3)).Neg()))
			return x.Neg()
		}()
		collectUntil(t, d, 1)
		expect[float32](t, kept, 0, -1, -2)
		collectUntil(t, d, 0)
	})
}

func TestPromise7ClosingADeviceClosesItsTensors(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		scope, other := axle.NewScope(), open(t, "cpu:portable")
		f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Neg()) })
		x := scope.Track(ramp(t, d, 3))
		pending, called, moved := x.Neg(), f(x)[0], x.To(other)
		must(t, axle.Eval(t.Context(), called, moved))
		must(t, d.Close())
		must(t, d.Close())
		for _, y := range list(x, pending, called, f(x)[0], floats(d, 1), axle.Full(d, axle.Int8, 1), moved.To(d)) {
			expectError(t, readError(t, y), axle.ErrClosed)
		}
		expect[float32](t, moved, 0, 1, 2)
		d.Trim()
		d.ResetStats()
		closeAll(t, pending)
		must(t, scope.Close())
		expectLive(t, d, 0)
		runtime.GC()
	})
}

// Each buffer is freed, and another filled, while the work that reads it may still be queued.
func TestPromise7QueuedWorkKeepsItsMemory(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const n, count = 1 << 14, 40
		peak := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Max().Add(in[0].Min())) })
		atOnce(4, func(id int) {
			results := tabulate(count, func(i int) *axle.Tensor {
				x := axle.FromSlice(d, tabulate(n, func(int) int32 { return int32(id*count + i) }))
				defer closeAll(t, x)
				return peak(x)[0]
			})
			for i, y := range results {
				expect(t, y, int32(2*(id*count+i)))
			}
		})
	})
}

func TestTransferFromAClosedDeviceSaysWhich(t *testing.T) {
	from, to := open(t, "cpu:portable"), open(t, "cpu")
	moved := floats(from, 1).To(to)
	must(t, from.Close())
	expectError(t, readError(t, moved), axle.ErrClosed, "cpu:portable")
}
