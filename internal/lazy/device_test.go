package lazy

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/device"
	"github.com/axle/axle/internal/device/cpu"
	"github.com/axle/axle/internal/dtype"
	"github.com/axle/axle/internal/fault"
	"github.com/axle/axle/internal/testing/expect"
)

// counting is a real device that counts the programs that it has compiled.
type counting struct {
	device.Device
	compiled atomic.Int64
}

func (c *counting) Compile(ctx context.Context, g *graph.Graph) (device.Program, error) {
	c.compiled.Add(1)
	return c.Device.Compile(ctx, g)
}

func open(t *testing.T) (*Device, *counting) {
	t.Helper()
	drv, err := cpu.Open(false, device.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	c := &counting{Device: drv}
	d := NewDevice(c)
	t.Cleanup(func() { _ = d.Close() })
	return d, c
}

// just returns a callback for Build that makes the one node.
func just(n *graph.Node) func([]*graph.Node) ([]*graph.Node, error) {
	return func([]*graph.Node) ([]*graph.Node, error) { return []*graph.Node{n}, nil }
}

func compute(t *testing.T, d *Device, n *graph.Node) error {
	out := []*Handle{new(Handle)}
	defer d.Drop(out[0])
	if err := d.Build(nil, out, just(n)); err != nil {
		return err
	}
	return d.Wait(t.Context(), out)
}

func TestCacheOfProgramsIsBounded(t *testing.T) {
	d, c := open(t)
	compiles := func(length int) bool {
		before := c.compiled.Load()
		if err := compute(t, d, graph.Range(dtype.Int32, length)); err != nil {
			t.Fatal(err)
		}
		return c.compiled.Load() > before
	}
	const often, once = 2, 3
	compiles(often)
	for i := range mostPrograms {
		if !compiles(once+i) || compiles(often) {
			t.Fatalf("after %d programs, a new one was not compiled, or the one in use was", i)
		}
	}
	if compiles(once+1) || !compiles(once) {
		t.Error("the oldest program, and no other, should have been dropped")
	}
}

func TestABugInLoweringCostsOneResult(t *testing.T) {
	d, _ := open(t)
	malformed := &graph.Node{Op: graph.Neg, DType: dtype.Int32}
	if err := compute(t, d, malformed); err == nil || !strings.Contains(err.Error(), "internal error") {
		t.Errorf("got %v", err)
	}
	if err := compute(t, d, graph.Range(dtype.Int32, 2)); err != nil {
		t.Error(err)
	}
}

// spoiling is a real device on which the results of one launch can never be read, as when queued work fails.
type spoiling struct {
	device.Device
	spoilt []device.Buffer
}

func (s *spoiling) Launch(
	ctx context.Context, p device.Program, in []device.Buffer, spare []bool, out []device.Buffer,
) error {
	err := s.Device.Launch(ctx, p, in, spare, out)
	if s.spoilt == nil {
		s.spoilt = slices.Clone(out)
	}
	return err
}

func (s *spoiling) Download(ctx context.Context, reads []device.Read) error {
	if slices.ContainsFunc(reads, func(r device.Read) bool { return slices.Contains(s.spoilt, r.Src) }) {
		return fault.ErrOutOfMemory
	}
	return s.Device.Download(ctx, reads)
}

func (s *spoiling) Free(b device.Buffer) {
	if !slices.Contains(s.spoilt, b) { // the pool would hand it out again
		s.Device.Free(b)
	}
}

func TestFailedWorkWithAnIndexSpoilsNoOtherRead(t *testing.T) {
	d, c := open(t)
	c.Device = &spoiling{Device: c.Device}
	for i, step := range []struct {
		limit int
		want  error
	}{
		{limit: 3, want: fault.ErrOutOfMemory},
		{limit: 3},
		{limit: 2, want: fault.ErrIndex},
	} {
		at := graph.Range(dtype.Int32, 3)
		site := &graph.Site{Problem: func(uint64) string { return "out of range" }}
		checked := at.Check(step.limit, at, site).Apply(graph.Neg)
		if err := compute(t, d, checked); !errors.Is(err, step.want) {
			t.Errorf("read %d: got %v, want %v", i, err, step.want)
		}
	}
}

func TestDroppedTensorsNeverFillTheHost(t *testing.T) {
	info := device.Info{Memory: 16 << 30}
	for live := int64(0); live < info.Memory; live += 1 << 30 {
		if at := nextCollection(&info, live); at < live+leastSlack || at >= info.Memory {
			t.Errorf("with %d of %d bytes live, the next collection is at %d", live, info.Memory, at)
		}
	}
}

// panicking is a real device whose next launch has a bug.
type panicking struct {
	device.Device
	armed bool
}

func (p *panicking) Launch(
	ctx context.Context, prog device.Program, in []device.Buffer, spare []bool, out []device.Buffer,
) error {
	if p.armed {
		p.armed = false
		panic("a bug")
	}
	return p.Device.Launch(ctx, prog, in, spare, out)
}

func TestABugWithOrWithoutTheLockCostsOneResult(t *testing.T) {
	d, c := open(t)
	c.Device = &panicking{Device: c.Device, armed: true}
	x := []*Handle{new(Handle)}
	expect.OK(t, d.Build(nil, x, just(graph.Range(dtype.Int32, 2))))
	for _, err := range []error{
		d.Wait(t.Context(), x),
		d.Build(x, nil, func([]*graph.Node) ([]*graph.Node, error) { panic("a bug") }),
	} {
		if err == nil || !strings.Contains(err.Error(), "internal error") {
			t.Errorf("got %v", err)
		}
	}
	expect.OK(t, d.Wait(t.Context(), x))
}

// stalling is a real device whose first compilation lasts until it is cancelled.
type stalling struct {
	device.Device
	begun, stopped chan struct{}
	stalled        atomic.Bool
}

func (s *stalling) Compile(ctx context.Context, g *graph.Graph) (device.Program, error) {
	if !s.stalled.Swap(true) {
		close(s.begun)
		<-ctx.Done()
		close(s.stopped)
	}
	return s.Device.Compile(ctx, g)
}

func TestCompilingStopsWhenItsLastWaiterGivesUp(t *testing.T) {
	d, c := open(t)
	s := &stalling{Device: c.Device, begun: make(chan struct{}), stopped: make(chan struct{})}
	c.Device = s
	out := []*Handle{new(Handle)}
	expect.OK(t, d.Build(nil, out, just(graph.Range(dtype.Int32, 5))))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-s.begun
		cancel()
	}()
	expect.Error(t, d.Wait(ctx, out), context.Canceled)
	select {
	case <-s.stopped:
	case <-time.After(time.Minute):
		t.Fatal("the compilation goes on")
	}
	expect.OK(t, d.Wait(t.Context(), out))
}
