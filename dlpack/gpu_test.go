package dlpack_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/device/cuda/cu"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/gputest"
)

func TestConcurrentStreamsOnAStandIn(t *testing.T) { gputest.OnStandIn(t, "OnAGPU$", "") }

var gpu = gputest.GPU

func onGPU(values []float32, s dlpack.Stream) *dlpack.Array {
	host := expect.Must(dlpack.Wrap(values, layout{Shape: []int{len(values)}}))
	defer host.Close()
	return expect.Must(host.To(gpu, s))
}

func fetched(a *dlpack.Array) []float32 {
	host := expect.Must(a.To(dlpack.Host, a.Stream()))
	defer host.Close()
	return elements(host)
}

// asForeign returns a's memory as another library's, and the count of its releases.
func asForeign(t *testing.T, a *dlpack.Array) (*dlpack.Array, *atomic.Int32) {
	releases := new(atomic.Int32)
	wrapped := expect.Must(dlpack.WrapPointer(a.Address(), gpu, a.DType(), layout{Shape: a.Shape()}, func() {
		releases.Add(1)
		a.Close()
	}))
	expect.OK(t, wrapped.UseOn(a.Stream()))
	return wrapped, releases
}

// start queues the work of a tensor, and does not wait.
func start(t *testing.T, x *axle.Tensor, s dlpack.Stream) *dlpack.Array {
	return expect.Must(dlpack.FromTensorOn(t.Context(), x, s))
}

func noTransfers(t testing.TB, d *axle.Device) {
	t.Helper()
	if s := d.Stats(); s.Uploads+s.Downloads != 0 {
		t.Errorf("%v has made %d uploads and %d downloads", d, s.Uploads, s.Downloads)
	}
}

func warmUp(t *testing.T, d *axle.Device, n int) {
	for range 3 {
		x := axle.FromSlice(d, counting(n))
		y := gputest.Compute(x)
		expect.Same(t, devicetest.Read[float32](t, y), counting(n))
		axle.Close(x, y)
	}
	d.ResetStats()
}

func TestASlowProducerOnAGPU(t *testing.T) {
	const n = 4096
	d := devicetest.Open(t, "cuda")
	warmUp(t, d, n)
	consumer := gputest.NewStream(t)
	for _, producer := range []dlpack.Stream{dlpack.DefaultStream, gputest.NewStream(t)} {
		source, result := onGPU(counting(n), producer), expect.Must(dlpack.NewOn(gpu, consumer, f32, n))
		a, releases := asForeign(t, expect.Must(dlpack.NewLikeOn(source, producer)))
		open := gputest.Gate(t, producer)
		expect.OK(t, a.CopyFrom(source))

		x := dlpack.ToTensor(d, a)
		y := gputest.Compute(x)
		same, out := start(t, x, consumer), start(t, y, consumer)
		expect.Same(t, []any{same.Address(), same.Device(), same.ReadOnly(), out.Stream()}, []any{a.Address(), gpu, true, consumer})
		expect.OK(t, result.CopyFrom(out))
		for _, c := range []interface{ Close() error }{source, a, x, y, same, out} {
			expect.OK(t, c.Close())
		}
		expect.Same(t, releases.Load(), 0)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		expect.Error(t, result.Wait(cancelled), context.Canceled)

		open()
		expect.OK(t, result.Wait(t.Context()))
		expect.Same(t, fetched(result), counting(n))
		gputest.Settle(t)
		expect.Same(t, releases.Load(), 1)
		result.Close()
	}
	noTransfers(t, d)
}

func TestASlowConsumerOnAGPU(t *testing.T) {
	const n = 4096
	d := devicetest.Open(t, "cuda")
	warmUp(t, d, n)
	first, second := gputest.NewStream(t), gputest.NewStream(t)
	for _, slow := range []dlpack.Stream{first, second} {
		x, result := axle.FromSlice(d, counting(n)), expect.Must(dlpack.NewOn(gpu, slow, f32, n))
		a := start(t, x, first)
		open := gputest.Gate(t, slow)
		expect.OK(t, result.CopyFromOn(a, slow))
		a.Close()

		// x is now fit to be donated, and then to be reused.
		y := gputest.Compute(x)
		x.Close()
		differs := func(other *axle.Tensor) bool {
			b := start(t, other, first)
			defer b.Close()
			return b.Address() != a.Address()
		}
		expect.Same(t, differs(y), !gputest.StandIn())
		y.Close()
		var others []*axle.Tensor
		for i := range 4 {
			others = append(others, axle.FromSlice(d, make([]float32, n)))
			expect.Same(t, differs(others[i]), true)
		}
		axle.Close(others...)
		open()
		expect.Same(t, fetched(result), counting(n))
		result.Close()
	}
}

func TestAnImportWaitsForTheDevicesWorkOnAGPU(t *testing.T) {
	d, idle, slow := devicetest.Open(t, "cuda"), gputest.NewStream(t), gputest.NewStream(t)
	a, releases := asForeign(t, onGPU(counting(8), idle))
	late := onGPU(counting(8), slow)
	open := gputest.Gate(t, slow)
	axle.Close(dlpack.ToTensor(d, late), dlpack.ToTensor(d, a))
	expect.OK(t, errors.Join(a.Close(), late.Close()))
	expect.Same(t, releases.Load(), 0)
	open()
	gputest.Settle(t)
	expect.Same(t, releases.Load(), 1)
}

// A deleter may block, as Python's do while the caller has the interpreter's lock.
func TestASlowDeleterDoesNotHoldUpWaitOnAGPU(t *testing.T) {
	s, entered, finish := gputest.NewStream(t), make(chan struct{}), make(chan struct{})
	defer close(finish)
	a := onGPU(counting(8), s)
	defer a.Close()
	foreign := expect.Must(dlpack.WrapPointer(a.Address(), gpu, f32, layout{Shape: []int{8}}, func() {
		close(entered)
		<-finish
	}))
	expect.OK(t, foreign.UseOn(s))
	open := gputest.Gate(t, s)
	foreign.Close()
	open()
	<-entered

	time.AfterFunc(20*time.Millisecond, gputest.Gate(t, s))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	expect.OK(t, a.Wait(ctx))
}

func TestImportsOnAGPU(t *testing.T) {
	d, s := devicetest.Open(t, "cuda"), gputest.NewStream(t)
	source, late := onGPU(counting(8), s), expect.Must(dlpack.NewOn(gpu, s, f32, 8))
	open := gputest.Gate(t, s)
	expect.OK(t, late.CopyFrom(source))
	a := expect.Must(dlpack.ImportOn(expect.Must(late.Export()), s))
	x := dlpack.ToTensor(d, a)
	copied := expect.Must(start(t, x, 0).Clone())
	refused := expect.Must(late.Export())
	exports := dlpack.Live().Exports
	expect.Error(t, expect.Failure(dlpack.ImportOn(refused, ^dlpack.Stream(0))), axle.ErrUnsupported, "stream -1")
	expect.Same(t, dlpack.Live().Exports < exports, true)
	open()
	expect.Same(t, fetched(copied), counting(8))
	_ = errors.Join(source.Close(), late.Close(), a.Close(), x.Close(), copied.Close())
}

func TestAFullDeviceWaitsForItsLoansOnAGPU(t *testing.T) {
	const n = 1 << 12
	d, s := devicetest.Open(t, "cuda", axle.WithMemoryLimit(6*n)), gputest.NewStream(t)
	x := axle.FromSlice(d, counting(n))
	a := start(t, x, s)
	open := gputest.Gate(t, s)
	a.Close()
	x.Close()
	time.AfterFunc(300*time.Millisecond, open) // by when an allocation that did not wait has failed
	expect.Same(t, devicetest.Read[float32](t, axle.FromSlice(d, counting(n))), counting(n))
}

func TestSharedMemoryOutlastsTheDeviceOnAGPU(t *testing.T) {
	d, s := devicetest.Open(t, "cuda"), gputest.NewStream(t)
	lentOn, lentOnReleases := asForeign(t, onGPU(counting(20), s))
	kept, keptReleases := asForeign(t, onGPU(counting(20), s))
	x, y := dlpack.ToTensor(d, lentOn), dlpack.ToTensor(d, kept)
	arrays := []*dlpack.Array{start(t, x, s), start(t, axle.FromSlice(d, counting(20)), s)}
	lentOn.Close()
	kept.Close()
	expect.OK(t, d.Close())
	expect.Error(t, y.Err(), axle.ErrClosed)
	gputest.Settle(t)
	expect.Same(t, []int32{lentOnReleases.Load(), keptReleases.Load()}, []int32{0, 1})
	for _, a := range arrays {
		expect.Same(t, fetched(a), counting(20))
		expect.Same(t, expect.Must(dlpack.Values[float32](expect.Must(a.Slice(0, 5, 20)))), counting(20)[5:])
		expect.Error(t, dlpack.Set[float32](a, 1, 0), dlpack.ErrReadOnly)
		expect.Error(t, a.CopyFromBytes(make([]byte, 80)), dlpack.ErrReadOnly)
		a.Close()
	}
}

func TestTensorsOfAnyArrayOnAGPU(t *testing.T) {
	gputest.Context(t)
	whole := onGPU(counting(12), gputest.NewStream(t))
	defer whole.Close()
	for _, d := range []*axle.Device{devicetest.Open(t, "cuda"), devicetest.Open(t, "cpu")} {
		for _, c := range []struct {
			layout layout
			want   []float32
		}{
			{layout{Shape: []int{4, 3}, Strides: []int{1, 4}}, []float32{0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11}},
			{layout{Shape: []int{3}, Strides: []int{-4}, Offset: 36}, []float32{9, 5, 1}},
			{layout{Shape: []int{2, 2}, Strides: []int{0, 1}}, []float32{0, 1, 0, 1}},
			{layout{Shape: []int{2}, Offset: 4}, []float32{1, 2}},
			{layout{Shape: []int{}}, []float32{0}},
			{layout{Shape: []int{0, 4}}, nil},
		} {
			view := expect.Must(whole.View(f32, c.layout))
			d.ResetStats()
			x := dlpack.ToTensor(d, view)
			if dlpack.DeviceOf(d) == gpu && c.want != nil {
				noTransfers(t, d)
			}
			expect.Same(t, slices.Equal(x.Shape(), c.layout.Shape) && slices.Equal(devicetest.Read[float32](t, x), c.want), true)
			back := start(t, x, 0)
			expect.Same(t, slices.Equal(fetched(back), c.want), true)
			_ = errors.Join(view.Close(), x.Close(), back.Close())
		}
	}
}

// Each copy is made between views of bytes on the host, and again between the same views with either or both on the GPU.
func TestCopiesOfAnyLayoutOnAGPU(t *testing.T) {
	const room = 1 << 13
	rng, streams := rand.New(rand.NewPCG(17, 1)), []dlpack.Stream{0, 1, gputest.NewStream(t)}
	u8, i4 := dlpack.TypeOf(axle.Uint8), dlpack.TypeOf(axle.Int4)
	types := []dlpack.DataType{u8, i4, dlpack.TypeOf(axle.Float16), f32, dlpack.TypeOf(axle.Int64), {Code: f32.Code, Bits: 32, Lanes: 3}}
	for trial := range 120 {
		dt, shape := types[trial%len(types)], make([]int, rng.IntN(3))
		for i := range shape {
			shape[i] = 1 + rng.IntN(7)
		}
		pick := func() layout {
			l, step := layout{Shape: shape, Offset: room/2 + rng.IntN(3)*(1+7*rng.IntN(2))}, 1
			if dt != i4 && rng.IntN(3) > 0 {
				l.Strides = make([]int, len(shape))
				for _, axis := range rng.Perm(len(shape)) {
					step *= 1 + rng.IntN(2)
					l.Strides[axis], step = step*(1-2*rng.IntN(2)), step*shape[axis]
				}
			}
			return l
		}
		to, from, overlap, s := pick(), pick(), rng.IntN(3) == 0, streams[rng.IntN(3)]
		initial := make([]byte, 2*room)
		_, _ = rand.NewChaCha8([32]byte{byte(trial)}).Read(initial)
		copied := func(dstOn, srcOn dlpack.Device) []byte {
			dst, src := expect.Must(dlpack.NewOn(dstOn, 0, u8, room)), expect.Must(dlpack.NewOn(srcOn, s, u8, room))
			expect.OK(t, errors.Join(dst.CopyFromBytes(initial[:room]), src.CopyFromBytes(initial[room:])))
			views := []*dlpack.Array{expect.Must(dst.View(dt, to)), expect.Must(map[bool]*dlpack.Array{true: dst, false: src}[overlap].View(dt, from))}
			result := make([]byte, room)
			expect.OK(t, errors.Join(views[0].CopyFromOn(views[1], s), dst.CopyToBytes(result)))
			_ = errors.Join(dst.Close(), src.Close(), views[0].Close(), views[1].Close())
			return result
		}
		want := copied(dlpack.Host, dlpack.Host)
		for _, on := range [][2]dlpack.Device{{gpu, gpu}, {gpu, dlpack.Host}, {dlpack.Host, gpu}} {
			if !slices.Equal(copied(on[0], on[1]), want) {
				t.Errorf("%v from %+v on %v to %+v on %v, overlapping: %v", dt, from, on[1], to, on[0], overlap)
			}
		}
	}
}

func TestNewArraysOnAGPU(t *testing.T) {
	s := gputest.NewStream(t)
	a := expect.Must(dlpack.NewOn(gpu, s, f32, 3, 100))
	like, clone := expect.Must(dlpack.NewLikeOn(a, 1)), expect.Must(a.Clone())
	expect.Same(t, []any{like.Device(), like.Shape(), like.Stream(), like.Address() % dlpack.Alignment}, []any{gpu, a.Shape(), dlpack.DefaultStream, uintptr(0)})
	expect.Same(t, []any{clone.Device(), clone.Stream(), fetched(clone)}, []any{gpu, s, make([]float32, 300)})
	expect.Same(t, expect.Must(dlpack.NewLike(a)).Device(), dlpack.Host)
	expect.Error(t, expect.Failure(dlpack.NewOn(gpu, s, f32, 1<<44)), axle.ErrOutOfMemory, "70368744177664 bytes")
	expect.Error(t, expect.Failure(dlpack.NewOn(dlpack.Device{Type: dlpack.CUDA, ID: 99}, 0, f32, 1)), axle.ErrUnavailable, "no cuda:99")
	_ = errors.Join(a.Close(), like.Close(), clone.Close())
}

func TestToSharesMemoryOnAGPU(t *testing.T) {
	first, second := devicetest.Open(t, "cuda"), devicetest.Open(t, "cuda")
	x := axle.FromSlice(first, counting(100))
	y := x.To(second)
	expect.Same(t, start(t, y, 0).Address(), start(t, x, 0).Address())
	noTransfers(t, second)
	expect.OK(t, first.Close())
	expect.Same(t, devicetest.Read[float32](t, y), counting(100))
}

func TestConcurrentExchangesOnAGPU(t *testing.T) {
	d := devicetest.Open(t, "cuda")
	var wg sync.WaitGroup
	for g := range 8 {
		s := gputest.NewStream(t)
		wg.Go(func() {
			for i := range 40 {
				want := counting(300 + g + i)[g+i:]
				x := axle.FromSlice(d, want)
				y := gputest.Compute(x)
				a := start(t, y, s)
				c := expect.Must(a.Clone())
				z := dlpack.ToTensor(d, c)
				_ = errors.Join(x.Close(), y.Close(), a.Close(), c.Close())
				expect.Same(t, expect.Must(axle.Read[float32](z)), want)
				z.Close()
			}
		})
	}
	wg.Wait()
	expect.Same(t, d.Stats().BuffersLive, 0)
}

// A failure that does not poison the context is reported, and leaves the device working and nothing unreleased.
func TestEachCallOfAnExchangeFailsOnAGPU(t *testing.T) {
	d, s := devicetest.Open(t, "cuda"), gputest.NewStream(t)
	driver := expect.Must(cu.Load())
	for _, failing := range []string{"cuStreamQuery", "cuEventRecord", "cuStreamWaitEvent", "cuMemsetD8Async", "cuMemcpyDtoDAsync_v2"} {
		a, releases := asForeign(t, onGPU(counting(16), s))
		open := gputest.Gate(t, s)
		driver.Faults.Store(new(func(name string) cu.Code {
			const invalidHandle = 400
			return map[bool]cu.Code{true: invalidHandle}[name == failing]
		}))
		x := dlpack.ToTensor(d, a)
		open()
		zeros, zerosErr := dlpack.NewLikeOn(a, s)
		clone, cloneErr := a.Clone()
		driver.Faults.Store(nil)
		expect.Error(t, errors.Join(x.Err(), zerosErr, cloneErr), nil, failing)
		_ = errors.Join(a.Close(), x.Close(), zeros.Close(), clone.Close())
		gputest.Settle(t)
		expect.Same(t, releases.Load(), 1)
		expect.Same(t, devicetest.Read[float32](t, axle.FromSlice(d, counting(4))), counting(4))
	}
}

// Each exchange includes the release. A stream that has work queued makes it record events.
func BenchmarkExchangeOnAGPU(b *testing.B) {
	s := gputest.NewStream(b)
	scratch, other := expect.Must(dlpack.NewOn(gpu, s, f32, 1<<28)), expect.Must(dlpack.NewOn(gpu, s, f32, 1<<28))
	defer func() { _ = errors.Join(scratch.Close(), other.Close()) }()
	for _, spec := range []string{"cuda", "xla:cuda"} {
		d := devicetest.Open(b, spec)
		for _, bytes := range []int{4 << 10, 1 << 30} {
			theirs := expect.Must(dlpack.NewOn(gpu, s, f32, bytes/4))
			x := dlpack.ToTensor(d, theirs)
			exchanges := map[string]func(){
				"export": func() {
					a := expect.Must(dlpack.FromTensorOn(b.Context(), x, s))
					expect.Must(a.Export()).Delete()
					a.Close()
				},
				"import": func() {
					a := expect.Must(dlpack.ImportOn(expect.Must(theirs.Export()), s))
					y := dlpack.ToTensor(d, a)
					if err := errors.Join(y.Err(), a.Close(), y.Close()); err != nil {
						b.Fatal(err)
					}
				},
			}
			for _, way := range []string{"export", "import"} {
				for _, state := range []string{"idle", "busy"} {
					b.Run(fmt.Sprintf("%s/%dKiB/%s/%s", spec, bytes>>10, way, state), func(b *testing.B) {
						exchanges[way]()
						d.ResetStats()
						var times []time.Duration
						for i := 0; b.Loop(); i++ {
							if i%100 == 0 { // a full queue would make the host wait
								b.StopTimer()
								expect.OK(b, scratch.Wait(b.Context()))
								gputest.Settle(b)
								for j := 0; state == "busy" && j < 10; j++ { // these outlast a hundred exchanges
									expect.OK(b, scratch.CopyFrom(other))
								}
								dlpack.ToTensor(d, theirs).Close() // the device's stream is then as busy
								b.StartTimer()
							}
							began := time.Now()
							exchanges[way]()
							times = append(times, time.Since(began))
						}
						noTransfers(b, d)
						// One wait for the stream outweighs many exchanges, so the mean does not tell them apart.
						b.ReportMetric(float64(slices.Index(times, slices.Max(times))%100), "before-slowest")
						slices.Sort(times)
						b.ReportMetric(float64(times[len(times)/2]), "median-ns")
						b.ReportMetric(float64(times[len(times)-1]), "slowest-ns")
					})
				}
			}
			_ = errors.Join(theirs.Close(), x.Close())
		}
	}
}
