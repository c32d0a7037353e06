package dlpack_test

import (
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/axle/axle"
	"github.com/axle/axle/dlpack"
	"github.com/axle/axle/internal/native"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
)

// eventually collects garbage until done is true.
func eventually(t *testing.T, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if runtime.GC(); time.Since(start) > 20*time.Second {
			t.Fatalf("still waiting, with %+v", dlpack.Live())
		}
	}
}

func nothingLives(t *testing.T) {
	t.Helper()
	eventually(t, func() bool { return dlpack.Live() == dlpack.Counts{} })
}

// foreign is an array on memory whose releases are counted.
func foreign(data []float32, releases *atomic.Int32) *dlpack.Array {
	owner := expect.Must(dlpack.Wrap(data, layout{Shape: []int{len(data)}}))
	return expect.Must(dlpack.WrapPointer(owner.Address(), dlpack.Host, f32, layout{Shape: []int{len(data)}}, func() {
		releases.Add(1)
		owner.Close()
	}))
}

func TestMemoryGoesAfterItsLastUser(t *testing.T) {
	for last := range 5 {
		d := devicetest.Open(t, "cpu")
		var releases atomic.Int32
		a := foreign(counting(4), &releases)
		view, tensor := expect.Must(a.Slice(0, 1, 3)), dlpack.ToTensor(d, a)
		users := []func(){
			func() { a.Close(); a.Close() }, func() { view.Close() }, func() { tensor.Close() },
			expect.Must(a.Export()).Delete, expect.Must(a.ExportUnversioned()).Delete,
		}
		for _, end := range append(users[last+1:], users[:last+1]...) {
			expect.Same(t, releases.Load(), 0)
			end()
		}
		expect.Same(t, releases.Load(), 1)
	}
}

func TestTheCollectorFrees(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	var releases atomic.Int32
	dlpack.ToTensor(d, expect.Must(dlpack.Import(expect.Must(foreign(counting(4), &releases).Export()))))
	nothingLives(t)
	expect.Same(t, releases.Load(), 1)
}

func TestDroppedForeignMemoryProdsTheCollector(t *testing.T) {
	var releases atomic.Int32
	for range 100 {
		expect.Must(dlpack.WrapPointer(0x1000, dlpack.Device{Type: dlpack.CUDA}, f32, layout{Shape: []int{1 << 25}}, func() { releases.Add(1) }))
	}
	if releases.Load() < 20 {
		t.Errorf("only %d of 100 arrays of 128 MiB were freed", releases.Load())
	}
}

func TestAnExportKeepsASliceAlive(t *testing.T) {
	data := counting(100)
	watch := weak.Make(&data[0])
	a := expect.Must(dlpack.Wrap(data, layout{Shape: []int{100}}))
	m := expect.Must(a.Export())
	a.Close()
	runtime.GC()
	runtime.GC()
	expect.Same(t, watch.Value() != nil, true)
	m.Delete()
	eventually(t, func() bool { return watch.Value() == nil })
	runtime.KeepAlive(a)
}

func TestConcurrentUseAndClose(t *testing.T) {
	for range 100 {
		var releases atomic.Int32
		var group sync.WaitGroup
		a := foreign(counting(64), &releases)
		for i := range 8 {
			group.Go(func() {
				if i%4 == 3 {
					a.Close()
					return
				}
				m, err := a.Export()
				if errors.Is(err, axle.ErrClosed) {
					return
				}
				b := expect.Must(dlpack.Import(m))
				defer b.Close()
				expect.Same(t, elements(b), counting(64))
				expect.Same(t, releases.Load(), 0)
			})
		}
		group.Wait()
		expect.Same(t, releases.Load(), 1)
	}
}

func TestCountsAndLogs(t *testing.T) {
	nothingLives(t)
	var log strings.Builder
	dlpack.SetLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	defer dlpack.SetLogger(nil)
	a := expect.Must(dlpack.New(f32, 10))
	view, m := expect.Must(a.Slice(0, 0, 2)), expect.Must(a.Export())
	expect.Same(t, dlpack.Live(), dlpack.Counts{Arrays: 2, Exports: 1, Buffers: 1, Bytes: 40})
	expect.OK(t, errors.Join(a.Close(), view.Close()))
	m.Delete()
	expect.Same(t, dlpack.Live(), dlpack.Counts{})
	expect.Same(t, []int{strings.Count(log.String(), "dlpack allocate"), strings.Count(log.String(), "dlpack release"), strings.Count(log.String(), "bytes=40")},
		[]int{1, 1, 2})
}

func TestARefusedImportIsDeleted(t *testing.T) {
	for text, spoil := range map[string]func(*dlpack.ManagedTensorVersioned){
		"DLPack 2.":            func(m *dlpack.ManagedTensorVersioned) { m.Version.Major = 2 },
		"data pointer is nil":  func(m *dlpack.ManagedTensorVersioned) { m.Tensor.Data = 0 },
		"shape pointer is nil": func(m *dlpack.ManagedTensorVersioned) { m.Tensor.Shape = nil },
		"rank -1":              func(m *dlpack.ManagedTensorVersioned) { m.Tensor.NDim = -1 },
		"negative size":        func(m *dlpack.ManagedTensorVersioned) { *m.Tensor.Shape = -3 },
		"out of range":         func(m *dlpack.ManagedTensorVersioned) { m.Tensor.ByteOffset = 1 << 63 },
		"padded":               func(m *dlpack.ManagedTensorVersioned) { m.Tensor.DType.Bits, m.Flags = 4, dlpack.FlagSubBytePadded },
	} {
		var releases atomic.Int32
		a := foreign(counting(4), &releases)
		m := expect.Must(a.Export())
		a.Close()
		spoil(m)
		if _, err := dlpack.Import(m); err == nil || !strings.Contains(err.Error(), text) || releases.Load() != 1 {
			t.Errorf("%s: %v, and %d releases", text, err, releases.Load())
		}
	}
}

func TestTensorsOnEveryDevice(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, d *axle.Device) {
		a := expect.Must(dlpack.Wrap(counting(7), layout{Shape: []int{2, 3}}))
		odd := expect.Must(a.View(f32, layout{Shape: []int{}, Offset: 12}))
		for source, want := range map[*dlpack.Array][]float32{
			a: {0, 2, 4, 6, 8, 10}, expect.Must(a.Transpose()): {0, 6, 2, 8, 4, 10}, odd: {6}, expect.Must(a.Slice(1, 1, 1)): {},
		} {
			got := expect.Must(dlpack.FromTensor(t.Context(), dlpack.ToTensor(d, source).Mul(2)))
			expect.Same(t, slices.Equal(elements(got), want), true)
			expect.Same(t, got.Shape(), source.Shape())
			expect.Same(t, errors.Is(got.CopyFrom(source), dlpack.ErrReadOnly), true)
		}
	})
}

func TestEveryDTypeCrosses(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	for dt := axle.Bool; dt <= axle.Float64; dt++ {
		a := expect.Must(dlpack.FromTensor(t.Context(), axle.FromSlice(d, []uint8{1, 0, 1, 1, 0}).Cast(dt)))
		back := dlpack.ToTensor(d, a)
		expect.Same(t, []string{a.DType().String(), back.DType().String()}, []string{dt.String(), dt.String()})
		expect.Same(t, devicetest.Floats(t, back), []float64{1, 0, 1, 1, 0})
	}
	expect.Same(t, dlpack.ToTensor(d, expect.Must(dlpack.New(dlpack.DataType{Code: dlpack.Int, Bits: 8, Lanes: 4}, 3))).Shape(), []int{3, 4})
	devicetest.Refused(t, dlpack.ToTensor(d, expect.Must(dlpack.New(dlpack.DataType{Code: dlpack.Complex, Bits: 64, Lanes: 1}))), axle.ErrDType, "complex64")
}

func TestSharedMemoryIsNeverReused(t *testing.T) {
	d := devicetest.Open(t, "cpu")
	data := counting(1000)
	in := dlpack.ToTensor(d, expect.Must(dlpack.Wrap(data, layout{Shape: []int{1000}})))
	expect.Same(t, expect.Must(dlpack.FromTensor(t.Context(), in)).Address(), uintptr(unsafe.Pointer(&data[0])))
	x := in.Add(0.5)
	in.Close()
	a := expect.Must(dlpack.FromTensor(t.Context(), x))
	y := x.Neg()
	x.Close()
	expect.OK(t, errors.Join(axle.Eval(t.Context(), y, y.Mul(3)), d.Close()))
	expect.Same(t, data, counting(1000))
	expect.Same(t, elements(a)[998:], []float32{998.5, 999.5})

	versioned, older := expect.Must(a.Export()), expect.Must(a.ExportUnversioned())
	defer versioned.Delete()
	defer older.Delete()
	expect.Same(t, []any{versioned.Flags, versioned.Tensor.Data, older.Tensor.Data == a.Address()}, []any{uint64(dlpack.FlagReadOnly), a.Address(), false})
	expect.Same(t, *(*float32)(native.Pointer(older.Tensor.Data + 4)), 1.5)
}
