package cpu

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
)

func open(t testing.TB, portable bool, cfg device.Config) device.Planned {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	d, err := Open(portable, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d.(device.Planned)
}

// runOn runs a kernel on a device as a step that is worth sharing between threads.
func runOn(d device.Planned) kerneltest.Runner {
	return func(k *kernel.Kernel, groups int, buffers [][]byte, params []uint64) error {
		n := len(buffers)
		p := &plan.Plan{Inputs: n, Outputs: n, Slots: make([]plan.Slot, 2*n)}
		launch := plan.Step{Kernel: k, Groups: groups, Params: params, Flops: 1 << 24}
		in, out := make([]device.Buffer, n), make([]device.Buffer, n)
		for i, data := range buffers {
			p.Slots[i] = plan.Slot{Bytes: len(data), Donor: -1}
			p.Slots[n+i] = p.Slots[i]
			p.Steps = append(p.Steps, plan.Step{Buffers: []int{n + i, i}})
			launch.Buffers = append(launch.Buffers, n+i)
			var err error
			if in[i], err = d.Upload(dtype.Uint8, nil, data); err != nil {
				return err
			}
			defer d.Free(in[i])
		}
		p.Steps = append(p.Steps, launch)
		program, err := d.Load(p)
		if err != nil {
			return err
		}
		defer program.Release()
		if err := d.Launch(context.Background(), program, in, nil, out); err != nil {
			return err
		}
		reads := make([]device.Read, n)
		for i, b := range out {
			reads[i] = device.Read{Src: b, Dst: buffers[i]}
			defer d.Free(b)
		}
		return d.Download(context.Background(), reads)
	}
}

func TestKernelsBetweenGuardPages(t *testing.T) {
	kerneltest.Run(t, chooseEngine(false).target, runOn(open(t, false, device.Config{Guard: true})))
}

func TestAbsurdRequestIsAnError(t *testing.T) {
	d := open(t, true, device.Config{})
	p, err := d.Load(&plan.Plan{Outputs: 1, Slots: []plan.Slot{{Bytes: 1 << 50, Donor: -1}}})
	if err != nil {
		t.Fatal(err)
	}
	if err := d.Launch(t.Context(), p, nil, nil, make([]device.Buffer, 1)); !errors.Is(err, fault.ErrOutOfMemory) {
		t.Errorf("the device says %v", err)
	}
	if _, err := new(memory).Alloc(1 << 60); !errors.Is(err, fault.ErrOutOfMemory) {
		t.Errorf("the system says %v", err)
	}
}

func TestLargeTransfers(t *testing.T) {
	d := open(t, true, device.Config{Guard: true})
	data := make([]byte, 40*copyGroup+13)
	for i := range data {
		data[i] = byte(i % 251)
	}
	b, err := d.Upload(dtype.Uint8, nil, data)
	if err != nil {
		t.Fatal(err)
	}
	got := make([]byte, len(data)-7)
	if err := d.Download(t.Context(), []device.Read{{Src: b, Offset: 7, Dst: got}}); err != nil || string(got) != string(data[7:]) {
		t.Errorf("the bytes differ; error %v", err)
	}
}

func TestExportOutlivesBufferAndDevice(t *testing.T) {
	d, err := Open(true, device.Config{Guard: true})
	if err != nil {
		t.Fatal(err)
	}
	b, _ := d.Upload(dtype.Uint8, nil, []byte("kept"))
	data, release := d.(device.Importer).Export(b)
	d.Free(b)
	if _, err := d.Upload(dtype.Uint8, nil, []byte("next")); err != nil {
		t.Fatal(err)
	}
	if err := d.Close(); err != nil || string(data) != "kept" {
		t.Errorf("the memory holds %q; error %v", data, err)
	}
	release()
}

func TestImportIsReleasedOnceAndNeverWritten(t *testing.T) {
	d := open(t, true, device.Config{})
	host, data, released := d.(device.Importer), make([]byte, 64), 0
	if _, ok := host.Import(data[1:], func() { released++ }); ok {
		t.Error("an odd address is accepted")
	}
	b, ok := host.Import(data, func() { released++ })
	if !ok {
		t.Fatal("an aligned address is refused")
	}
	p, _ := d.Load(&plan.Plan{
		Inputs: 1, Outputs: 1, Slots: []plan.Slot{{Bytes: 64}, {Bytes: 64, Donor: 0}},
		Steps: []plan.Step{{Buffers: []int{1, 0}}},
	})
	out := make([]device.Buffer, 1)
	if err := d.Launch(t.Context(), p, []device.Buffer{b}, []bool{true}, out); err != nil || out[0] == b {
		t.Errorf("donated: %v; error %v", out[0] == b, err)
	}
	shared, unpin := host.Export(b)
	d.Free(b)
	if &shared[0] != &data[0] || released != 0 {
		t.Errorf("copied: %v; released %d times while exported", &shared[0] != &data[0], released)
	}
	unpin()
	if released != 1 {
		t.Errorf("released %d times", released)
	}
}

// smallCall returns a launch that doubles 16 elements, with its read.
func smallCall(t testing.TB) func() {
	d := open(t, false, device.Config{})
	b := kernel.NewBuilder("double", 4)
	src, dst := b.Declare(kernel.Mem{Type: dtype.Float32}), b.Declare(kernel.Mem{Type: dtype.Float32})
	at := b.Op(kernel.Add, b.Op(kernel.Mul, b.Group(), b.Int(dtype.Int32, 4)), b.Lane())
	x := b.Load(src, at, kernel.None)
	b.Store(dst, at, kernel.None, b.Op(kernel.Add, x, x))
	p, err := d.Load(&plan.Plan{
		Inputs: 1, Outputs: 1, Slots: []plan.Slot{{Bytes: 64}, {Bytes: 64, Donor: -1}},
		Steps: []plan.Step{{Kernel: b.Finish(), Groups: 4, Buffers: []int{0, 1}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	input, _ := d.Upload(dtype.Float32, nil, make([]byte, 64))
	in, out, reads := []device.Buffer{input}, make([]device.Buffer, 1), []device.Read{{Dst: make([]byte, 64)}}
	ctx := context.Background()
	return func() {
		err := d.Launch(ctx, p, in, nil, out)
		reads[0].Src = out[0]
		if err != nil || d.Download(ctx, reads) != nil {
			t.Fatal(err)
		}
		d.Free(out[0])
	}
}

func BenchmarkSmallCall(b *testing.B) {
	call := smallCall(b)
	b.ReportAllocs()
	for b.Loop() {
		call()
	}
}

func TestFallbackGivesItsReason(t *testing.T) {
	e := generatorOr(nil, errors.New("no executable memory"))
	info := describe(false, e)
	if e.target.VectorBytes != 0 || info.Problem != nil || !strings.Contains(info.Driver, "no executable memory") {
		t.Errorf("%+v", info)
	}
}
