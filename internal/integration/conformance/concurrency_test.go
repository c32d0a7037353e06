package conformance

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axle/axle"
)

// atOnce starts n calls of f together, and waits for them.
func atOnce(n int, f func(i int)) {
	var group sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		group.Go(func() {
			<-start
			f(i)
		})
	}
	close(start)
	group.Wait()
}

func TestPromise6HundredConcurrentGoroutines(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const n = 8
		rounds := 10
		if testing.Short() {
			rounds = 3
		}
		weights := axle.Full(d, axle.Float32, 2, n, n)
		layer := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].MatMul(in[1]).Add(in[0])) })
		atOnce(100, func(id int) {
			for round := range rounds {
				v := float32(id*rounds + round)
				scope := axle.NewScope()
				x := scope.Track(axle.FromSlice(d, tabulate(n*n, func(int) float32 { return v }), n, n))
				expect(t, x.Mul(weights).Sum(), 2*v*n*n)
				expect(t, layer(x, weights)[0].Max(), 2*v*n+v)
				expect(t, gradient(x, (*axle.Tensor).Square).Min(), 2*v)
				x.Neg() // never read
				if id%25 == 0 {
					d.Trim()
					d.ResetStats()
				}
				if err := scope.Close(); err != nil {
					t.Error(err)
				}
			}
		})
		closeAll(t, weights)
		expectLive(t, d, 0)
	})
}

func TestPromise6ConcurrentReadersEvaluateOnce(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		x := ramp(t, d, 3)
		for i := range 20 {
			y, v := x.Add(i+2), float32(i+2)
			d.ResetStats()
			atOnce(16, func(int) { expect(t, y, v, v+1, v+2) })
			if n := d.Stats().Launches; n != 1 {
				t.Fatalf("16 readers of one op made %d launches", n)
			}
		}
	})
}

// Readers enter one graph at different nodes and in different orders, while its handles close.
func TestPromise6ConcurrentReadersOfOneGraph(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		for range 30 {
			x := ramp(t, d, 3)
			middle := x.Add(2)
			left, right := middle.Mul(3), middle.Neg()
			top := left.Add(right)
			atOnce(6, func(i int) {
				switch i {
				case 0:
					expect[float32](t, left, 6, 9, 12)
				case 1:
					expect[float32](t, right, -2, -3, -4)
				case 2:
					expect[float32](t, top, 4, 6, 8)
				case 3:
					closeAll(t, x, middle)
				default:
					if err := axle.Eval(t.Context(), list(left, right)[i%2], list(right, left)[i%2]); err != nil {
						t.Error(err)
					}
				}
			})
			closeAll(t, left, right, top)
		}
		expectLive(t, d, 0)
	})
}

func TestPromise6ConcurrentCancellationIsTheCallersOwn(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		const n = 96
		for i := range 20 {
			x := axle.FromSlice(d, tabulate(n*n, func(int) float32 { return 1 }), n, n)
			y := x.MatMul(x).MatMul(x).Max()
			closeAll(t, x)
			atOnce(4, func(id int) {
				if id == i%4 {
					expect[float32](t, y, n*n)
					return
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*id)*10*time.Microsecond)
				defer cancel()
				if _, err := axle.Fetch(ctx, y); err != nil && !errors.Is(err, context.DeadlineExceeded) {
					t.Error(err)
				}
			})
		}
	})
}

// rightOrClosed checks a read that races with a Close, and reports whether it succeeded.
func rightOrClosed(t *testing.T, x *axle.Tensor, want float32) bool {
	got, err := axle.Item[float32](x)
	if err == nil && got != want || err != nil && !errors.Is(err, axle.ErrClosed) {
		t.Errorf("got %v, %v, want %v or ErrClosed", got, err, want)
	}
	return err == nil
}

func TestPromise6ConcurrentCloseOfATensor(t *testing.T) {
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		for i := range 200 {
			scope, v := axle.NewScope(), float32(i)
			x := scope.Track(floats(d, v))
			y := x.Add(2)
			atOnce(6, func(id int) {
				for range (id + i) % 3 {
					runtime.Gosched()
				}
				switch id {
				case 0:
					rightOrClosed(t, y, v+2)
				case 1:
					z := x.Add(3)
					rightOrClosed(t, z, v+3)
					closeAll(t, z)
				case 2:
					rightOrClosed(t, x, v)
				case 3:
					if err := scope.Close(); err != nil {
						t.Error(err)
					}
				default:
					closeAll(t, x, y)
				}
			})
		}
		expectLive(t, d, 0)
	})
}

func TestPromise6ConcurrentCloseOfADevice(t *testing.T) {
	onSpecs(t, func(t *testing.T, spec string) {
		for reads := range 3 {
			d := open(t, spec)
			f := axle.Jit(func(in ...*axle.Tensor) []*axle.Tensor { return list(in[0].Neg()) })
			atOnce(8, func(id int) {
				for i := 0; id > 1 || i < reads*reads; i++ {
					if v := float32(i); !rightOrClosed(t, f(floats(d, v))[0].Add(2), 2-v) {
						return
					}
					runtime.Gosched()
				}
				if err := d.Close(); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

// Goroutines derive from, replace, close and read one another's tensors, so that memory is lent
// while others may still want it, and evaluations are abandoned while others wait for them.
func TestPromise6ConcurrentLendingClosingAndCancelling(t *testing.T) {
	type known struct {
		*axle.Tensor
		value float32
	}
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		step := axle.Jit(func(in ...*axle.Tensor) tensors { return list(in[0].Add(1), in[0].Neg()) })
		var shared [4]atomic.Pointer[known]
		for i := range shared {
			shared[i].Store(&known{floats(d, 0), 0})
		}
		atOnce(8, func(id int) {
			r := rand.New(rand.NewPCG(uint64(id), 0))
			for range 100 {
				place := &shared[r.IntN(len(shared))]
				x := place.Load()
				var next *axle.Tensor
				switch r.IntN(4) {
				case 0:
					next = x.Add(1)
				case 1:
					out := step(x.Tensor)
					next = out[0]
					_ = out[1].Close()
				case 2:
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(r.IntN(50))*time.Microsecond)
					_ = axle.Eval(ctx, x.Tensor) // the next read of it is what is checked
					cancel()
					continue
				default:
					rightOrClosed(t, x.Tensor, x.value)
					continue
				}
				if next.Err() == nil && place.CompareAndSwap(x, &known{next, x.value + 1}) {
					next = x.Tensor
				}
				_ = next.Close()
				runtime.Gosched()
			}
		})
		for i := range shared {
			x := shared[i].Load()
			expect(t, x.Tensor, x.value)
			closeAll(t, x.Tensor)
		}
		collectUntil(t, d, 0)
	})
}

// Each goroutine has an argument of its own, so they meet only in what their functions capture.
func TestPromise6ConcurrentTransformsCaptureOneTensor(t *testing.T) {
	type tensors = []*axle.Tensor
	same := func(in ...*axle.Tensor) tensors { return in }
	transforms := map[string]func(x, three *axle.Tensor) *axle.Tensor{ // each makes 3 of an x that is 1
		"Grad": func(x, three *axle.Tensor) *axle.Tensor {
			return gradient(x, func(x *axle.Tensor) *axle.Tensor { return x.Mul(three) })
		},
		"Scan": func(x, three *axle.Tensor) *axle.Tensor {
			final, _ := axle.Scan(1, func(c tensors) (_, _ tensors) { return list(c[0].Mul(three)), nil }, x)
			return final[0]
		},
		"Map": func(x, three *axle.Tensor) *axle.Tensor {
			return axle.Map(func(in ...*axle.Tensor) tensors { return list(in[0].Mul(three)) })(x.Reshape(1))[0]
		},
		"While's test": func(x, three *axle.Tensor) *axle.Tensor {
			return axle.While(func(c tensors) *axle.Tensor { return c[0].Less(three) }, func(c tensors) tensors { return list(c[0].Add(1)) }, x)[0]
		},
		"Cond's second branch": func(x, three *axle.Tensor) *axle.Tensor {
			return axle.Cond(x.Less(0), same, func(in ...*axle.Tensor) tensors { return list(in[0].Mul(three)) }, x)[0]
		},
	}
	onOwnDevices(t, func(t *testing.T, d *axle.Device) {
		for name, transform := range transforms {
			t.Run(name, func(t *testing.T) {
				three := axle.FromSlice(d, []float32{3}).Reshape()
				atOnce(8, func(int) {
					for range 4 {
						scope := axle.NewScope()
						expect[float32](t, transform(scope.Track(axle.FromSlice(d, []float32{1})).Reshape(), three), 3)
						if err := scope.Close(); err != nil {
							t.Error(err)
						}
					}
				})
				closeAll(t, three)
			})
		}
	})
}
